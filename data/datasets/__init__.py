"""Real data sets, and simulators for the two that are not public."""
