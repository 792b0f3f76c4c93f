"""A module for each section of a trial's report. ``OUTLINE`` in report.py orders them."""
