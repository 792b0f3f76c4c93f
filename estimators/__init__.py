"""Matching estimators (Mueser, Troske and Gorislavsky 2004)."""
