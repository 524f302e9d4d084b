"""The numbered patch series."""
