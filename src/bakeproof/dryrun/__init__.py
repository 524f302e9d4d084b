"""Starts vLLM on a pretended device, and sends it requests. Runs inside the image."""
