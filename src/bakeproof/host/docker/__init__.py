"""The engine, its client, and throw-away containers."""
