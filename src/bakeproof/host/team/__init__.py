"""A team's folder: its own image on top of one of ours, or of any other."""
