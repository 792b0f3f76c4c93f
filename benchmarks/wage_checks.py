"""False alarms of the checks on wage deliveries, and how often they find a fault.

python benchmarks/wage_checks.py alarms --seeds 40
python benchmarks/wage_checks.py faults --seeds 20
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverside.data import build_sample, simulate_missouri

FIRST, QUARTERS = pd.Period("2014Q1"), 24
LABELS = np.array([str(FIRST + q) for q in range(QUARTERS)])


@dataclass(frozen=True)
class Labour:
    """A labour market. Each field is the top of the range from which a seed draws it."""

    people: tuple[int, int] = (300, 4000)
    season: float = 0.05  # the fall in employment in the worst season
    growth: float = 0.01  # of employment, each quarter
    recession: float = 0.0  # the fall in one quarter, which takes a year to mend
    second_jobs: float = 0.2
    holiday_jobs: float = 0.0  # more of those in each fourth quarter
    other_state: float = 0.0  # the share of second jobs that are in a second file
    tail: float = 0.0  # one over the index of a Pareto tail
    rounding: float = 0.01
    windows_only: bool = False  # the state sent only each listed person's own quarters
    monthly: bool = False


MARKETS = {
    "ordinary": Labour(),
    "seasonal": Labour(season=0.6, holiday_jobs=0.4),
    "growing": Labour(growth=0.08),
    "shrinking": Labour(growth=-0.06),
    "seasonal and growing": Labour(season=0.5, growth=0.06),
    "recession": Labour(recession=0.2),
    "small lists": Labour(people=(8, 150), season=0.3),
    "two employers": Labour(second_jobs=1.0),
    "two states": Labour(second_jobs=0.6, other_state=1.0),
    "Pareto tail": Labour(tail=0.5),
    "pay in hundreds": Labour(rounding=100),
    "windows only": Labour(windows_only=True, season=0.3),
    "monthly salaries": Labour(monthly=True),
}


@dataclass(frozen=True)
class Files:
    """Two lists and some wage files, whose ``q`` counts quarters from the first."""

    people: pd.DataFrame
    wages: list[pd.DataFrame]

    def build(self, **options: object) -> pd.DataFrame:
        lists = (self.people[self.people["treated"] == d] for d in (1, 0))
        wages = [
            rows if "quarter" in rows else rows.assign(quarter=LABELS[rows["q"]])
            for rows in self.wages
        ]
        sample = build_sample(*lists, wages, **options)
        return sample.table.assign(cautions=len(sample.delivery.cautions))


type Fault = Callable[[Files, np.random.Generator], Files]


def draw(market: Labour, rng: np.random.Generator) -> Files:
    def up_to(top: float) -> float:
        return top * rng.uniform(0.4, 1)

    listed = int(np.exp(rng.uniform(*np.log(market.people))))
    n = listed if market.windows_only or rng.random() < 0.5 else listed + 3000
    q, ids = np.arange(QUARTERS), rng.choice(10**8, n, replace=False) + 2 * 10**8
    entry = 8 + rng.integers(rng.choice([1, 8]), size=n)
    treated = np.arange(n) % 4 == 0
    trend = np.exp(up_to(market.growth) * q)
    since = q - rng.integers(4, 20)
    slump = 1 - up_to(market.recession) * (1 - since / 4).clip(0) * (since >= 0)
    seasons = 1 - up_to(market.season) * rng.permutation([0, rng.random(), rng.random(), 1])
    chance = 0.85 * trend / trend.max() * slump * seasons[q % 4]
    dip = 1 - 0.3 * treated[:, None] * (abs(q - entry[:, None]) <= 1)
    working = rng.random((n, QUARTERS)) < chance * dip * rng.uniform(0.6, 1.15, (n, 1))
    if market.windows_only:
        working &= abs(q - entry[:, None]) <= 8
    level = rng.lognormal(8.3, rng.uniform(0.2, 0.9), n) * rng.random(n) ** -up_to(market.tail)
    who, when = np.nonzero(working)
    pay = level[who] * rng.lognormal(0, rng.uniform(0.1, 0.5), len(who))
    share = up_to(market.second_jobs) + up_to(market.holiday_jobs) * (when % 4 == 3)
    second = rng.random(len(who)) < share
    main = pd.DataFrame({"person": ids[who], "q": when, "employer": who + 1, "earnings": pay})
    side = main[second].assign(employer=-who[second] - n)
    side["earnings"] *= rng.uniform(0.05, 1.3, len(side))
    abroad = rng.random(len(side)) < up_to(market.other_state)
    files = [pd.concat([main, side[~abroad]]).sort_values("q", kind="stable"), side[abroad]]
    files = [rows.reset_index(drop=True) for rows in files if len(rows)]
    for rows in files:
        rows["earnings"] = np.ceil(rows["earnings"] / market.rounding) * market.rounding
    if market.monthly:
        rows = files[0].loc[files[0].index.repeat(3)]
        months = 12 * (FIRST.year - 1970) + 3 * rows["q"] + np.arange(len(rows)) % 3
        files = [rows.assign(quarter=months.to_numpy().astype("datetime64[M]"))]
    people = pd.DataFrame({"person": ids, "entry_date": LABELS[entry], "treated": treated * 1})
    return Files(people[:listed].assign(employed=0, age=30, education=12), files)


def resend(revised: float, share: float, apart: bool, every: bool = False) -> Fault:
    """Some quarters come again for a ``share`` of people, with a first version that was off."""

    def fault(files: Files, rng: np.random.Generator) -> Files:
        rows = files.wages[0]
        chosen = rng.choice(np.arange(7, 17), rng.integers(1, 4), replace=False)
        again = rows["q"].isin(chosen) | every
        again &= rows["person"] % 1000 < 1000 * share
        off = 1 + again * rng.uniform(-revised, revised, len(rows))
        both = [rows.assign(earnings=rows["earnings"] * off), rows[again]]
        return replace(files, wages=both if apart else [pd.concat(both)])

    return fault


def lose(low: float, high: float, quarters: int = 1, group: bool = False) -> Fault:
    """Some quarters keep from ``low`` to ``high`` of their rows, or of the participants' rows."""

    def fault(files: Files, rng: np.random.Generator) -> Files:
        rows = files.wages[0]
        last = (pd.Period(files.people["entry_date"].max()) - FIRST).n + 8
        start = rng.integers(last - 3, last + 2 - quarters)
        hit = rows["q"].between(start, start + quarters - 1)
        if group:
            hit &= rows["person"].isin(files.people.query("treated == 1")["person"])
        return replace(files, wages=[rows[~hit | (rng.random(len(rows)) < rng.uniform(low, high))]])

    return fault


