"""Simulated raw files in the image of Missouri's, whose records are not public.

A person's earnings in a quarter are ``working x wage x shock x dip``. The wage depends on
what the lists record and on a permanent trait that they do not. Apart from the dip and the
program, nothing depends on the time since entry, so the years before and after it are alike.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.reading.sql import write_plain_csv
from riverside.data.wages.analysis import AnalysisSample, build_sample
from riverside.data.wages.lists.people import Columns
from riverside.data.wages.quarters import quarter_label
from riverside.runtime.atomic import replacing

# Participants and comparison group, from Table 1 of Mueser, Troske and Gorislavsky (2004).
_SIZES = {"male": (2802, 45339), "female": (6395, 52895)}
_OCCUPATIONS = [
    "manager",
    "professional",
    "sales",
    "clerical",
    "service",
    "craft",
    "operator",
    "laborer",
]
_OCCUPATION_SHARES = {  # of those with an occupation, after the comparison group in Table 1
    "male": [3.7, 3.1, 2.5, 3.4, 7.9, 12.1, 19.1, 12.1],
    "female": [3.9, 4.9, 6.7, 14.4, 12.9, 0.6, 11.8, 4.8],
}
_OCCUPATION_PAY = np.array([0.25, 0.3, -0.05, 0.0, -0.15, 0.15, 0.05, -0.1])

_FIRST_ENTRY = pd.Period("1994Q3").ordinal  # eight quarters of entries follow
_SINCE_ENTRY = np.arange(-15, 16)  # enough for everyone to span 1992Q3 to 1998Q2
_ENTRY = 15  # the position of quarter 0
_POST = slice(_ENTRY + 5, _ENTRY + 9)
# The share of usual earnings in quarters -4 to 4. As in the paper's Figure 1, participants' dip
# starts a year before entry, and the comparison group's is later and shallower.
_DIP = {
    1: [0.85, 0.76, 0.65, 0.55, 0.50, 0.58, 0.72, 0.86, 0.96],
    0: [1.00, 1.00, 1.00, 0.96, 0.76, 0.84, 0.94, 1.00, 1.00],
}


@dataclass(frozen=True)
class _Scenario:
    """How the log odds of enrolling fall with one SD of the trait and of the shock."""

    on_trait: float
    on_shock: float
    shock_persistence: float  # from one quarter to the next


_SCENARIOS = {"permanent": _Scenario(0.25, 0.0, 0.0), "transitory": _Scenario(0.0, 1.0, 0.8)}


@dataclass(frozen=True, repr=False, eq=False)
class SimulatedRecords:
    """What :func:`simulate_missouri` returns. No row describes a real person.

    Attributes
    ----------
    participants, comparison : DataFrame
        ``person``, ``entry_date``, ``employed``, ``sex``, ``age``, ``education``, ``race``,
        ``veteran``, ``occupation`` and ``area``.
    wages : DataFrame
        ``person``, ``quarter``, ``employer`` and ``earnings``.
    effects : Series
        By id, what the program added to each eligible participant's earnings in quarters 5 to 8.
    """

    participants: pd.DataFrame
    comparison: pd.DataFrame
    wages: pd.DataFrame
    effects: pd.Series

    @property
    def effect(self) -> float:
        """The true effect on the treated, which is the same for men and for women."""
        return float(self.effects.mean())

    def write(self, folder: str | os.PathLike[str]) -> tuple[Path, Path, Path]:
        """Write the two lists and the wage records as CSV, and return the three paths."""
        paths = []
        for name in ("participants", "comparison", "wages"):
            paths.append(Path(folder).expanduser() / f"simulated_{name}.csv")
            with replacing(paths[-1]) as draft:
                # pandas takes seconds over millions of rows, but spells the lists' dates plainly.
                if name == "wages":
                    write_plain_csv(self.wages, draft)
                else:
                    getattr(self, name).to_csv(draft, index=False)
        return paths[0], paths[1], paths[2]

    def sample(self) -> AnalysisSample:
        """The analysis sample under the paper's rules, from :func:`build_sample`."""
        columns = Columns(
            covariates=["sex", "race", "veteran"],
            categories=["area"],
            missing_as_level=["occupation"],
        )
        rules = {"Aged 22 to 64": "22 <= age <= 64"}
        return build_sample(
            self.participants, self.comparison, self.wages, columns, rules=rules, drop_missing=True
        )

    def __repr__(self) -> str:
        return (
            f"Simulated records: {len(self.participants):,} participant rows, "
            f"{len(self.comparison):,} comparison rows and {len(self.wages):,} wage rows, "
            f"with a true effect of {self.effect:,.0f}"
        )


