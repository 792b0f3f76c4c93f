"""Can a fit be trusted? Convergence, fit to the data, and prediction out of sample."""
