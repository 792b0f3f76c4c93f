"""NUTS, the Gibbs sampler of the paper, and importance sampling."""
