"""The paper's Table 4, all at once against its rows one by one, on simulated women, on one core.

    python benchmarks/matching_table4.py [--replicates 100] [--stepwise]

Either way, each row is bootstrapped and gives both the cross-sectional and the
difference-in-differences estimate.
"""

import argparse
import time

import pandas as pd
from threadpoolctl import threadpool_limits

from riverside.data import simulate_missouri
from riverside.estimators import StepwiseLogit
from riverside.reports.papers.paper_rows import paper_estimators
from riverside.reports.papers.study import Study
from riverside.reports.papers.study_tables import estimates_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--stepwise", action="store_true")
    args = parser.parse_args()
    sample = simulate_missouri(random_state=0).sample()
    women = sample.table[sample.table["sex"] == "female"]
    roles = {"treatment": "treated", "outcome": "post_earnings", "baseline": "pre_earnings"}

    def timed(estimators):
        start = time.perf_counter()
        study = Study(women, covariates=sample.covariates, random_state=0, **roles)
        return estimates_table(study, estimators), time.perf_counter() - start

    timed(paper_estimators(4, inference=None))  # loads the compiled code
    rows = paper_estimators(
        4,
        propensity=StepwiseLogit() if args.stepwise else None,
        inference="bootstrap",
        n_bootstrap=args.replicates,
    )
    whole, together = timed(rows)
    parts, seconds = zip(*(timed({name: row}) for name, row in rows.items()), strict=True)
    pd.testing.assert_frame_equal(whole, pd.concat(parts), check_exact=True)
    print(f"{len(women):,} people, {len(rows)} rows, {args.replicates} replicates; same results")
    apart = sum(seconds)
    print(f"together {together:.1f} s, one by one {apart:.1f} s: {apart / together:.1f} times")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
