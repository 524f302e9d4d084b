"""What every job needs: errors, text, and an image's files seen from inside."""
