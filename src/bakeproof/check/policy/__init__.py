"""Decides what a finding weighs: baselines, waivers, and one finding for each cause."""
