"""Plots, tables and the command line."""
