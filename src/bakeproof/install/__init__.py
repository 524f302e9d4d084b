"""Build steps that install Python packages into an image."""
