"""Starts any server under the dry run's hook, sends it requests, and reads what happened."""
