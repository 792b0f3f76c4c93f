"""A fitted model, and every question that can be put to it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models import checking
from riverside.models.diagnostics import Convergence, convergence
from riverside.models.effects import SiteDraws, arm_means, effect_table, flat
from riverside.models.records import Records
from riverside.models.sampling import Sampling
from riverside.models.scaling import Scaling
from riverside.models.trial import Encoding

if TYPE_CHECKING:
    from riverside.models.model import HierarchicalModel


class FitWarning(UserWarning):
    """A fit did not converge, or its effects disagree with the experiment."""


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    model: "HierarchicalModel"
    idata: xr.DataTree
    encoding: Encoding
    scaling: Scaling
    settings: Sampling
    records: Records

    @cached_property
    def convergence(self) -> Convergence:
        return convergence(self.idata)

    @cached_property
    def problems(self) -> list[str]:
        effects = checking.effect_checks(self.idata)
        return self.convergence.problems + checking.effect_problems(effects, self.model)

    def site_effects(self, level=.95):
        p = self.idata["posterior"]
        t = effect_table(np.stack([flat(p["control_mean"]), flat(p["treated_mean"])], -1), p.indexes["site"], level)
        return t.assign(e=self.idata["constant_data"]["experimental"].values, se=self.idata["constant_data"]["experimental_se"].values)
