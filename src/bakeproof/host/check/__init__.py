"""Checks an image that Docker holds."""