def simulate_missouri(
    scenario: Literal["permanent", "transitory"] = "permanent",
    *,
    scale: float = 1.0,
    effect: float = 750.0,
    random_state: int | np.random.Generator | None = None,
) -> SimulatedRecords:
    """Simulate a participant list, a comparison list and quarterly wage records.

    The files are as raw as a state's: they hold people who are too young, missing values, repeated
    entries, participants on both lists, several employers in a quarter, and unlisted workers.

    Parameters
    ----------
    scenario : {"permanent", "transitory"}
        Why people enroll. With ``"permanent"`` it is an unobserved trait that lowers earnings in
        every year: cross-sectional estimates are biased, and difference-in-differences is not.
        With ``"transitory"`` it is a run of bad luck that began two years before entry and
        passes by itself, which difference-in-differences credits to the program.
    scale : float
        Multiplies the paper's sizes, 9,197 participants and 98,234 others after cleaning.
    effect : float
        The mean effect on participants' earnings in quarters 5 to 8, in dollars.
    random_state : int or Generator, optional
        The same seed gives the same records.

    Returns
    -------
    SimulatedRecords
    """
    if scenario not in _SCENARIOS:
        raise ValueError(f"scenario must be 'permanent' or 'transitory', not {scenario!r}.")
    if not 0.005 <= scale <= 10:
        raise ValueError(f"scale must be from 0.005 to 10, not {scale}.")
    if not np.isfinite(effect):
        raise ValueError(f"effect must be finite, not {effect}.")
    rng = np.random.default_rng(random_state)
    drawn = [_draw_sex(sex, _SCENARIOS[scenario], scale, effect, rng) for sex in _SIZES]
    people = pd.concat([people for people, _ in drawn], ignore_index=True)
    # No Social Security number starts with 000.
    people["person"] = "000" + pd.Series(rng.permutation(len(people))).astype("str").str.zfill(6)
    wages = _wage_records(people, np.vstack([earnings for _, earnings in drawn]), rng)
    participants, comparison = _lists(people, rng)
    eligible = people[(people["treated"] == 1) & (people["fate"] == "eligible")]
    effects = eligible.set_index("person")["effect"].sort_index()
    return SimulatedRecords(participants, comparison, wages, effects)


