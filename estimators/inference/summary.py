"""An estimate and how it was reached, as text or as a table in Jupyter."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riverside.estimators.design.balance import balance_table
from riverside.estimators.design.estimands import ESTIMANDS, Design
from riverside.estimators.inputs.linear import effective_size
from riverside.runtime.display import card, decimals_for


@dataclass(frozen=True, repr=False)
class Summary:
    """An estimate and how it was reached. Print it, or read its fields.

    ``dropped`` counts, by reason, the people whom the estimand covers and the estimate does not.
    ``plain_lower`` and ``plain_upper`` leave out the overlap allowance.
    """

    method: str
    estimand: str
    outcome: str | None
    score: str | None
    effect: float
    std_error: float
    lower: float
    upper: float
    plain_lower: float
    plain_upper: float
    curve_correction: float
    bias_allowance: float
    overlap_allowance: float
    degrees_of_freedom: float
    inference: str
    dropped: dict[str, int]
    n_treated: int
    n_treated_used: int
    effective_treated: float
    n_controls: int
    n_controls_used: int
    effective_controls: float
    worst_term: str
    worst_difference: float
    cautions: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.method, *(f"  {label:<21}{text}" for label, text in self._facts())])

    def _repr_html_(self) -> str:
        return card(self.method, self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        return [
            *([("Score", self.score)] if self.score else []),
            *self._effect(),
            *self._people(),
            ("Worst imbalance", f"{self.worst_difference:+.2f} SD in {self.worst_term}"),
            *(("Caution", caution) for caution in self.cautions),
        ]

    def _effect(self) -> list[tuple[str, str]]:
        if self.outcome is None:
            return [(ESTIMANDS[self.estimand], "no outcome was given")]
        size = self.std_error if self.std_error > 0 else abs(self.effect) / 10
        amount = f"{{:,.{decimals_for(size / 10)}f}}".format
        lines = [("Outcome", self.outcome), (ESTIMANDS[self.estimand], amount(self.effect))]
        if math.isnan(self.std_error):
            return [*lines, ("Standard error", self.inference)]
        ends = f"{amount(self.lower)} to {amount(self.upper)}"
        if self.degrees_of_freedom < math.inf:
            ends += f" (t with {self.degrees_of_freedom:.1f} degrees of freedom)"
        lines.append(("95% interval", ends))
        lines.append(("Standard error", f"{amount(self.std_error)} ({self.inference})"))
        if self.curve_correction:
            moved = f"{amount(self.effect - self.curve_correction)}, without the trees"
            lines.append(("Linear estimate", moved))
        if self.bias_allowance:
            bias = ("+" if self.bias_allowance > 0 else "") + amount(self.bias_allowance)
            source = "imbalance; regression removes it"
            source = "what the trees may have missed" if self.curve_correction else source
            lines.append(("Bias allowed for", f"{bias}, from {source}"))
        if self.overlap_allowance:
            width = f"up to {amount(self.overlap_allowance)} either way"
            lines.append(("Overlap allowed for", f"{width}, for people who have no counterpart"))
            plain = f"{amount(self.plain_lower)} to {amount(self.plain_upper)}"
            lines.append(("Without that bound", plain))
        return lines

    def _people(self) -> list[tuple[str, str]]:
        groups = {
            "Treated": ("att", self.n_treated, self.n_treated_used, self.effective_treated),
            "Comparison": ("atu", self.n_controls, self.n_controls_used, self.effective_controls),
        }
        lines = []
        for label, (own, size, used, effective) in groups.items():
            if self.estimand == own:
                lines.append((label, f"{used:,} used, {size - used:,} dropped"))
            else:
                lines.append((label, f"{used:,} used of {size:,}; effective size {effective:,.1f}"))
        return lines + [("Dropped", f"{n:,}: {reason}") for reason, n in self.dropped.items()]


def design_facts(design: Design) -> dict[str, Any]:
    """The fields of a `Summary` that the design alone settles."""
    left, scores = balance_table(design)["smd_after"], design.sides[0].match.scores
    worst = int(np.argmax(left.abs()))
    treated, controls = (design.weights[design.sample.treated == arm] for arm in (True, False))
    return {
        "estimand": design.estimand,
        "score": scores.source if scores else None,
        "n_treated": len(treated),
        "n_treated_used": int(np.count_nonzero(treated)),
        "effective_treated": effective_size(treated),
        "n_controls": len(controls),
        "n_controls_used": int(np.count_nonzero(controls)),
        "effective_controls": effective_size(controls),
        "worst_term": left.index[worst],
        "worst_difference": float(left.iloc[worst]),
    }
