"""The contract: its model, and how it is read and written."""
