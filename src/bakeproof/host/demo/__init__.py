"""Runs a Compose recipe from deploy/ with a small real model."""
