"""Designs in which enrolment and the outcome share steps, curves and interactions.

People are drawn from real covariates (CPS, JTPA, RAND) or from simulated wage histories. Each
design's functions are drawn at random from its name, in the manner of Dorie and others (2019). The
`TUNING` designs shaped `AugmentedBalancing`, and the `UNSEEN` did not.
"""

import zlib
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from riverside import data


@cache
def population(source):
    """Covariates, and the outcome that these people really had."""
    if source == "cps":
        people = data.load_lalonde("cps").query("treat == 0")
        return people.drop(columns=["treat", "re78"]), people["re78"]
    if source == "jtpa":
        people = data.fetch_jtpa()
        names = "age prevearn male married hsorged black hispanic afdc pbhous wkless13 site"
        return people[names.split()], people["earnings"]
    if source == "rand":
        people = data.load_rand_hie()
        names = "xage income num disea mhi female black physlm hlthg hlthf hlthp site"
        return people[names.split()].astype({"site": str}), people["mdvis"]
    sample = data.simulate_missouri(random_state=1).sample()
    people = sample.table.query("treated == 0")
    return people[sample.covariates], people["post_earnings"] - people["pre_earnings"]


def standard(values):
    """With an SD of 1, after pulling in what lies over 4 SD out."""
    values = np.asarray(values, dtype=float)
    values = np.clip((values - values.mean()) / values.std(), -4, 4)
    return (values - values.mean()) / values.std()


def piece(rng, kind, amounts, columns):
    """One function of one to three covariates."""
    while True:
        x = amounts[rng.integers(len(amounts))]
        other, third = columns[rng.choice(len(columns), 2, replace=False)]
        low, high = np.quantile(x, np.sort(rng.uniform(0.1, 0.9, 2)))
        values = {
            "line": other,
            "step": x > high,
            "band": (x > low) & (x <= high),
            "square": (x - low) ** 2,
            "kink": np.abs(x - high),
            "product": x * other,
            "gate": (x > low) * other,
            "triple": (x > low) * (other > 0) * third,
        }[kind]
        if np.mean(values != np.median(values)) > 0.05:
            return rng.choice([-1, 1]) * standard(values)


KINDS = {
    "steps": ["step", "band", "step", "band"],
    "curves": ["square", "kink", "square", "kink"],
    "products": ["product", "gate", "triple", "product"],
    "mixed": ["band", "square", "product", "gate"],
    "linear": [],
    "real": ["band", "square", "product", "gate"],  # in enrolment; the outcome is the real one
}


@dataclass(frozen=True)
class Design:
    source: str
    shape: str
    people: int = 5_000
    share: float = 0.25  # treated
    noise: float = 0.4  # its SD, where that of the untreated outcome's mean is 1
    varies: bool = False  # the effect
    rare: bool = False  # adds a covariate with categories of about 2 to 15 in 5,000 people

    @property
    def name(self):
        flags = [flag for flag in ("varies", "rare") if getattr(self, flag)]
        return " ".join([self.source, self.shape, f"{self.people}", *flags])

    @cached_property
    def world(self):
        """Everyone's covariates, chance of treatment, mean untreated outcome, noise and effect."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        X, real = population(self.source)
        X, numbers = X.reset_index(drop=True), pd.get_dummies(X).astype(float)
        numbers = numbers.loc[:, numbers.std() > 0.15]
        amounts = np.array([standard(c) for _, c in numbers.items() if c.nunique() > 5])
        columns = np.array([standard(c) for _, c in numbers.items()])
        if self.shape == "linear":  # with no pulling in, so that regression is exactly right
            columns = ((numbers - numbers.mean()) / numbers.std()).to_numpy().T

        def some(kinds):
            return sum(rng.uniform(0.5, 1) * piece(rng, k, amounts, columns) for k in kinds)

        def line():
            return rng.normal(size=4) / 2 @ columns[rng.choice(len(columns), 4, replace=False)]

        kinds = KINDS[self.shape]
        shared = some(kinds) + line()
        index, mean = (shared + some(kinds[:2]) + line() for _ in range(2))
        if self.rare:
            odds = np.array([3000, 1965, 15, 10, 5, 3, 2])
            code = rng.choice(len(odds), len(X), p=odds / odds.sum())
            X = X.assign(job=np.array(list("gfedcba"))[code])
            index, mean = index + 3 * (code > 3), mean + rng.normal(size=len(odds))[code]
        index, mean = index / index.std(), mean / mean.std()
        base = brentq(lambda a: expit(a + index).mean() - self.share, -20, 20)
        scale = self.noise * np.exp(0.2 * standard(mean))
        if self.shape == "real":
            mean, scale = real.to_numpy() / real.std(), 0 * scale
        effect = 0.3 + self.varies * 0.2 * standard(some(kinds[:1]) + line())
        return X, expit(base + index), mean, scale, effect

    @property
    def truth(self):
        """The effect on the treated in the population."""
        _, chance, _, _, effect = self.world
        return np.average(effect, weights=chance)

    def draw(self, run):
        """Covariates, outcome and treatment; and the error of someone who knew both functions."""
        X, chance, mean, scale, effect = self.world
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), run])
        rows = rng.choice(len(X), self.people, replace=self.people > len(X) or self.shape != "real")
        treated = rng.random(self.people) < chance[rows]
        rest = scale[rows] * (rng.gamma(4, size=self.people) - 4) / 2 + treated * effect[rows]
        odds = (chance / (1 - chance))[rows][~treated]
        best = rest[treated].mean() - np.average(rest[~treated], weights=odds)
        floor = np.nan if self.shape == "real" else best - self.truth
        return X.iloc[rows].reset_index(drop=True), mean[rows] + rest, treated, floor


TUNING = [
    Design("cps", "steps"),
    Design("cps", "products", varies=True),
    Design("jtpa", "curves", rare=True),
    Design("jtpa", "mixed", share=0.4, varies=True),
    Design("rand", "products", share=0.15),
    Design("rand", "steps", varies=True, rare=True),
    Design("wages", "mixed"),
    Design("wages", "products", varies=True),
    Design("wages", "curves", noise=0.6, varies=True),
    Design("cps", "mixed", 500, share=0.35),
    Design("rand", "curves", 1_500, rare=True),
    Design("wages", "steps", 50_000, share=0.12),
    Design("cps", "linear", noise=1, varies=True),
    Design("wages", "linear", 500, noise=1),
    Design("rand", "linear", share=0.5, noise=1),
    Design("jtpa", "real"),
]
UNSEEN = [
    Design("cps", "curves", rare=True),
    Design("cps", "mixed", share=0.4, varies=True),
    Design("jtpa", "steps", varies=True, rare=True),
    Design("jtpa", "products", share=0.15),
    Design("rand", "mixed"),
    Design("rand", "curves", noise=0.6, varies=True),
    Design("wages", "steps"),
    Design("wages", "products", share=0.35),
    Design("cps", "products", noise=0.5, rare=True),
    Design("jtpa", "mixed", 500, share=0.35),
    Design("wages", "mixed", 1_500, rare=True),
    Design("rand", "mixed", 50_000, share=0.12),
    Design("jtpa", "linear", noise=1, varies=True),
    Design("rand", "linear", 500, noise=1),
    Design("wages", "linear", share=0.5, noise=1),
    Design("cps", "real"),
]
