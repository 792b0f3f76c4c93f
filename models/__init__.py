"""Hierarchical models for trials at many sites (Dehejia 2003)."""
