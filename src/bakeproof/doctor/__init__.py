"""Deploy-time diagnosis, run inside the container."""
