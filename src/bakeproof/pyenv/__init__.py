"""A Python environment, read from its files. No code from it runs."""
