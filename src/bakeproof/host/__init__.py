"""Jobs that run on the build host and talk to Docker. Never imported inside an image."""
