"""The study where the answer is known: two simulated scenarios, and NSW against CPS and PSID.

python benchmarks/matching_study.py [permanent] [transitory] [nsw]
"""

import sys

import pandas as pd

from riverside import estimators as rs
from riverside.data import load_lalonde, simulate_missouri
from riverside.reports.papers.layout import side_by_side
from riverside.reports.papers.study import Study
from riverside.reports.papers.study_tables import estimates_table, read_tests, specification_tests

ESTIMATORS = {
    "Simple difference": rs.SimpleDifference(),
    "Regression": rs.RegressionAdjustment(),
    "Mahalanobis": rs.MahalanobisMatching(),
    "Score pairs": rs.PropensityMatching(replace=False),
    "Score, 1 neighbour": rs.PropensityMatching(),
    "Strata": rs.StratifiedMatching(),
    "Kernel": rs.KernelMatching(),
    "Local linear": rs.LocalLinearMatching(),
    "Augmented balancing": rs.AugmentedBalancing(),
}


def show(title, study, *more):
    tests = specification_tests(study, ESTIMATORS)
    tables = [side_by_side(t) for t in (tests, estimates_table(study, ESTIMATORS), *more)]
    supports = read_tests(tests)["supports"].unstack("group", sort=False)
    print(f"\n{title}\n{pd.concat(tables, axis=1).to_string()}\nThe tests support:\n{supports}")


def simulated(scenario):
    records = simulate_missouri(scenario, random_state=0)
    study = Study.from_sample(records.sample(), by="sex", random_state=0)
    show(f"Simulated, {scenario}: the true effect is {records.effect:,.0f}", study)


def nsw():
    # As in the paper: match on the latest earnings, and keep the earlier ones as the baseline.
    covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re75"]
    roles = {"treatment": "treat", "outcome": "re78", "random_state": 0}
    for comparison in ("cps", "psid"):
        people = load_lalonde(comparison)
        usual = estimates_table(
            Study(people, covariates=[*covariates, "re74"], **roles), ESTIMATORS
        )
        show(
            f"NSW against {comparison.upper()}: the experiment gave 1,794",
            Study(people, covariates=covariates, baseline="re74", **roles),
            usual.rename({"cross-section": "matched on re74 too"}),
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["permanent", "transitory", "nsw"]:
        nsw() if name == "nsw" else simulated(name)
