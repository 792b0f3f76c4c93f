"""Models of treatment and of the outcome."""
