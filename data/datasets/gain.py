"""A simulated stand-in for California's GAIN experiment, whose records are not public."""

from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
import pandas as pd

from riverside.runtime.memory import require_memory

# Site sizes and means from Dehejia (2003), Table 2. Where the table could not be read (the size of
# site 21, grade at sites 20 to 24) or has no figure (age), the values are ours.
_SITES = pd.DataFrame(
    [
        ("Butte", 2165, 2.50, 10.96, 34.0, 451),
        ("Riverside", 3364, 2.69, 10.78, 33.5, 387),
        ("Riverside", 2052, 2.84, 10.66, 33.0, 335),
        ("Riverside", 1358, 2.84, 9.59, 34.0, 493),
        ("Riverside", 706, 2.60, 10.98, 34.5, 343),
        ("San Diego", 755, 2.20, 11.79, 34.5, 481),
        ("San Diego", 1457, 2.79, 10.53, 33.0, 352),
        ("San Diego", 1104, 2.50, 11.41, 34.0, 540),
        ("San Diego", 678, 2.36, 11.54, 33.5, 524),
        ("San Diego", 1853, 2.35, 11.39, 33.0, 443),
        ("San Diego", 2111, 2.60, 10.38, 34.0, 499),
        ("San Diego", 1897, 2.35, 11.31, 33.5, 509),
        ("San Diego", 630, 4.02, 6.55, 38.0, 286),
        ("Tulare", 500, 2.91, 9.60, 34.5, 490),
        ("Tulare", 531, 3.12, 9.38, 34.0, 512),
        ("Tulare", 1060, 3.05, 9.44, 35.0, 439),
        ("Tulare", 864, 3.00, 10.17, 33.5, 464),
        ("Tulare", 880, 3.04, 9.87, 34.0, 522),
        ("Alameda", 1360, 2.38, 10.79, 35.5, 142),
        ("Los Angeles", 835, 3.50, 9.20, 38.5, 145),
        ("Los Angeles", 842, 4.30, 7.80, 40.0, 186),
        ("Los Angeles", 1485, 3.23, 9.70, 37.5, 174),
        ("Los Angeles", 1888, 3.84, 9.50, 38.0, 158),
        ("Los Angeles", 800, 3.77, 7.60, 39.5, 87),
    ],
    columns=["county", "people", "children", "grade", "age", "earnings_before"],
    index=pd.RangeIndex(1, 25, name="site"),
)
_TREATED_SHARE = {  # Table 1
    "Alameda": 685 / 1367,
    "Butte": 1717 / 2175,
    "Los Angeles": 3730 / 5854,
    "Riverside": 5808 / 7514,
    "San Diego": 8711 / 10521,
    "Tulare": 2693 / 3839,
}

# The terms of Table 4, in dollars of latent quarterly earnings: a typical value of the term, its
# slope among controls, what treatment adds to that slope, and the slope's SD across sites.
_TERMS = pd.DataFrame(
    {
        "constant": (0.0, -1950.0, 230.0, 180.0),
        "children": (2.9, -40.0, 5.0, 20.0),
        "grade": (10.2, 70.0, 8.0, 15.0),
        "age": (35.0, -10.0, 0.0, 4.0),
        "no_earnings_2": (0.78, 500.0, 0.0, 80.0),
        "log_earnings_2": (1.5, 150.0, 0.0, 15.0),
        "no_earnings_1": (0.78, 600.0, 60.0, 80.0),
        "log_earnings_1": (1.5, 220.0, 0.0, 15.0),
        "quarter": (7.0, 35.0, 6.0, 8.0),
    },
    index=["typical", "control", "treatment", "site_sd"],
).T
_LATENT_SD = 2700.0
_BYTES_PER_ROW = 220  # at the peak


@dataclass(frozen=True)
class GainTruth:
    """What :func:`simulate_gain` drew from.

    Attributes
    ----------
    site_effects : Series
        Each site's effect on expected quarterly earnings, over its simulated people.
    average_effect : float
        The mean of those, weighting sites by their people.
    """

    site_effects: pd.Series
    average_effect: float


