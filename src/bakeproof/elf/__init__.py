"""Reads ELF files, and writes small shared objects with no compiler."""
