"""testinfra checks for any vLLM image: `pytest --pyargs bakeproof.smoke --image IMAGE`."""
