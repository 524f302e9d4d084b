"""Repairs run paths, so that a library finds the neighbours it needs."""
