"""From the user's table to a `Trial`: checking the design, and sorting the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riverside.data.checks import (
    as_numbers,
    as_treatment,
    as_weights,
    place,
    require_columns,
    require_complete,
)
from riverside.data.frames import as_pandas
from riverside.data.labels import natural
from riverside.models.inputs.formula import Terms, sum_of
from riverside.models.inputs.roles import Encoding, Roles
from riverside.models.inputs.trial import People, Trial, runs

MAX_SITES = 20_000
WHOLE = "the trial"  # the one site that stands for all, if none or whole ones were assigned


def read_trial(
    table: pd.DataFrame, roles: Roles, encoding: Encoding | None = None
) -> tuple[Trial, Encoding]:
    """Check a table and turn it into arrays, learning the encoding unless one is given."""
    _require_rows(table, roles.columns)
    y, treated = as_numbers(table[roles.outcome]), as_treatment(table[roles.treatment])
    for limit in roles.inexact:  # 0.1 may come as 0.100000001, which is still censored
        y[np.abs(y - limit) <= np.finfo(np.float32).eps * abs(limit)] = limit
    if encoding is None:
        terms, c = Terms.learn(roles.right, table)
        site_terms, z_rows = Terms.learn(sum_of(roles.site_covariates), table)
        encoding = Encoding(terms, site_terms)
    else:
        c, z_rows = encoding.terms.matrix(table), encoding.site_terms.matrix(table)

    site, sites = _site_codes(table, roles)
    assigned_sites = 0
    if roles.cluster is not None and len(sites) > 1 and not _varying(treated, site).any():
        if _varying(_codes(table[roles.cluster]), site).any():
            raise ValueError(
                f"The treatment {roles.treatment!r} does not vary within any {roles.site!r}, so "
                f"whole sites were assigned. Name {roles.site!r} as the cluster, or what holds it."
            )
        assigned_sites, site, sites = len(sites), 0 * site, pd.Index([WHOLE], name="site")
    people, order = _sort(table, roles, sites, site, c, z_rows, treated, y)

    block = None
    if roles.blocks is not None:  # a block that spans sites is a block at each of them
        block = _within(people.site, _codes(table[roles.blocks])[order])
        back = np.argsort(order)
        _require_constant(block[back], roles.blocks, people.unit[back], roles.unit, "in one block")
    rows = {"treated": treated[order], "y": y[order], "position": order, "block": block}
    return Trial(**vars(people), **rows, assigned_sites=assigned_sites), encoding


def read_people(table: pd.DataFrame, roles: Roles, encoding: Encoding) -> People:
    """The people of new sites, with their clusters and weights if the table has those columns.
    Any treatment or outcome column is left unread."""
    table = as_pandas(table)
    _require_rows(table, roles.descriptive)
    absent: dict[str, Any] = {part: None for part, c in roles.design.items() if c not in table}
    roles = replace(roles, **absent)
    c, z_rows = encoding.terms.matrix(table), encoding.site_terms.matrix(table)
    (site, sites), blank = _site_codes(table, roles), np.zeros(len(table), dtype=bool)
    return _sort(table, roles, sites, site, c, z_rows, treated=None, y=blank)[0]


def _require_rows(table: pd.DataFrame, names: list[str]) -> None:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(
            f"The data must be a pandas or polars DataFrame, not {type(table).__name__}."
        )
    require_columns(table, names)
    if table.empty:
        raise ValueError("The data have no rows.")
    require_complete(table[names])


def _sort(
    table: pd.DataFrame,
    roles: Roles,
    sites: pd.Index,
    site: np.ndarray,
    c: np.ndarray,
    z_rows: np.ndarray,
    treated: np.ndarray | None,
    y: np.ndarray,
) -> tuple[People, np.ndarray]:
    """Put rows in an order that their contents fix, so that the user's order changes nothing."""
    cell, weight = 2 * site + (0 if treated is None else treated), _weights(table, roles.weights)
    keys = [y, pd.util.hash_pandas_object(pd.DataFrame(c), index=False).to_numpy()]
    if roles.weights is not None:
        keys.append(weight)
    if treated is not None and roles.blocks is not None:
        keys.append(_codes(table[roles.blocks]))
    person = unit = np.arange(len(table))
    if roles.person is not None:
        person = unit = _codes(table[roles.person])
        _require_constant(site, roles.site, person, roles.person, "in one site")
        _require_constant(cell, roles.treatment, person, roles.person, "in one arm")
        keys.append(person)
    if roles.cluster is not None:
        unit = _clusters(table[roles.cluster], roles, site, treated)
        _require_constant(unit, roles.cluster, person, roles.person, "in one cluster")
        keys.append(unit)
    order = np.lexsort((*keys, cell))

    site, person, weight = site[order], runs(person[order]), weight[order]
    counted = weight / np.bincount(person)[person]
    totals = np.column_stack([np.bincount(site, counted * column[order]) for column in z_rows.T])
    z = totals / totals[:, :1]
    return People(sites, site, person, runs(unit[order]), weight, c[order], z), order


