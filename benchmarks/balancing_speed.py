"""Entropy balancing and the lead at the paper's size, beside their peers, on one core.

    python benchmarks/balancing_speed.py [--times 1] [entropy] [lead]

It needs ebal, empirical-calibration, StatsPAI, DoubleML and LightGBM. Each time is the best of a
few calls in a warm process, from a table in memory to the result.
"""

import argparse
import warnings
from functools import partial

from curved_designs import Design
from curved_outcomes import doubleml
from matching_calls import seconds
from matching_designs import paper_size
from threadpoolctl import threadpool_limits

from riverside import estimators as rs


def entropy_peers(X, y, treated):
    import ebal
    import empirical_calibration
    import statspai

    def by_ebal():
        # By default it keeps only the leading principal components, and leaves the dummies apart.
        fit = ebal.ebal_bin(print_level=-1, PCA=False)
        found = fit.ebalance(treated.to_numpy(int), (X - X.mean()) / X.std(), y.to_numpy())
        return found["wls"].params[1]

    def by_calibration():
        weights, _ = empirical_calibration.calibrate(
            X[~treated],
            X[treated],
            autoscale=True,
            objective=empirical_calibration.Objective.ENTROPY,
        )
        return y[treated].mean() - weights @ y[~treated]

    def by_statspai():
        table = X.assign(y=y, d=treated.astype(int))
        return statspai.ebalance(table, y="y", treat="d", covariates=list(X)).estimate

    return {"ebal": by_ebal, "empirical-calibration": by_calibration, "StatsPAI": by_statspai}


def lead_peers(X, y, treated):
    from lightgbm import LGBMClassifier, LGBMRegressor

    light = [kind(verbose=-1, n_jobs=1) for kind in (LGBMRegressor, LGBMClassifier)]
    return {
        "DoubleML, scikit-learn": lambda: doubleml(X, y, treated)[0],
        "DoubleML, LightGBM": lambda: doubleml(X, y, treated, light)[0],
    }


def race(title, estimator, peers, X, y, treated):
    fit = partial(estimator.fit, X, y, treatment=treated)
    effect, ours = fit().effect_, seconds(fit, patience=3)
    print(f"{title}: {ours:.3f} s, effect {effect:.4g}")
    for name, peer in peers(X, y, treated).items():
        found = []
        theirs = seconds(lambda: found.append(peer()), patience=5)  # noqa: B023
        print(f"  {name:24}{theirs:7.3f} s {theirs / ours:6.1f} times, effect {found[0]:.4g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", choices=["entropy", "lead"])
    parser.add_argument("--times", type=float, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    linear = paper_size(3, args.times)[:3]
    if "entropy" in (races := args.races or ["entropy", "lead"]):
        race("Entropy balancing", rs.EntropyBalancing(), entropy_peers, *linear)
    if "lead" in races:
        curved = Design("wages", "mixed", int(59_000 * args.times), share=0.12).draw(0)[:3]
        race("The lead, linear outcome", rs.AugmentedBalancing(), lead_peers, *linear)
        race("The lead, curved outcome", rs.AugmentedBalancing(), lead_peers, *curved)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
