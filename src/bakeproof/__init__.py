"""Builds vLLM serving images, and refuses one that would not start."""

__version__ = "0.1.0"
