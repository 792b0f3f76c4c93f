"""The model against its rivals."""

import pandas as pd

from riverside.models import compare
from riverside.models.checks.checking import failed
from riverside.models.checks.folds import MAX_R_HAT
from riverside.reports.page.blocks import Block, Headings, Section, Table
from riverside.reports.page.export import amount_format
from riverside.reports.trial.evidence import Evidence, name_of

CSV = ["models"]


def section(evidence: Evidence) -> Section | None:
    if len(evidence.fits) == 1:
        return None
    fits, own = evidence.fits, name_of(evidence.fit.model)
    averages = pd.DataFrame({name: fit.average_effect() for name, fit in fits.items()}).T
    scores = None
    with evidence.trying("The model comparison"):
        scores = compare(fits)
    if scores is None:
        return None
    table = scores.join(averages[["effect", "lower", "upper"]])
    for name, fit in fits.items():
        if name != own:  # a rival's brief run is held to a fold's standard
            mixed = fit.convergence.table["r_hat"].max(skipna=False) < MAX_R_HAT
            table.loc[name, "reliable"] = mixed and not failed(fit.effect_checks).any()
    table = table.infer_objects().rename_axis("model")
    unit = "person's outcome" if evidence.fit.model.cluster is None else "cluster's outcomes"
    experiment, amount = evidence.sites.average, amount_format(table)
    headings: Headings = {
        "elpd_diff": "Score, less the best",
        "dse": "Its std. error",
        "diag_elpd": "Score warning",
        "effect": "Average effect",
        ("lower", "upper"): "95% interval",
        "reliable": "Passes its checks",
    }
    blocks: list[Block] = [
        f"The score is how well a model predicts one {unit} from all the rest (leave-one-out, in "
        "log points). A model can score well and still get the average effect wrong, so hold each "
        f"against the experiment's {amount(experiment['experimental'])} (standard error "
        f"{amount(experiment['experimental_se'])}). The linear model, and any that was chosen "
        "by rule, are made to agree with it.",
        Table(
            "models",
            "Best score first. A warning counts the people whose own score is unreliable.",
            table.rename({own: f"{own} (used)"}),
            headings,
        ),
    ]
    if len(candidates := evidence.choice.candidates):
        gaps: Headings = {
            "effect_gap": "Effect, in std. errors",
            "zeros_gap": "Share of zeros",
            "sd_gap": "Standard deviation",
            "qualifies": "Close enough",
        }
        caption = (
            "How far each model, fitted to all sites at once, is from the data. This report uses "
            f"the {evidence.fit.model.name}."
        )
        blocks.append(Table("tobits", caption, candidates.rename_axis("model"), gaps))
    return Section("Model comparison", blocks)
