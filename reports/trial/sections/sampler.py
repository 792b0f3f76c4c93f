"""Whether the chains converged."""

from typing import TYPE_CHECKING

import pandas as pd

from riverside.models.checks.diagnostics import MAX_R_HAT, MIN_ESS
from riverside.models.results.fitted import SAMPLERS
from riverside.reports.page.blocks import Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import counted
from riverside.reports.page.figures import Figure
from riverside.reports.style import BLUE, GREEN, ORANGE, PURPLE, axes
from riverside.reports.trial.evidence import Evidence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def section(evidence: Evidence) -> Section:
    fit, run = evidence.fit, evidence.fit.settings

    draws = fit.posterior["average_effect"].to_pandas().T

    def trace(draws: pd.DataFrame, ax: "Axes") -> None:
        axes(ax).set_prop_cycle(color=[BLUE, ORANGE, GREEN, PURPLE])
        ax.plot(draws.iloc[:: -(-len(draws) // 500)], linewidth=0.5, alpha=0.7)
        ax.set(xlabel="Draw", ylabel="Average effect")

    failures = [Verdict("failed", problem) for problem in fit.convergence.problems]
    diverged = f" {fit.convergence.divergences:,} draws diverged." if run.sampler != "gibbs" else ""
    extras = {"target_accept": run.target_accept, "thin": run.thin}
    described = (
        f"{SAMPLERS[run.sampler]}, {counted(run.chains, 'chain')} of {run.draws:,} draws after "
        f"{run.tune:,} of warm-up"
    ) + "".join(f", {name} {value}" for name, value in extras.items() if value is not None)
    headings: Headings = {
        "r_hat": "R-hat",
        "ess_bulk": "Effective draws",
        "ess_tail": "In the tails",
    }
    return Section(
        "Sampler",
        [
            f"The chains should agree, with R-hat at most {MAX_R_HAT}, and give at least {MIN_ESS} "
            f"effective draws.{diverged}",
            Figure(
                "A colour for each chain. They should overlap, with no drift.", draws, trace, 2.2
            ),
            Table(
                "sampler", "The worst element of each variable.", fit.convergence.table, headings
            ),
        ],
        verdicts=failures or [Verdict("passed", "The sampler converged.")],
        settings={"Sampler": described, "Seed": str(run.seed)},
    )
