"""Runs the patches' proofs in built images."""