def unlink(low: float, high: float, both: bool) -> Fault:
    def fault(files: Files, rng: np.random.Generator) -> Files:
        people = files.people
        hit = (rng.random(len(people)) < rng.uniform(low, high)) & (both | people["treated"])
        return replace(files, people=people.assign(person=people["person"] + hit * 10**9))

    return fault


def miskey(amounts: list[float], most: int) -> Fault:
    def fault(files: Files, rng: np.random.Generator) -> Files:
        rows = files.wages[0].copy()
        used = rows.index[rows["person"].isin(files.people["person"]) & rows["q"].between(7, 16)]
        rows.loc[rng.choice(used, rng.integers(most // 5, most) + 1), "earnings"] = rng.choice(
            amounts
        )
        return replace(files, wages=[rows])

    return fault


def other_ids(files: Files, rng: np.random.Generator) -> Files:
    rows = files.wages[0]
    hit = (rows["q"] == rng.integers(13, 17)) & (rng.random(len(rows)) < rng.uniform(0.6, 1))
    return replace(files, wages=[rows.assign(person=rows["person"] + hit * 10**9)])


def in_cents(files: Files, rng: np.random.Generator) -> Files:
    rows = files.wages[0]
    factor = np.where(rows["q"] == rng.integers(7, 17), 100, 1)
    return replace(files, wages=[rows.assign(earnings=rows["earnings"] * factor)])


def stand_in(files: Files, rng: np.random.Generator) -> Files:
    """An id that looks like any other gathers the pay of 15 to 200 strangers each quarter."""
    rows = files.wages[0]
    strangers = rows.sample(QUARTERS * rng.integers(15, 200), replace=True, random_state=rng)
    strangers["person"] = files.people["person"].sample(random_state=rng).item()
    return replace(files, wages=[pd.concat([rows, strangers])])


# By fault: how to make it, and the words of the right message.
FAULTS = {
    "resent, identical": (resend(0, 1, apart=False), "twice"),
    "resent, revised by up to 30%": (resend(0.3, 1, apart=False), "twice"),
    "resent, revised, in a second file": (resend(0.3, 1, apart=True), "twice"),
    "all resent, revised by up to 10%": (resend(0.1, 1, apart=True, every=True), "twice"),
    "a tenth of people resent": (resend(0, 0.1, apart=False), "twice"),
    "a fifth revised, in a second file": (resend(0.1, 0.2, apart=True), "twice"),
    "a fifth revised, in the same file": (resend(0.1, 0.2, apart=False), "twice"),
    "5-50% of a quarter loaded": (lose(0.05, 0.5), "partly"),
    "50-70% of a quarter loaded": (lose(0.5, 0.7), "partly"),
    "80-90% of a quarter loaded": (lose(0.8, 0.9), "partly"),
    "5-60% of three quarters loaded": (lose(0.05, 0.6, 3), "partly"),
    "0-20% of participants' quarter loaded": (lose(0, 0.2, group=True), "partly"),
    "15-90% of participants unlinked": (unlink(0.15, 0.9, both=False), "Linkage"),
    "60-90% of everyone unlinked": (unlink(0.6, 0.9, both=True), "Linkage"),
    "60-100% of a quarter unlinked": (other_ids, "partly"),
    "amounts of nines": (miskey([99_999, 999_999, 999_999.99, 99_999_999], 50), "nines"),
    "amounts in millions": (miskey([2_517_300, 48_211_045.1, -3_905_112], 3), "nines"),
    "negative codes": (miskey([-1, -9, -9999], 100), "code"),
    "a quarter in cents": (in_cents, "cents"),
    "an id shared by strangers": (stand_in, "placeholder"),
}


def outcome(build: Callable[..., object], *arguments: object) -> object:
    try:
        return build(*arguments)
    except ValueError as error:
        return str(error)


def alarms(seeds: range) -> pd.DataFrame:
    def missouri(seed: int) -> pd.DataFrame:
        scale = 0.005 * 200 ** np.random.default_rng(seed).random() ** 2
        records = simulate_missouri(
            ["permanent", "transitory"][seed % 2], scale=scale, random_state=seed
        )
        sample = records.sample()
        return sample.table.assign(cautions=len(sample.delivery.cautions))

    builds: dict[str, Callable[[int], pd.DataFrame]] = {"Missouri, scale 0.005 to 1": missouri}
    for number, (name, market) in enumerate(MARKETS.items()):
        builds[name] = lambda seed, n=number, m=market: draw(
            m, np.random.default_rng([seed, n])
        ).build()
    counts = {}
    for name, build in builds.items():
        results = {seed: outcome(build, seed) for seed in seeds}
        stops = {seed: text for seed, text in results.items() if isinstance(text, str)}
        for seed, text in stops.items():
            print(f"{name}, seed {seed}: {text[:250]}", flush=True)
        cautions = sum(results[seed]["cautions"].any() for seed in seeds if seed not in stops)
        counts[name] = {"runs": len(seeds), "stops": len(stops), "cautions": cautions}
    return pd.DataFrame(counts).T


def faults(seeds: range) -> pd.DataFrame:
    """For resent quarters, also whether ``resent="latest"`` gives back the clean table."""
    market, rows = Labour(people=(1000, 4000), season=0.3, growth=0.03), []
    for number, (name, (fault, words)) in enumerate(FAULTS.items()):
        for seed in seeds:
            rng = np.random.default_rng([seed, number, 1])
            clean = draw(market, rng)
            damaged = fault(clean, rng)
            result = outcome(damaged.build)
            row = {"fault": name, "runs": 1, "named": isinstance(result, str) and words in result}
            if words == "twice":
                mended = outcome(lambda files: files.build(resent="latest"), damaged)
                row["latest stops"] = isinstance(mended, str)
                row["latest exact"] = not row["latest stops"] and np.allclose(
                    mended.filter(like="earnings"), clean.build().filter(like="earnings")
                )
            rows.append(row)
    return pd.DataFrame(rows).groupby("fault", sort=False).sum().astype(int)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["alarms", "faults"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000, help="lower ones set the limits")
    args = parser.parse_args()
    chosen = range(args.first_seed, args.first_seed + args.seeds)
    print({"alarms": alarms, "faults": faults}[args.study](chosen).to_string())
