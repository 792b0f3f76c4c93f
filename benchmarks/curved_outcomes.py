"""The lead's error and coverage on `curved_designs`, beside the other defaults and DoubleML.

    python benchmarks/curved_outcomes.py tuning|unseen [--runs 200] [--peer-runs 0] [--only TEXT]

Errors are root mean squares, in thousandths of the outcome's SD. `floor` is the error of someone
who knew both functions, and `best` that of whichever `LINEAR` method did best on that design.
DoubleML, which must be installed, takes part in the first --peer-runs, and `beside` is the lead's
error in those. Designs of 50,000 people get a quarter of the runs.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from curved_designs import TUNING, UNSEEN
from threadpoolctl import threadpool_limits

from riverside import estimators as rs

LINEAR = {
    "regression": rs.RegressionAdjustment(),
    "mahalanobis": rs.MahalanobisMatching(inference=None),
    "pairs": rs.PropensityMatching(replace=False, inference=None, support="treated"),
    "nearest": rs.PropensityMatching(inference=None, support="treated"),
    "strata": rs.StratifiedMatching(inference=None, support="both"),
    "kernel": rs.KernelMatching(inference=None, support="treated"),
    "local linear": rs.LocalLinearMatching(inference=None, support="treated"),
    "weighting": rs.InverseWeighting(inference=None, support="treated"),
    "doubly robust": rs.DoublyRobust(inference=None),
}


def doubleml(X, y, treated, learners=None):
    """Its estimate and standard error, by default with scikit-learn's boosting, stopped early."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kinds = HistGradientBoostingRegressor, HistGradientBoostingClassifier
    learners = learners or [kind(early_stopping=True, random_state=0) for kind in kinds]
    numbers = pd.get_dummies(X, drop_first=True).to_numpy(dtype=float)
    table = DoubleMLData.from_arrays(numbers, np.asarray(y), np.asarray(treated, dtype=int))
    np.random.seed(0)  # noqa: NPY002, as its folds take no other seed
    model = DoubleMLIRM(table, *learners, score="ATTE").fit()
    return model.coef[0], model.se[0]


def one_run(design, run, peer):
    X, y, treated, floor = design.draw(run)
    methods = {"lead": rs.AugmentedBalancing(), **LINEAR}
    table = rs.compare(
        methods, X, y, treatment=treated, independent=True, real=True, random_state=0
    )
    table, truth = table.droplevel("outcome"), design.truth
    lead, line = table.loc["lead"], table.loc["regression"]
    errors = (table["effect"] - truth).to_dict() | {"floor": floor}
    row = {
        "covered": lead.lower <= truth <= lead.upper,
        "without": abs(lead.effect - truth) <= 1.96 * lead.std_error,
        "width": (lead.upper - lead.lower) / (line.plain_upper - line.plain_lower),
        "curve seen": abs(lead.curve_correction) > lead.std_error,
    }
    if peer:
        effect, error = doubleml(X, y, treated)
        errors |= {"doubleml": effect - truth, "beside": errors["lead"]}
        row["its cover"] = abs(effect - truth) <= 1.96 * error
    return {name: 1000 * error / y.std() for name, error in errors.items()}, row


def report(design, runs, peer_runs):
    fewer = 4 if design.people > 20_000 else 1
    found = [one_run(design, run, run < peer_runs // fewer) for run in range(runs // fewer)]
    errors, rest = (pd.DataFrame(part, dtype=float) for part in zip(*found, strict=True))
    error = (errors**2).mean() ** 0.5
    row = {"bias": errors["lead"].mean(), "best": error[list(LINEAR)].min()}
    return error.drop(list(LINEAR)).to_dict() | row | (100 * rest.mean()).to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=["tuning", "unseen"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--peer-runs", type=int, default=0)
    parser.add_argument("--only", default="", help="designs whose name holds this")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    designs = [d for d in {"tuning": TUNING, "unseen": UNSEEN}[args.half] if args.only in d.name]
    rows = {design.name: report(design, args.runs, args.peer_runs) for design in designs}
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
