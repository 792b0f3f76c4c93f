"""Stopping a trial that has an undeclared code, a row that decides all, or a site spelled twice."""

from collections.abc import Hashable

import pandas as pd

from riverside.data.checks import require_one_spelling
from riverside.data.outliers import Real, doubted, is_real, refuse_codes, refuse_deciding_rows
from riverside.models.design.experiment import experimental_estimate
from riverside.models.inputs.formula import columns_in
from riverside.models.inputs.roles import Encoding, Roles
from riverside.models.inputs.trial import Trial


def refuse_doubtful_values(
    table: pd.DataFrame, trial: Trial, roles: Roles, encoding: Encoding, real: Real
) -> None:
    """Look at the outcome, the weights and each covariate that enters as a quantity."""
    for name in (roles.site, roles.blocks):
        if name is not None and not is_real(name, real):
            require_one_spelling(table[name])
    categories = {name for factor in encoding.terms.levels for name in _columns_of(factor, table)}
    covariates = [name for name in columns_in(roles.right) if name not in categories]
    names = [roles.outcome, *covariates, *roles.site_covariates, roles.weights]
    columns = doubted(((name, table[name]) for name in names if name is not None), real)
    refuse_codes(columns)

    def shift(_: Hashable, row: int) -> float:
        others = trial.take(trial.position != row)
        if not others.compared.any():
            return 0.0
        every, rest = (experimental_estimate(rows).average for rows in (trial, others))
        return abs(every.effect - rest.effect) / rest.std_error if rest.std_error > 0 else 0.0

    refuse_deciding_rows(columns, shift)


def _columns_of(factor: str, table: pd.DataFrame) -> list[str]:
    return [factor] if factor in table else columns_in(factor)
