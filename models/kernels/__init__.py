"""Compiled log densities and gradients. They say what `declare.py` says, only faster."""