def _clusters(
    column: pd.Series, roles: Roles, site: np.ndarray, treated: np.ndarray | None
) -> np.ndarray:
    """Codes of the clusters, which may be numbered afresh at each site."""
    given = _codes(column)
    cluster = _within(site, given)
    if treated is None:
        return cluster
    _require_constant(treated, roles.treatment, cluster, roles.cluster, "in one arm")
    # An id that is in both arms must have been used twice. Otherwise there is no telling.
    if _varying(site, given).any() and not _varying(treated, given).any():
        raise ValueError(
            f"Some ids of {roles.cluster!r} are at several sites of {roles.site!r}, always in the "
            "same arm. If they are different clusters, give each its own id. If they are the "
            "same, merge their sites."
        )
    return cluster


def _weights(table: pd.DataFrame, name: str | None) -> np.ndarray:
    return np.ones(len(table)) if name is None else as_weights(table[name])


def _require_constant(
    values: np.ndarray, name: str | None, group: np.ndarray, group_name: str | None, where: str
) -> None:
    if (split := _varying(values, group)).any():
        raise ValueError(
            f"{name!r} changes within {split.sum():,} of the ids in {group_name!r}, such as the "
            f"one at {place(int(split[group].argmax()))}. Each must lie wholly {where}."
        )


def _varying(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each group, whether it holds more than one value."""
    example = np.zeros(group.max() + 1, dtype=values.dtype)
    example[group] = values
    return np.bincount(group, values != example[group]) > 0


def _codes(column: pd.Series) -> np.ndarray:
    require_complete(column.to_frame())
    return pd.factorize(column, sort=True)[0]


def _within(site: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Number the combinations of a site and a code."""
    return np.unique(site * (codes.max() + 1) + codes, return_inverse=True)[1]


def _site_codes(table: pd.DataFrame, roles: Roles) -> tuple[np.ndarray, pd.Index]:
    if roles.site is None:
        return np.zeros(len(table), dtype=int), pd.Index([WHOLE], name="site")
    return _label_codes(table[roles.site])


def _label_codes(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes and labels in natural order (2 before 10), whether the labels are numbers or text."""
    codes, found = pd.factorize(column)
    if len(found) > MAX_SITES:
        raise ValueError(
            f"Column {column.name!r} holds {len(found):,} sites, and the limit is {MAX_SITES:,}. "
            "Is it an id?"
        )
    labels = sorted(found.tolist(), key=natural)
    if len(set(map(str, labels))) < len(labels):
        raise ValueError(f"Column {column.name!r} holds the same label as a number and as text.")
    sites = pd.Index(labels, name="site", tupleize_cols=False)
    codes = sites.get_indexer(found.tolist())[codes]
    return codes, sites if sites.dtype.kind in "biuf" else sites.map(str)  # as netCDF can hold them