def _draw_sex(
    sex: str, scenario: _Scenario, scale: float, effect: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """The people of one sex, and their earnings (people, quarters since entry)."""
    # For every 100 who reach the analysis, the files hold 25 who do not.
    fates = {"eligible": 1.0, "too young": 0.05, "incomplete": 0.10, "unlisted": 0.10}
    sizes = {fate: np.round(share * scale * np.array(_SIZES[sex])) for fate, share in fates.items()}
    fate = np.repeat(list(fates), [int(size.sum()) for size in sizes.values()])
    people = _draw_people(sex, fate, rng)
    n = len(people)

    trait = rng.standard_normal(n)
    shock = _autoregression(n, scenario.shock_persistence, rng)
    attachment = rng.standard_normal(n) + 0.08 * (people["education"].to_numpy() - 12)
    working = 1.3 * attachment[:, None] + _autoregression(n, 0.6, rng) > -0.3
    people["employed"] = (working[:, _ENTRY] & (rng.random(n) < 0.3)).astype(int)

    bad_luck = -shock[:, _ENTRY - 8 : _ENTRY - 2].mean(axis=1)
    inclination = (
        -scenario.on_trait * trait
        + scenario.on_shock * bad_luck / bad_luck.std()
        - 0.2 * people["employed"]
        + 0.7 * people["veteran"]
        + 0.1 * (people["education"] - 12)
        + 0.3 * np.sin(people["area"])
        + rng.gumbel(size=n)
    )
    places = people["fate"].map({fate: size[0] for fate, size in sizes.items()})
    treated = (inclination.groupby(fate).rank(ascending=False) <= places).to_numpy()
    people["treated"] = treated.astype(int)

    wage = np.exp(people.pop("log_wage").to_numpy() + 0.45 * trait)
    earnings = working * wage[:, None] * np.exp(0.5 * shock)
    earnings[:, _ENTRY - 4 : _ENTRY + 5] *= np.where(treated[:, None], _DIP[1], _DIP[0])

    # The program raises pay in proportion, from the quarter after entry and fully from the fifth.
    untreated = earnings[:, _POST].sum(axis=1)
    usual = untreated[treated & (fate == "eligible")].mean()
    if effect <= -usual:
        raise ValueError(f"effect must be above {-usual:,.0f}, which would take all earnings away.")
    earnings[treated] *= 1 + effect / usual * np.clip(_SINCE_ENTRY / 5, 0, 1)
    people["effect"] = treated * untreated * effect / usual

    # As in the data appendix, people without a recent job often leave the occupation blank.
    idle = ~working[:, _ENTRY - 4 : _ENTRY + 1].any(axis=1)
    blank = rng.random(n) < np.where(idle, 0.6, 0.3) + np.where(idle, 0.3, 0.1) * treated
    people["occupation"] = people["occupation"].mask(blank)
    return people, earnings


def _draw_people(sex: str, fate: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    n, male = len(fate), sex == "male"
    adult = np.minimum(22 + rng.gamma(1.7, 7.0, n).astype(int), 64)
    age = np.where(fate == "too young", rng.integers(18, 22, n), adult)
    schooling = np.where(rng.random(n) < 0.45, 12, rng.normal(11.8, 2.4, n).round().clip(6, 20))
    education = np.minimum(schooling, age - 6).astype(int)
    experience = age - education - 6
    shares = np.array(_OCCUPATION_SHARES[sex])
    occupation = rng.choice(len(shares), n, p=shares / shares.sum())
    race = rng.choice(["white", "black", "other"], n, p=[0.66, 0.29, 0.05])
    area = rng.choice(np.arange(1, 16), n, p=[0.14, 0.14, *[0.72 / 13] * 13])
    log_wage = (
        (7.5 if male else 7.25)
        + 0.05 * (education - 12)
        + 0.02 * experience
        - 0.0004 * experience**2
        + 0.08 * (race == "white")
        + 0.08 * np.cos(area)
        + _OCCUPATION_PAY[occupation]
    )
    return pd.DataFrame(
        {
            "entry": _FIRST_ENTRY + rng.integers(0, 8, n),
            "sex": sex,
            "age": age,
            "education": education,
            "race": race,
            "veteran": (rng.random(n) < (0.16 if male else 0.015)).astype(int),
            "occupation": np.array(_OCCUPATIONS)[occupation],
            "area": area,
            "log_wage": log_wage,
            "fate": fate,
        }
    )


def _autoregression(n: int, persistence: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """A stationary AR(1) with unit variance, (people, quarters since entry)."""
    path = rng.standard_normal((len(_SINCE_ENTRY), n))
    for t in range(1, len(path)):
        path[t] = persistence * path[t - 1] + np.sqrt(1 - persistence**2) * path[t]
    return path.T


def _wage_records(
    people: pd.DataFrame, earnings: NDArray[np.float64], rng: np.random.Generator
) -> pd.DataFrame:
    calendar = people["entry"].to_numpy()[:, None] + _SINCE_ENTRY - (_FIRST_ENTRY - 8)
    paid = (earnings > 0) & (calendar >= 0) & (calendar < 24)
    person, quarter, cents = np.nonzero(paid)[0], calendar[paid], np.round(100 * earnings[paid])
    # One quarter in seven is split between two employers.
    second = np.flatnonzero(rng.random(len(cents)) < 1 / 7)
    side = np.floor(cents[second] * rng.uniform(0.1, 0.5, len(second)))
    cents[second] -= side
    employers = rng.integers(10_000, 100_000, (2, len(people)))
    columns = {
        "person": np.append(person, person[second]),
        "quarter": np.append(quarter, quarter[second]),
        "employer": np.append(employers[0, person], employers[1, person[second]]),
        "earnings": np.append(cents, side) / 100,
    }
    # By quarter and employer. NumPy sorts 16-bit keys in linear time.
    high, low = np.divmod(columns["employer"], 1000)
    order = np.lexsort((low.astype(np.int16), (100 * columns["quarter"] + high).astype(np.int16)))
    rows = pd.DataFrame({name: values[order] for name, values in columns.items()}, copy=False)
    labels = pd.array([quarter_label(_FIRST_ENTRY - 8 + q) for q in range(24)], dtype="str")
    return rows.assign(
        person=people["person"].array.take(rows["person"].to_numpy()),
        quarter=labels.take(rows["quarter"].to_numpy()),
    )


def _lists(people: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    start = pd.PeriodIndex.from_ordinals(people["entry"], freq="Q").start_time
    people = people.assign(
        entry_date=start + pd.to_timedelta(rng.integers(0, 89, len(people)), "D")
    )
    people = people[people["fate"] != "unlisted"]
    blank = rng.choice(["race", "education"], len(people))
    for name in ("race", "education"):
        people[name] = people[name].mask((people["fate"] == "incomplete") & (blank == name))
    again = people.sample(frac=0.02, random_state=rng)
    again["entry_date"] += pd.to_timedelta(rng.integers(30, 270, len(again)), "D")
    # Many participants also registered at the job exchange.
    both = people[people["treated"] == 1].sample(frac=0.3, random_state=rng).assign(treated=0)
    rows = pd.concat([people, again, both]).sort_values(["entry_date", "person"])
    rows = rows.astype({"education": "Int64"})
    shown = ["person", "entry_date", "employed", "sex", "age", "education", "race", "veteran"]
    shown += ["occupation", "area"]
    first, second = (rows.loc[rows["treated"] == d, shown].reset_index(drop=True) for d in (1, 0))
    return first, second
