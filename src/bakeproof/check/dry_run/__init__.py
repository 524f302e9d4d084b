"""Dry runs of the image that this process runs in, for the gate and for `bakeproof dry-run`."""
