"""Parallel work, progress, memory, files and display: no statistics, and no data."""
