"""Recipes, locks and bake."""
