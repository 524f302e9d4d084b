"""The image under examination: its files, configuration, users and start-up line."""
