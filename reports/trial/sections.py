"""The sections of a trial's report."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.models import Check, Fit
from riverside.models.checks.checking import ALL
from riverside.models.checks.diagnostics import MAX_R_HAT, MIN_ESS, CrossCheck
from riverside.reports.page.export import amount_format
from riverside.reports.page.figures import figure
from riverside.reports.page.report import INTERVAL, Headings, Section, Table
from riverside.reports.plots.effects import plot_forest, plot_shrinkage, rows_height
from riverside.reports.plots.trial import plot_check, plot_predicted
from riverside.reports.style import BLUE, GREEN, ORANGE, PURPLE, axes
from riverside.reports.trial.evidence import POOLING, Evidence, family_of, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEWEST = 5  # the mean of a smaller arm comes close to showing a person's outcome


def effects(fit: Fit) -> Section:
    headings: Headings = {
        "people": "People",
        "control": "Mean without",
        "treated": "Mean with",
        **INTERVAL,
        "prob_positive": "Chance positive",
        "experimental": "Experiment alone",
        "experimental_se": "Its std. error",
    }
    return Section(
        "Each site",
        [
            "A site's effect is the difference that the program makes to the mean outcome of its "
            f"people, by the {name_of(fit.model).replace(', ', ' with ')}. Beside it stands the "
            "experiment alone: treated less control within the site, adjusted for the covariates.",
            figure(
                "Each site's effect. The band is the 95% interval of the average effect.",
                lambda ax: plot_forest(fit, ax),
                rows_height(len(fit.sites)),
            ),
            Table(
                "effects", "Mean outcomes with and without the program.", fit.overview(), headings
            ),
        ],
    )


def left_out(table: pd.DataFrame, without: str) -> Section:
    amount = amount_format(table)
    headings: Headings = {} if table["group"].is_unique else {"group": "Group"}
    headings = {
        **headings,
        "effect": "Predicted",
        ("lower", "upper"): "95% interval",
        "experimental": "Measured",
        "experimental_se": "Its std. error",
        "covered": "Covered",
        "outside": "Unlike the others in",
        "reliable": "Reliable",
    }
    return Section(
        "Will it work at the next site?",
        [
            f"As a test, each site was predicted by a fit made without {without}. The predictions "
            f"miss the measured effects by {amount(np.sqrt((table['error'] ** 2).mean()))} (root "
            "mean square). Chance in the measured effects would alone give "
            f"{amount(np.sqrt((table['experimental_se'] ** 2).mean()))}.",
            figure(
                "Measured against predicted effects, each with its 95% interval. They are equal on "
                "the line. A cross marks a site that was missed.",
                lambda ax: plot_predicted(table, ax),
                4.2,
            ),
            Table(
                "leave_out",
                "A site is covered if its prediction, widened by the chance in its measured "
                "effect, holds that effect.",
                table,
                headings,
            ),
        ],
    )


def shrinkage(fit: Fit, evidence: Evidence) -> Section:
    names = {key: name_of(replace(fit.model, pooling=key)) for key in POOLING}
    fits = {key: evidence.fits[name] for key, name in names.items() if name in evidence.fits}
    table = pd.DataFrame({key.title(): each.site_effects()["effect"] for key, each in fits.items()})
    return Section(
        "Pooling",
        [
            "With no pooling each site stands alone, and chance passes for differences between "
            "sites. With complete pooling they share one model, and differ only through who their "
            "people are. Partial pooling lies between, and moves the least certain sites most.",
            figure(
                "Each line is a site's effect, as pooling grows.",
                lambda ax: plot_shrinkage(table, ax).set_xlabel("Pooling"),
            ),
        ],
    )


def comparison(fit: Fit, evidence: Evidence) -> Section:
    assert evidence.comparison is not None
    table, own = evidence.comparison, name_of(fit.model)
    experiment, amount = fit.average_effect(), amount_format(table)
    headings: Headings = {
        "elpd_diff": "Score, less the best",
        "dse": "Its std. error",
        "diag_elpd": "Score warning",
        "effect": "Average effect",
        ("lower", "upper"): "95% interval",
        "reliable": "Passes its checks",
    }
    blocks: list = [
        "The score is how well a model predicts one person's outcome from everyone else's "
        "(leave-one-out, in log points). A model can score well and still get the average effect "
        f"wrong, so hold each against the experiment's {amount(experiment['experimental'])} "
        f"(standard error {amount(experiment['experimental_se'])}).",
        Table(
            "models",
            "Best score first. A warning counts the people whose own score is unreliable.",
            table.rename({own: f"{own} (used)"}),
            headings,
        ),
    ]
    if evidence.candidates is not None and len(evidence.candidates):
        gaps: Headings = {
            "effect_gap": "Effect, in std. errors",
            "zeros_gap": "Share of zeros",
            "sd_gap": "Standard deviation",
            "qualifies": "Close enough",
        }
        caption = (
            "How far each Tobit, fitted to all sites at once, is from the data. This report uses "
            f"the {family_of(fit.model)}."
        )
        blocks.append(Table("tobits", caption, evidence.candidates.rename_axis("model"), gaps))
    return Section("Model comparison", blocks)


def fit_checks(fit: Fit, check: Check) -> Section:
    people = fit.idata["constant_data"]["people"].to_pandas()
    size = people.assign(both=people.min(axis=1)).stack()
    small = check.table.index.droplevel("statistic").isin(size.index[size < FEWEST])
    shown = replace(check, table=check.table[~small])
    headings: Headings = {
        "observed": "Observed",
        "fitted": "Fitted",
        ("low", "high"): "95% range",
        "z": "Gap, in std. errors",
        "verdict": "Verdict",
    }
    # Shares and amounts stand in one column here, so each value is rounded by itself.
    overall = check.table.xs(ALL, level="site").rename(columns={"lower": "low", "upper": "high"})
    hidden = f" Arms of under {FEWEST} people are not drawn." * int(small.any())
    return Section(
        "Fit checks",
        [
            "The model's effects are held against the experiment's, and data simulated from it "
            "against the real data. A gap is detectable if it is beyond chance, and fails if it "
            "changes the effect. Large samples nearly always show some misfit, as does a linear "
            "model of an outcome with many zeros.",
            figure(
                "A point is a site, or one arm of it, with its 95% range, and a square is all "
                f"sites. A good fit lies along the line.{hidden}",
                lambda panels: plot_check(shown, panels),
                2.8,
                len(shown.table.index.unique("statistic")),
            ),
            Table("overall_checks", "All sites together.", overall, headings),
        ],
    )


def sampler(fit: Fit) -> Section:
    def trace(ax: "Axes") -> None:
        axes(ax).set_prop_cycle(color=[BLUE, ORANGE, GREEN, PURPLE])
        draws = fit.posterior["average_effect"]
        draws = draws.thin(draw=-(-draws.sizes["draw"] // 500))
        ax.plot(draws["draw"], draws.T, linewidth=0.5, alpha=0.7)
        ax.set(xlabel="Draw", ylabel="Average effect")

    diverged = f" {fit.convergence.divergences:,} draws diverged." * (
        fit.settings.sampler == "nuts"
    )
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
            figure("A colour for each chain. They should overlap, with no drift.", trace, 2.2),
            Table(
                "sampler", "The worst element of each variable.", fit.convergence.table, headings
            ),
        ],
    )


def both_samplers(result: CrossCheck) -> Section:
    table = result.table.loc["site_effect"].rename_axis("site")

    def scatter(ax: "Axes") -> None:
        axes(ax).axline((table["mean_first"].mean(),) * 2, slope=1, color="black", linewidth=0.8)
        ax.plot(table["mean_first"], table["mean_second"], "o", color=BLUE)
        ax.set(xlabel="By NUTS", ylabel="By Gibbs")

    largest = result.table[["z_mean", "z_sd"]].abs().groupby("variable", sort=False).max()
    headings: Headings = {"z_mean": "In its mean", "z_sd": "In its standard deviation"}
    return Section(
        "NUTS against Gibbs",
        [
            "Two samplers that work in different ways were run on the Tobit with the paper's "
            f"Wishart prior, the one model that both can fit. {result}",
            figure("Each site's effect by the two samplers. They are equal on the line.", scatter),
            Table(
                "samplers", "The largest gaps, in Monte Carlo standard errors.", largest, headings
            ),
        ],
    )
