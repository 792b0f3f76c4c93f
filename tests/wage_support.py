"""Small wage files whose truth is known: 500 a quarter, on top of a lasting gap of 600."""

import numpy as np
import pandas as pd

from riverside.data import build_sample

ENTRY = pd.Period("2019Q1")
SINCE = np.arange(-8, 13)


def people(n=400):
    treated = np.arange(n) % 4 == 0
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "person": 500_000_000 + 7_919 * np.arange(n),
            "entry_date": str(ENTRY),
            "employed": rng.integers(2, size=n),
            "age": rng.integers(22, 60, n),
            "education": rng.integers(10, 17, n),
            "treated": treated.astype(int),
        }
    )


def wages(n=400, noise=1000, second_jobs=0.0, seed=0):
    rng, listed = np.random.default_rng(seed), people(n)
    gain = listed[["treated"]].to_numpy() * (600 + 500 * (SINCE >= 1))
    rows = pd.DataFrame(
        {
            "person": listed["person"].to_numpy().repeat(len(SINCE)),
            "quarter": np.tile([str(ENTRY + int(k)) for k in SINCE], n),
            "employer": "main",
            "earnings": (7000 + gain + rng.normal(0, noise, gain.shape)).round(2).ravel(),
        }
    )
    side = rows.sample(frac=second_jobs, random_state=rng).assign(employer="side")
    side["earnings"] = rng.uniform(100, 4000, len(side)).round(2)
    return pd.concat([rows, side]).sort_values("quarter", kind="stable", ignore_index=True)


def build(files, *args, listed=None, **options):
    listed = people() if listed is None else listed
    lists = (listed[listed["treated"] == d] for d in (1, 0))
    return build_sample(*lists, files, *args, **options)


def same_earnings(sample, other):
    pd.testing.assert_frame_equal(sample.paths, other.paths)


def difference(sample, column="earnings_change"):
    return sample.table.groupby("treated")[column].mean().diff()[1]
