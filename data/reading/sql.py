"""DuckDB connections. Users' values and names reach it as data, never as part of a query."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from riverside.runtime.scratch import private_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def evaluate(expression: str, text: pd.Series) -> pd.Series:
    """An SQL expression in ``cell``, for each value of a text column."""
    cells = pa.table({"cell": pa.array(text, type=pa.large_string())})
    with _small_database().cursor() as cursor:
        values = cursor.from_arrow(cells).select(expression).to_arrow_table().column(0)
    return values.to_pandas().set_axis(text.index)


def write_plain_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a long table of numbers and text quickly, without its index."""
    with _small_database().cursor() as cursor:
        cursor.from_arrow(pa.Table.from_pandas(table, preserve_index=False)).write_csv(str(path))


@contextmanager
def large_database() -> "Iterator[DuckDBPyConnection]":
    """A connection with bounded memory. What overflows goes to a private, temporary folder."""
    import duckdb

    with (
        private_folder() as spill,
        duckdb.connect(config={"memory_limit": "2GB", "temp_directory": str(spill)}) as database,
    ):
        # Each thread needs working memory of its own, and one reader cannot feed more.
        database.execute("SET threads = least(current_setting('threads'), 4)")
        database.execute("SET preserve_insertion_order = false")
        with suppress(duckdb.InvalidInputException):  # Jupyter without ipywidgets, and so no bar
            database.execute("SET enable_progress_bar = false")
        # A stream has no known size, so the planner would take it for the small side of a join
        # and hold all of it in memory.
        database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        try:
            yield database
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise


def run_long(database: "DuckDBPyConnection", query: str) -> None:
    """Run a query so that Ctrl-C stops it at once, and not when its stream has ended."""
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(database.execute, query).result()
        except KeyboardInterrupt:
            database.interrupt()
            raise


@cache
def _small_database() -> "DuckDBPyConnection":
    import duckdb

    # One thread: the columns are small, and idle workers do not survive a fork. It may not
    # spill, which DuckDB would do into the working directory.
    return duckdb.connect(config={"threads": 1, "memory_limit": "1GB", "temp_directory": ""})
