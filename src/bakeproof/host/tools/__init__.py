"""The programs that the host needs, and how it reaches packages."""
