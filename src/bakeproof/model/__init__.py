"""What an image holds and what is asked of it. Imports no job and nothing from the host."""
