"""The person-level rows behind a fit, which a saved fit holds only on request."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from riverside.data.checks import (
    as_numbers,
    as_treatment,
    examples,
    require_columns,
    require_complete,
)
from riverside.models.inputs.roles import Encoding, Roles
from riverside.models.inputs.trial import Trial


@dataclass(frozen=True)
class Records:
    table: pd.DataFrame
    trial: Trial
    encoding: Encoding
    checked_as: tuple = ()  # see `Specification.checked`

    def observed(self) -> xr.Dataset:
        """The outcome in the user's row order, for ArviZ."""
        y = self.trial.y[np.argsort(self.trial.position)]
        return xr.Dataset({"y": ("row", y)}, {"row": np.arange(len(y))})

    def groups(self, column: str) -> pd.Series:
        """Each site's value of a column that groups the sites, such as the county."""
        require_columns(self.table, [column])
        require_complete(self.table[[column]])
        by_site = self.table[column].iloc[self.trial.position].groupby(self.trial.site)
        split = by_site.nunique().to_numpy() > 1
        if split.any():
            raise ValueError(
                f"Column {column!r} splits the sites {examples(self.trial.sites[split])}. A "
                "grouping must keep each site whole."
            )
        return by_site.first().set_axis(self.trial.sites)

    def needed(self, used: list[str]) -> pd.DataFrame:
        """The ``used`` columns, and those that group the sites. Other personal columns stay out."""
        table = self.table.loc[:, ~self.table.columns.duplicated(keep=False)].reset_index(drop=True)
        others = [name for name in table if isinstance(name, str) and name not in used]
        site = self.trial.site[np.argsort(self.trial.position)]
        grouping = [
            name
            for name in others
            if table[name].notna().all()
            and (table[name].astype(str).groupby(site).nunique() == 1).all()
        ]
        return table[used + grouping]


def fingerprint(table: pd.DataFrame, roles: Roles, encoding: Encoding) -> str:
    """A digest of the model's columns that ignores row order and how the values are stored."""
    text = {roles.site, roles.person, roles.cluster, roles.blocks, *encoding.terms.text_columns}
    text |= set(encoding.site_terms.text_columns)
    digest, columns = hashlib.sha256(), []
    for name in roles.columns:
        if name in text:
            values, labels = pd.factorize(table[name].astype(str), sort=True)
            digest.update(json.dumps(labels.tolist()).encode())
        else:
            values = (as_treatment if name == roles.treatment else as_numbers)(table[name])
        # Seven digits, since a trip through a text file can change the last of sixteen.
        columns.append(values.astype("<f4") + np.float32(0))
    rows = np.column_stack(columns)
    digest.update(np.sort(rows.view(f"V{rows[0].nbytes}"), axis=0).tobytes())
    return digest.hexdigest()
