"""The gate: tells, with no accelerator, whether an image will start."""
