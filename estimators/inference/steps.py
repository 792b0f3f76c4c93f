"""The settings and steps that make an estimator, which inference runs again on each resample.

A new estimator is a file in ``methods/`` and a line in ``__init__.py``. It subclasses `Estimator`,
or `UsesScore`, as a ``@dataclass(eq=False, repr=False)`` whose fields are its own settings.
It must write ``_match``, which gives each person a weight that counts ``sample.mass``. All three
estimands, the bootstrap, `summary`, `sensitivity`, `by_group` and `compare` follow from that.
It may also write:

    check_settings, check_sample    to refuse bad settings, after calling ``super()``
    _estimate                       a formula for the standard error, in place of the bootstrap;
                                    it must allow for any ``design.sample.cluster`` and ``mass``
    _net                            if it takes a model's predictions off the outcomes
    _effects                        if the effect is not a weighted difference in their means
    _describe, _cautions            what `summary` says

The private ones run on an unfitted copy with the settings of the fit, in any worker. So they work
from their arguments, and store nothing on ``self``.
"""

import inspect
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from riverside.estimators.design.balancing import soft_match
from riverside.estimators.design.estimands import Design, Side, facing
from riverside.estimators.design.match import Match
from riverside.estimators.inference.estimates import Procedure
from riverside.estimators.inference.results import Estimate
from riverside.estimators.inference.sensitivity import variances
from riverside.estimators.inputs.fate import require_matched
from riverside.estimators.inputs.linear import Floats, effective_size
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import require_choice, require_count
from riverside.runtime.seeds import Seed


@dataclass(eq=False, repr=False, kw_only=True)
class Steps(BaseEstimator):
    """The part of an `Estimator` that holds no data and no result."""

    _compares_alike = True  # whether it claims to compare like with like
    _smooth = False  # whether people who are alike get weights that are alike
    _estimands: ClassVar[tuple[str, ...]] = ("att", "atu", "ate")

    estimand: str = "att"
    adjust: bool | str = field(default=False, init=False)  # a setting where it is declared again
    inference: str | None = "auto"
    n_bootstrap: int = 200
    random_state: Seed = None
    n_jobs: int | None = None

    def _match(self, sample: Sample, seed: int) -> Match:
        """Weight the comparison group to resemble those whom the sample calls treated."""
        raise NotImplementedError

    def _net(self, side: Side, outcomes: Floats, seed: int) -> Floats:
        """The ``outcomes`` (people, outcomes), less what they are predicted to be in the side's
        comparison group. Regression adjustment comes afterwards."""
        return outcomes

    def _effects(self, design: Design, outcomes: Floats) -> Floats:
        """The effect on each column of ``outcomes`` (people, outcomes)."""
        net = [self._net(side, outcomes, design.seed) for side in design.sides]
        return design.combine(design.side_effects(net, self._slopes()))

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        """Each outcome's effect, with its standard error by formula."""
        raise NotImplementedError

    def _describe(self, design: Design) -> str:
        return type(self).__name__

    def _cautions(self, design: Design) -> list[str]:
        cautions = []
        for side in design.sides:
            sample, pool = side.sample, ~side.sample.treated
            size = effective_size(np.bincount(sample.units[pool], design.weights[pool]))
            if size < min(30, sample.count(side.served) / 2):
                few = f"about {size:.0f} {sample.names[1]} {sample.unit_name}"
                cautions.append(f"the estimate rests on {few}; overlap is poor")
        return cautions

    def check_settings(self) -> None:
        """Refuse settings that suit no data."""
        require_choice("estimand", self.estimand, self._estimands)
        require_choice("adjust", self.adjust, [False, True, "separate", "common"])
        require_choice("inference", self.inference, ["auto", "bootstrap", None])
        require_count("n_bootstrap", self.n_bootstrap, least=2)
        if self.inference == "auto" and not (self.bootstraps() or self._has_default_replicates()):
            raise ValueError("n_bootstrap does not apply here unless inference='bootstrap'.")

    def check_sample(self, sample: Sample) -> None:
        """Refuse settings that do not suit these columns, whoever the people are."""

    def bootstraps(self) -> bool:
        """Whether the standard error comes from the bootstrap, as it does without a formula."""
        has_formula = type(self)._estimate is not Steps._estimate  # noqa: SLF001
        return self.inference == "bootstrap" or (self.inference == "auto" and not has_formula)

    def replicate(self, sample: Sample, outcomes: Floats, seed: int) -> Floats:
        """The effects in a resample, which is matched afresh."""
        return self._effects(self._weigh(sample, seed), outcomes)

    def _has_default_replicates(self) -> bool:
        argument = inspect.signature(type(self)).parameters.get("n_bootstrap")
        return self.n_bootstrap == (argument.default if argument else Steps.n_bootstrap)

    def _snapshot(self) -> Self:
        """An unfitted copy. Unlike `clone`, it keeps settings that ``__init__`` does not name."""
        settings = {k: v for k, v in vars(self).items() if k[-1] != "_" and k != "_as_fitted"}
        snapshot = copy(self)
        snapshot.__dict__ = deepcopy(settings)
        return snapshot

    def _slopes(self) -> str | None:
        return self.adjust if isinstance(self.adjust, str) else "separate" if self.adjust else None

    def _procedure(self) -> Procedure:
        return Procedure(
            weigh=self._weigh,
            replicate=self.replicate,
            effects=self._effects,
            formula=self._estimate,
            net=self._net,
            estimand=self.estimand,
            inference="bootstrap" if self.bootstraps() else "formula" if self.inference else None,
            n_bootstrap=self.n_bootstrap,
            n_jobs=self.n_jobs,
            slopes=self._slopes(),
            compares_alike=self._compares_alike,
            reuses_neighbours=getattr(self, "replace", False),
        )

    def _weigh(self, sample: Sample, seed: int) -> Design:
        """Match a sample, a resample or a group."""
        sides = [Side(view, self._match(view, seed)) for view in facing(self.estimand, sample)]
        for side in sides:
            require_matched(side.sample, side.match.fate)
        return Design(sample, self.estimand, tuple(sides), seed)

    def _variances(self, design: Design, outcome: Floats) -> tuple[float, float]:
        """What sets the scale of hidden bias, for one ``outcome`` (people, 1)."""
        if self._has_own_scale(design.sample):
            net = [self._net(side, outcome, design.seed) for side in design.sides]
            return variances(design, net, self._slopes())
        return self._measure(outcome, design.seed, design.sample)

    def _measure(self, outcome: Floats, seed: int, sample: Sample) -> tuple[float, float]:
        """`_variances` from a new match.

        A match's weights are noisy, and that noise says nothing about what is hidden. Balancing
        weights stand in for them.
        """
        if sample.terms and self._has_own_scale(sample):
            return self._variances(self._weigh(sample, seed), outcome)
        sides = [
            Side(view, soft_match(view, curved=False)) for view in facing(self.estimand, sample)
        ]
        design = Design(sample, self.estimand, tuple(sides), seed)
        return variances(design, [outcome] * len(sides), None)

    def _has_own_scale(self, sample: Sample) -> bool:
        return self._smooth