@overload
def simulate_gain(
    scale: float = ...,
    *,
    quarters: int = ...,
    persistence: float = ...,
    riverside_bonus: float = ...,
    random_state: int | np.random.Generator | None = ...,
    return_truth: Literal[False] = ...,
) -> pd.DataFrame: ...
@overload
def simulate_gain(
    scale: float = ...,
    *,
    quarters: int = ...,
    persistence: float = ...,
    riverside_bonus: float = ...,
    random_state: int | np.random.Generator | None = ...,
    return_truth: Literal[True],
) -> tuple[pd.DataFrame, GainTruth]: ...
def simulate_gain(
    scale: float = 1.0,
    *,
    quarters: int = 13,
    persistence: float = 0.0,
    riverside_bonus: float = 400.0,
    random_state: int | np.random.Generator | None = None,
    return_truth: bool = False,
) -> pd.DataFrame | tuple[pd.DataFrame, GainTruth]:
    """Simulated quarterly earnings at GAIN's 24 sites in six counties.

    Parameters
    ----------
    scale : float
        Multiplies each site's size; 1 gives 31,175 people.
    quarters : int
        Rows for each person.
    persistence : float
        The correlation between a person's latent errors in any two quarters.
    riverside_bonus : float
        Latent dollars added to the treatment at Riverside's four sites, which no covariate
        explains. About 30% of it shows in earnings.
    random_state : int or Generator, optional
        The same seed gives the same data.
    return_truth : bool
        Also return the true effects, as a :class:`GainTruth`.

    Returns
    -------
    DataFrame
        ``person``, ``site``, ``county``, ``treated``, ``earnings`` and the covariates of the
        paper's Table 4: ``children``, ``grade``, ``age``, ``quarter``, and for each of the two
        quarters before entry ``no_earnings_k`` and ``log_earnings_k``. The ``true_effect``
        column is each row's true effect on expected earnings.
    """
    from scipy.special import ndtr

    if not 0 < scale < np.inf or quarters < 1:
        raise ValueError("scale and quarters must be positive.")
    if not 0 <= persistence < 1:
        raise ValueError(f"persistence must be at least 0 and below 1, not {persistence}.")
    size = scale * _SITES["people"].sum() * quarters
    require_memory(
        _BYTES_PER_ROW * size, f"Simulating {size:,.0f} rows", "Lower scale or quarters."
    )
    rng = np.random.default_rng(random_state)
    people = _draw_people(scale, rng)
    rows = people.take(np.repeat(np.arange(len(people)), quarters)).reset_index(drop=True)
    rows["quarter"] = np.tile(np.arange(1, quarters + 1), len(people))

    control, treatment = _draw_coefficients(riverside_bonus, rng)
    # Only the last term, the quarter, changes within a person.
    centered = (people.assign(constant=1.0)[_TERMS.index[:-1]] - _TERMS["typical"][:-1]).to_numpy()
    time = np.arange(1, quarters + 1) - _TERMS.loc["quarter", "typical"]

    def latent_mean(slopes: np.ndarray) -> np.ndarray:
        own = slopes[people["site"].to_numpy() - 1]
        return ((centered * own[:, :-1]).sum(axis=1)[:, None] + own[:, -1:] * time).ravel()

    mu0 = latent_mean(control)
    mu1 = mu0 + latent_mean(treatment)

    person_error = np.repeat(rng.standard_normal(len(people)), quarters)
    quarter_error = rng.standard_normal(len(rows))
    error = _LATENT_SD * (
        np.sqrt(persistence) * person_error + np.sqrt(1 - persistence) * quarter_error
    )
    rows["earnings"] = np.maximum(np.where(rows["treated"] == 1, mu1, mu0) + error, 0).round(2)

    def expected(mu: np.ndarray) -> np.ndarray:
        t = mu / _LATENT_SD
        return mu * ndtr(t) + _LATENT_SD * (np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi))

    rows["true_effect"] = expected(mu1) - expected(mu0)
    if not return_truth:
        return rows
    by_site = rows.groupby("site")["true_effect"].mean()
    return rows, GainTruth(by_site, float(rows["true_effect"].mean()))


def _draw_people(scale: float, rng: np.random.Generator) -> pd.DataFrame:
    sizes = np.maximum((scale * _SITES["people"]).round().astype(int), 4)
    home = _SITES.loc[_SITES.index.repeat(sizes)].reset_index()
    n = len(home)
    shares = _SITES["county"].map(_TREATED_SHARE)
    treated = [rng.permutation(k) < round(p * k) for k, p in zip(sizes, shares, strict=True)]
    people = pd.DataFrame(
        {
            "person": np.arange(1, n + 1),
            "site": home["site"],
            "county": home["county"],
            "treated": np.concatenate(treated).astype(int),
            "children": 1 + rng.poisson(home["children"] - 1),
            "grade": rng.normal(home["grade"], 2.7).clip(0, 18).round().astype(int),
            "age": rng.normal(home["age"], 8).clip(18, 65).round().astype(int),
        }
    )
    # Those who work earn $1,600 a quarter on average, so a site's mean fixes its share in work.
    share_working = home["earnings_before"] / 1600
    worked = rng.random(n) < share_working
    for lag in (1, 2):
        earned = worked * rng.lognormal(np.log(1600) - 0.5, 1.0, n)
        people[f"no_earnings_{lag}"] = (~worked).astype(int)
        people[f"log_earnings_{lag}"] = np.log1p(earned)
        worked = np.where(rng.random(n) < 0.6, worked, rng.random(n) < share_working)
    return people


def _draw_coefficients(bonus: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each site's control slopes, and what treatment adds to them; both (sites, terms)."""
    shape = (len(_SITES), len(_TERMS))
    control = rng.normal(_TERMS["control"], _TERMS["site_sd"], shape)
    treatment = rng.normal(_TERMS["treatment"], _TERMS["site_sd"] / 2, shape)
    # The part that site covariates explain: stronger labour markets, and better-schooled sites.
    control[:, 0] += 1.2 * (_SITES["earnings_before"] - 370)
    treatment[:, 0] += 30 * (_SITES["grade"] - 10.2)
    treatment[:, 0] += bonus * (_SITES["county"] == "Riverside")
    return control, treatment
