"""Reading and checking tables, data sets and simulators."""

from riverside.data.datasets import fetch_jtpa, load_lalonde, load_rand_hie
from riverside.data.gain import simulate_gain

__all__ = ["fetch_jtpa", "load_lalonde", "load_rand_hie", "simulate_gain"]
