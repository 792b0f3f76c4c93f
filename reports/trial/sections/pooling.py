"""Each site's effect under no, partial and complete pooling."""

from dataclasses import replace

import pandas as pd

from riverside.reports.page.blocks import Section
from riverside.reports.page.figures import Figure
from riverside.reports.plots.effects import draw_shrinkage
from riverside.reports.trial.evidence import POOLING, Evidence, name_of


def section(evidence: Evidence) -> Section | None:
    if len(evidence.fits) == 1 or evidence.fit.assigned_sites:
        return None
    fit, differ = evidence.fit, evidence.sites.differ
    names = {key: name_of(replace(fit.model, pooling=key)) for key in POOLING}
    fits = {key: evidence.fits[name] for key, name in names.items() if name in evidence.fits}
    table = pd.DataFrame()
    for key, each in fits.items():
        effects = evidence.sites.effects if each is fit else each.site_effects()
        table[key.title()] = effects["effect"]
    return Section(
        "Pooling",
        [
            "With no pooling each site stands alone, and chance passes for differences between "
            "sites. With complete pooling they share one model, and differ only through who their "
            "people are. Partial pooling lies between, and moves the least certain sites most.",
            Figure(
                "Each line is a site's effect, as pooling grows.",
                table,
                lambda shown, ax: draw_shrinkage(shown, ax, differ).set_xlabel("Pooling"),
            ),
        ],
    )
