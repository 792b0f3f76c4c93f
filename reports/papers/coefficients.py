"""The paper's regression, with every coefficient and its standard error."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from riverside.estimators.inference.clustered import cluster_variance, square_root, undo_leverage
from riverside.estimators.inputs.linear import gram, inverse
from riverside.reports.papers.study import Study


def regression_table(study: Study) -> pd.DataFrame:
    """Table A1: the coefficients of Y = X beta + delta D + e, with robust (HC2) standard errors.

    Each group of the ``study`` has its own regression. With clusters, the errors are CR2.

    Returns
    -------
    DataFrame
        By ``group``, ``term`` and ``design``: ``coefficient`` (NaN for a redundant term) and
        ``std_error``, and the regression's ``adjusted_r2`` and ``n``.
    """

    def table(group: Hashable) -> pd.DataFrame:
        sample, outcomes = study.sample(group), study.outcomes(group)
        if (
            sample.cluster is not None
            and min(map(sample.count, (sample.treated, ~sample.treated))) < 2
        ):
            raise ValueError(f"Each arm needs at least two clusters of {study.cluster!r}.")
        root, mass = np.sqrt(sample.mass), sample.mass
        design = np.column_stack([sample.matrix[sample.pattern], sample.treated]) * root[:, None]
        spread = mass @ (outcomes - mass @ outcomes / mass.sum()) ** 2 / (len(design) - 1)
        outcomes = outcomes.mul(root, axis=0)
        bread = inverse(gram(design, np.ones(len(design))))
        known = np.diag(bread) > 0
        if not known[-1] or len(design) <= known.sum():
            raise ValueError(f"The covariates leave no variation in {study.treatment!r}.")
        solver = design @ bread
        residuals = outcomes - design @ (solver.T @ outcomes.to_numpy())
        leverage = np.einsum("ij,ij->i", solver, design)
        # From standardised terms back to the user's units.
        solver[:, 1:-1] /= sample.sd
        solver[:, 0] -= solver[:, 1:-1] @ sample.centre
        solver[:, ~known] = np.nan
        terms = pd.Index(["constant", *sample.terms, study.treatment], name="term")
        order = [-1, *range(1, len(terms) - 1), 0]
        parts = {}
        for name, error in residuals.items():
            if sample.cluster is None:
                variance = (error**2 / np.maximum(1 - leverage, 1e-8)).to_numpy() @ solver**2
            else:
                basis = design @ square_root(bread)
                restored = undo_leverage(basis, sample.cluster, error.to_numpy()[:, None])
                variance = cluster_variance(sample.cluster, solver * restored)
            unexplained = (error**2).sum() / (len(design) - known.sum()) / spread[name]
            columns = {
                "coefficient": outcomes[name].to_numpy() @ solver,
                "std_error": variance**0.5,
            }
            part = pd.DataFrame(columns, terms).assign(adjusted_r2=1 - unexplained, n=len(design))
            parts[name] = part.iloc[order]
        return pd.concat(parts, names=["design"]).swaplevel()

    return study.stack(table)
