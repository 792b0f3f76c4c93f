"""A module for each section of a matching report. ``OUTLINE`` in report.py orders them."""
