"""A module for each section that every report may have. ``OUTLINE`` in report.py orders them."""
