"""The average effect, and each site's."""

from riverside.reports.page.effect_sections import counted, effect_sentence
from riverside.reports.page.report import INTERVAL, Headings, Section, Table
from riverside.reports.trial.evidence import Evidence, name_of

CSV = ["estimates", "average"]


def section(evidence: Evidence) -> Section:
    fit, sites, roles = evidence.fit, evidence.sites, evidence.fit.model.roles
    people, places = f"{fit.people.sum():,} people", counted(len(fit.sites), "site")
    whom = f"for {people} at {places}"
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
            sites.forest(),
            Table(
                "effects", "Mean outcomes with and without the program.", sites.overview, headings
            ),
        ],
        finding=[
            effect_sentence(roles.treatment, roles.outcome, whom, sites.average, sites.amount)
        ],
        settings={
            "Data": f"{len(fit.rows().table):,} rows, {people}, {places}",
            "Model": repr(fit.model),
        },
        details={"estimates": sites.effects, "average": sites.overview.tail(1)},
    )
