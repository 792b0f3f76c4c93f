"""Plots of effects, trials and matches."""
