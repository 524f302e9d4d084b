"""Publishing: admit local images, stage each architecture, then release them under one tag."""
