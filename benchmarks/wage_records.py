"""Time and memory of ``build_sample`` beside the plain pandas way, on simulated files.

python benchmarks/wage_records.py make FOLDER --rows 10_000_000
python benchmarks/wage_records.py time FOLDER
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from riverside.data import build_sample, simulate_missouri

RESULTS = ["pre_earnings", "pre_growth", "post_earnings", "earnings_lag1", "employed_lag4"]


def make(folder: Path, rows: int, scale: float) -> None:
    """Write simulated lists, and a wage file filled up to ``rows`` with unlisted workers."""
    records = simulate_missouri(scale=scale, random_state=0)
    wages = records.write(folder)[2]
    duckdb.register("listed", records.wages)
    # No order at all, which is the hardest case for summing by person.
    duckdb.sql(
        """
        FROM (
            FROM listed UNION ALL
            SELECT (900000000 + i // 24)::VARCHAR,
                (1992 + (i % 24 + 2) // 4) || 'Q' || (1 + (i % 24 + 2) % 4),
                10000 + (hash(i // 24) % 90000)::INT, (hash(i) % 900000) / 100
            FROM range($extra) AS t(i)
        ) ORDER BY hash(person, quarter, employer)
        """,
        params={"extra": max(rows - len(records.wages), 0)},
    ).write_csv(str(wages))


def with_riverside(participants: Path, comparison: Path, wages: Path) -> pd.DataFrame:
    sample = build_sample(
        participants, comparison, wages, rules={"Age": "22 <= age <= 64"}, drop_missing=True
    )
    return sample.table.set_index("person")


def with_pandas(participants: Path, comparison: Path, wages: Path, engine: str) -> pd.DataFrame:
    """Read, merge, group and pivot, with no checks and no flow table."""
    lists = [
        pd.read_csv(path, dtype={"person": str}, parse_dates=["entry_date"]).assign(treated=treated)
        for path, treated in ((participants, 1), (comparison, 0))
    ]
    people = pd.concat(lists).sort_values(["treated", "entry_date"], ascending=[False, True])
    people = people.drop_duplicates("person").dropna(subset="education").query("22 <= age <= 64")
    people["entry"] = people["entry_date"].dt.to_period("Q").astype("int64")

    columns = ["person", "quarter", "earnings"]
    rows = pd.read_csv(wages, usecols=columns, dtype={"person": str}, engine=engine)
    rows = rows.merge(people[["person", "entry"]], on="person")
    number = {label: pd.Period(label).ordinal for label in rows["quarter"].unique()}
    rows["since"] = rows["quarter"].map(number) - rows["entry"]
    rows = rows[rows["since"].between(-8, 8)]
    paths = rows.groupby(["person", "since"])["earnings"].sum().unstack(fill_value=0)

    table = people.set_index("person")
    paths = paths.reindex(table.index, fill_value=0)
    for lag in range(1, 5):
        table[f"earnings_lag{lag}"] = paths[-lag]
        table[f"employed_lag{lag}"] = paths[-lag] > 0
    worked = paths.loc[:, -8:-1] > 0
    before = np.where(table["employed"], worked.all(axis=1), worked.any(axis=1))
    return table.assign(
        transition=2 * before + table["employed"],
        experience=table["age"] - table["education"] - 6,
        pre_earnings=paths.loc[:, -8:-5].sum(axis=1),
        pre_growth=paths[-5] - paths[-8],
        post_earnings=paths.loc[:, 5:8].sum(axis=1),
    )


WAYS = {
    "riverside": with_riverside,
    "pandas": partial(with_pandas, engine="c"),
    "pandas-pyarrow": partial(with_pandas, engine="pyarrow"),
}


def run(way: str, folder: Path) -> tuple[float, float, pd.DataFrame]:
    """Seconds, peak gigabytes and the answer, in a process that does nothing else."""
    files = [folder / f"simulated_{name}.csv" for name in ("participants", "comparison", "wages")]
    start = time.perf_counter()
    table = WAYS[way](*files)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    return seconds, gigabytes, table[RESULTS].astype(float).sort_index()


def compare(folder: Path, ways: list[str], repeats: int) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rounds = [{way: pool.apply(run, (way, folder)) for way in ways} for _ in range(repeats)]
    seconds = {way: statistics.median(runs[way][0] for runs in rounds) for way in ways}
    for way in ways:
        pd.testing.assert_frame_equal(rounds[0][way][2], rounds[0][ways[0]][2])
        peak = max(runs[way][1] for runs in rounds)
        ratio = seconds[way] / seconds[ways[0]]
        print(f"{way:15} {seconds[way]:6.2f} s {peak:5.2f} GB {ratio:5.2f} x")
    print(f"{len(rounds[0][ways[0]][2]):,} people; median time and highest peak of {repeats} runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["make", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000, help="wage rows to make")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="the lists' size, 1 for the paper's"
    )
    parser.add_argument("--ways", nargs="+", choices=list(WAYS), default=list(WAYS))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if args.action == "make":
        make(args.folder, args.rows, args.scale)
    else:
        compare(args.folder, args.ways, args.repeats)
