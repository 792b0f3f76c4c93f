"""Reading and checking tables, wage records, data sets and simulators."""

from riverside.data.analysis import AnalysisSample, build_sample
from riverside.data.datasets import fetch_jtpa, load_lalonde, load_rand_hie
from riverside.data.gain import simulate_gain
from riverside.data.histories import Windows
from riverside.data.missouri import SimulatedRecords, simulate_missouri
from riverside.data.people import Columns
from riverside.data.tables import read_table
from riverside.data.wage_files import WageFile

__all__ = [
    "AnalysisSample",
    "Columns",
    "SimulatedRecords",
    "WageFile",
    "Windows",
    "build_sample",
    "fetch_jtpa",
    "load_lalonde",
    "load_rand_hie",
    "read_table",
    "simulate_gain",
    "simulate_missouri",
]
