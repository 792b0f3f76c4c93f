"""Reading and checking tables, data sets and simulators."""

from riverside.data.datasets import fetch_jtpa, load_lalonde, load_rand_hie
from riverside.data.gain import simulate_gain
from riverside.data.tables import read_table

__all__ = ["fetch_jtpa", "load_lalonde", "load_rand_hie", "read_table", "simulate_gain"]
