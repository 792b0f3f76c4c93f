"""Reading and checking tables, wage records, data sets and simulators."""

from riverside.data.arms import choose_arms
from riverside.data.datasets.gain import simulate_gain
from riverside.data.datasets.missouri import SimulatedRecords, simulate_missouri
from riverside.data.datasets.real import fetch_jtpa, load_lalonde, load_rand_hie
from riverside.data.joining import join_columns
from riverside.data.missing import fill_missing
from riverside.data.reading.tables import read_table
from riverside.data.wages.analysis import AnalysisSample, build_sample
from riverside.data.wages.histories import Windows
from riverside.data.wages.lists.people import Columns
from riverside.data.wages.wage_files import WageFile

__all__ = [
    "AnalysisSample",
    "Columns",
    "SimulatedRecords",
    "WageFile",
    "Windows",
    "build_sample",
    "choose_arms",
    "fetch_jtpa",
    "fill_missing",
    "join_columns",
    "load_lalonde",
    "load_rand_hie",
    "read_table",
    "simulate_gain",
    "simulate_missouri",
]
