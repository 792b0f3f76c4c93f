"""Is the program worth its cost? From a distribution of the effect to one of its value."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp, ndtri

from riverside.data.checks import as_numbers, require_columns
from riverside.data.frames import as_pandas
from riverside.models.effects.summaries import ALL, interval
from riverside.models.results.site_results import SiteResults
from riverside.models.samplers.site_draws import flat
from riverside.runtime.display import card, readable

MAX_YEARS = 200
_NORMAL = ndtri((np.arange(4000) + 0.5) / 4000)  # evenly spaced quantiles stand in for draws


@dataclass(frozen=True, repr=False)
class CostBenefit:
    """What the program costs for each person, and how its benefits run. Print it for the timing.

    Parameters
    ----------
    cost : float
        For each person, in the outcome's units, paid at once in year 0.
    years : int
        How many yearly benefits there are.
    discount : float
        The yearly discount rate, such as 0.03.
    decay : float
        Each year's benefit is this share less than the year before's.
    start : float
        The years from the cost to the first benefit, which is the effect in full.
    per_year : float, optional
        How many of the outcome's periods make a year: 4 for quarterly earnings, and 0.4 for
        earnings over 30 months. A study of wage records knows it; otherwise the default is 1.

    Examples
    --------
    >>> plan = CostBenefit(cost=2500, years=30, discount=0.03)
    >>> round(plan.evaluate(750)["irr"].item(), 2)
    0.3
    """

    cost: float
    _: KW_ONLY
    years: int
    discount: float
    decay: float = 0.0
    start: float = 1
    per_year: float | None = None

    def __post_init__(self) -> None:
        rules = {
            "cost": ("a positive number", lambda x: 0 < x < math.inf),
            "years": (
                f"a whole number from 1 to {MAX_YEARS}",
                lambda x: x in range(1, MAX_YEARS + 1),
            ),
            "discount": ("from 0 to under 1, such as 0.03 for 3%", lambda x: 0 <= x < 1),
            "decay": ("from 0 to under 1, such as 0.3 for 30%", lambda x: 0 <= x < 1),
            "start": (f"above 0 and at most {MAX_YEARS}", lambda x: 0 < x <= MAX_YEARS),
            "per_year": ("a positive number", lambda x: 0 < x < math.inf),
        }
        for name, (rule, holds) in rules.items():
            value = self._periods if name == "per_year" else getattr(self, name)
            if not (isinstance(value, int | float | np.number) and holds(value)):
                raise ValueError(f"{name} must be {rule}, not {value!r}.")

    def for_period(self, per_year: float | None) -> Self:
        """The plan for an effect whose period is known to fit ``per_year`` times in a year."""
        if per_year is None:
            return self
        # 0.33 is near enough to a third.
        if self.per_year is not None and not math.isclose(self.per_year, per_year, rel_tol=0.02):
            raise ValueError(
                f"per_year must be {per_year:.3g} for an effect over {12 / per_year:.3g} months, "
                f"not {self.per_year:g}. Leave it out."
            )
        return replace(self, per_year=per_year)

    @property
    def break_even(self) -> float:
        """The effect at which the program just pays."""
        return self.cost / float(np.exp(self._log_worth(np.log1p(self.discount))))

    def evaluate(
        self, effect: Any, level: float = 0.95, *, new: pd.DataFrame | bool = False
    ) -> pd.DataFrame:
        """The net present value for each person, the rate of return, and the chance that it pays.

        Parameters
        ----------
        effect : fit, estimator, DataFrame, array or float
            A fit gives a row for each site and one for all. A fitted estimator, or a table with
            ``effect`` and ``std_error`` or ``sd``, is taken as normal. An array holds draws.
        level : float
        new : DataFrame or True
            With a fit: the new sites of ``predict_sites``, or True for one like those fitted.

        Returns
        -------
        DataFrame
            The mean ``npv`` and the median ``irr``, each with ``_lower`` and ``_upper``, and
            ``prob_pays``. Where the effect is not positive, all is lost and the return is -1.
        """
        plan = self.for_period(getattr(effect, "attrs", {}).get("per_year"))
        if plan != self:  # a study's tables carry the length of their period
            return plan.evaluate(effect, level, new=new)
        draws = _draws(effect, new)
        values = draws.to_numpy()
        ends, middle = interval(values, level), np.median(values, axis=0)
        # Both rise with the effect, so their quantiles are those of the effect, transformed.
        npv = self.cost * (np.vstack([values.mean(axis=0), ends]) / self.break_even - 1)
        irr = self._rate_of_return(np.vstack([middle, ends]))
        names = [f"{name}{end}" for name in ("npv", "irr") for end in ("", "_lower", "_upper")]
        table = pd.DataFrame(np.vstack([npv, irr]).T, draws.columns, names)
        table["prob_pays"] = np.where(np.isnan(middle), np.nan, (values > self.break_even).mean(0))
        table["reliable"] = not effect.problems if isinstance(effect, SiteResults) else True
        if isinstance(effect, pd.DataFrame) and "reliable" in effect:
            table["reliable"] = effect["reliable"].to_numpy()
        return table

    @property
    def timing(self) -> str:
        """The assumptions, in words."""
        size = "the effect" if self._periods == 1 else f"{self._periods:.3g} times the effect"
        decay = (
            f"each is {100 * self.decay:.3g}% less than the last" if self.decay else "none fades"
        )
        return (
            f"The cost of {readable(self.cost)} a person is paid in year 0. The first of "
            f"{self.years:g} yearly benefits, {size}, comes in year {self.start:g}, and {decay}. "
            f"At a discount rate of {100 * self.discount:.3g}%, the program pays if its effect is "
            f"above {readable(self.break_even)}."
        )

    def __repr__(self) -> str:
        return self.timing

    def _repr_html_(self) -> str:
        return card("Costs and benefits", notes=[self.timing])

    @property
    def _periods(self) -> float:
        return 1 if self.per_year is None else self.per_year

    def _log_worth(self, force: Any) -> np.ndarray:
        """The log present value of an effect of 1, where ``force`` is log(1 + rate)."""
        year = np.arange(self.years)
        terms = year * np.log1p(-self.decay) - np.multiply.outer(force, self.start + year)
        return np.log(self._periods) + logsumexp(terms, axis=-1)

    def _rate_of_return(self, effect: np.ndarray) -> np.ndarray:
        """The one rate at which the benefits are worth the cost."""
        rate, gains = np.where(np.isnan(effect), np.nan, -1.0), effect > 0
        needed = np.log(self.cost / effect[gains])
        # The log worth falls by at least `start` for each unit of force, which brackets the root.
        reach = 1 + np.abs(self._log_worth(0.0) - needed) / self.start
        found = find_root(
            lambda x, goal: self._log_worth(x) - goal, (-reach, reach), args=(needed,)
        )
        rate[gains] = np.expm1(found.x)
        return rate


def _draws(effect: Any, new: pd.DataFrame | bool) -> pd.DataFrame:
    """Draws of the effect, a column for each row of the result."""
    effect = as_pandas(effect)
    if isinstance(effect, SiteResults):
        if new is not False:
            return effect.new_site_draws(None if new is True else new)
        table = pd.DataFrame({ALL: flat(effect.posterior["average_effect"])})
        if not effect.assigned_sites:
            table = pd.concat(
                [pd.DataFrame(effect.effect_draws, columns=effect.sites), table], axis=1
            )
        return table.rename_axis(columns="site")
    if new is not False:
        raise ValueError("new= needs a fit of several sites, from which to predict.")
    if hasattr(effect, "conf_int"):
        row = (*effect.conf_int(), effect.effect_, effect.std_error_)
        effect = pd.DataFrame([row], ["effect"], ["lower", "upper", "effect", "std_error"])
    if isinstance(effect, pd.Series) and "effect" in effect.index:
        effect = effect.to_frame().T
    if isinstance(effect, pd.DataFrame):
        return _normal_draws(effect)
    if np.ndim(effect) > 1 and getattr(effect, "dims", ()) != ("chain", "draw"):
        raise ValueError("effect must hold the draws of one effect. For several, give their fit.")
    draws = as_numbers(pd.Series(np.ravel(effect), name="effect"))
    if not len(draws):
        raise ValueError("effect holds no draws.")
    return pd.DataFrame({"effect": draws})


def _normal_draws(table: pd.DataFrame) -> pd.DataFrame:
    name = "sd" if "sd" in table else "std_error"
    require_columns(table, ["effect", name])
    known = table["effect"].notna().to_numpy()
    if not known.any():
        raise ValueError("Column 'effect' holds no estimate.")
    effect, error = np.full((2, len(table)), np.nan)
    effect[known], error[known] = (as_numbers(table[column][known]) for column in ("effect", name))
    if (error < 0).any():
        raise ValueError(f"Column {name!r} cannot be negative.")
    if name == "std_error" and {"lower", "upper"} <= set(table):
        # An estimator's 95% interval may also allow for bias, or for few degrees of freedom.
        error = np.fmax(error, (table["upper"] - table["lower"]).to_numpy(float) / 2 / ndtri(0.975))
    return pd.DataFrame(effect + np.outer(_NORMAL, error), columns=table.index)
