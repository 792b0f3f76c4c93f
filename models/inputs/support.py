"""Refusing data from which a model could learn nothing about some coefficient."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from riverside.data.checks import examples
from riverside.models.inputs.roles import Encoding, Roles
from riverside.models.inputs.trial import Trial, run_starts


def require_support(
    trial: Trial, censored: np.ndarray, roles: Roles, encoding: Encoding, pooling: str
) -> None:
    """Raise a ValueError that names the column at fault. ``censored`` marks the trial's rows."""
    outcome, J = roles.outcome, len(trial.sites)
    require_comparison(trial, roles)
    require_independent(trial.c, encoding.terms.names, "the rows")
    seen = np.bincount(
        trial.cell, ~censored & (trial.compared | (trial.block is None)), 2 * J
    ).reshape(J, 2)
    for arm, name in enumerate(("control", "treated")):
        if not seen[:, arm].any():
            raise ValueError(f"The outcome {outcome!r} is censored in every {name} row.")
        rows = f"the {name} rows of {roles.treatment!r}"
        require_independent(
            trial.c.compress(trial.treated == arm, axis=0), encoding.terms.names, rows
        )
    if roles.person is not None and trial.size.sum() == len(trial.y):
        raise ValueError(f"No {roles.person!r} has more than one row. Leave out person.")
    if pooling == "none" and not seen.all():
        raise ValueError(
            f"In column {roles.site!r}, {examples(trial.sites[~seen.all(axis=1)])} lack an arm "
            f"or have only censored {outcome!r} in one, so they cannot be fitted on their own. "
            "Use pooling='partial'."
        )
    if pooling == "partial":
        if J < 2:
            raise ValueError(f"Column {roles.site!r} holds one site. Use pooling='complete'.")
        if trial.z.shape[1] >= J:
            raise ValueError(
                f"The {J} sites in {roles.site!r} can support at most {J - 2} site covariates, "
                f"but {examples(roles.site_covariates)} make {trial.z.shape[1] - 1}."
            )
        require_independent(trial.z, encoding.site_terms.names, "the sites' means")


def require_comparison(trial: Trial, roles: Roles) -> None:
    """Refuse a trial that gives no experimental estimate, or none with a standard error."""
    if np.ptp(trial.y) == 0:
        raise ValueError(f"The outcome {roles.outcome!r} is {trial.y[0]:g} in every row.")
    if not trial.cell_size.all(axis=1).any():
        raise ValueError(
            f"The treatment {roles.treatment!r} does not vary within any {roles.site!r}, so its "
            "effect cannot be told from the differences between sites. If whole sites were "
            f"assigned, pass cluster={roles.site!r}."
        )
    if not trial.compared.any():
        raise ValueError(
            f"No block of {roles.blocks!r} has both arms within a site. If whole blocks were "
            f"assigned, pass cluster={roles.blocks!r} instead."
        )
    first = run_starts(trial.unit)
    if (units := np.bincount(trial.treated[first], trial.compared[first]).min()) < 2:
        raise ValueError(
            f"One arm of {roles.treatment!r} has {units:.0f} "
            f"{'row' if roles.unit is None else repr(roles.unit)} that can be compared with the "
            "other's, and a standard error needs at least 2."
        )


def require_sites(assigned_sites: int) -> None:
    """Refuse a question about sites, if whole sites were assigned."""
    if assigned_sites:
        raise ValueError(
            "Whole sites were assigned, so a site's effect cannot be told from its baseline. "
            "Only average_effect() can be estimated."
        )


def require_independent(matrix: np.ndarray, names: list[str], across: str) -> None:
    """Refuse a column (after the constant) that does not vary, or that earlier ones determine."""
    mean = np.ones(len(matrix)) @ matrix / len(matrix)
    centred = matrix - mean
    gram = (centred.T @ centred)[1:, 1:]
    length = np.sqrt(np.diag(gram))
    flat = length <= 1e-10 * np.sqrt(len(matrix)) * np.abs(mean[1:])
    if flat.any():
        raise ValueError(
            f"{names[1 + flat.argmax()]!r} does not vary across {across}. Leave it out."
        )
    correlation = gram / np.outer(length, length)
    # Cholesky's diagonal holds what earlier columns leave of each, up to any at which it fails.
    root, failed_at = dpotrf(correlation)
    determined = np.diag(root) ** 2 < 1e-10
    if failed_at:
        determined[failed_at - 1] = True
    if determined.any():
        k = determined.argmax()
        slopes = np.linalg.solve(correlation[:k, :k], correlation[:k, k])
        partners = [names[1 + i] for i in np.flatnonzero(np.abs(slopes) > 1e-6)]
        raise ValueError(
            f"{names[1 + k]!r} is collinear with {examples(partners)} across {across}. "
            "Leave one of them out."
        )
