"""The estimators, a family to a file."""
