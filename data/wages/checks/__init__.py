"""What can be wrong with a delivery of wage records. Every threshold is in ``limits.py``."""
