"""The Gibbs sampler. Begin with `steps.py`, which is the paper's appendix."""
