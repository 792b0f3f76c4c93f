"""The assumption behind every match, and its tests on the time before the program."""

from collections.abc import Hashable

import pandas as pd

from riverside.reports.matching.areas import WITHIN
from riverside.reports.matching.evidence import Evidence, ungrouped
from riverside.reports.page.blocks import Headings, Section, Table, Verdict
from riverside.reports.papers.study_tables import read_tests

CSV = ["tests"]
ASSUMPTION = (
    "This was not an experiment. The estimate holds only if participants and the people matched "
    "to them would have fared alike without the program."
)


def section(evidence: Evidence) -> Section:
    if (table := evidence.tests) is None:
        text = f"Nothing tests whether the groups would have fared alike. {evidence.untested}"
        return Section(finding=[ASSUMPTION], verdicts=[Verdict("caution", text)])
    design = evidence.design
    if evidence.areas is None:
        verdicts = evidence.lead_verdicts(
            lambda group: _placebos(table, group, evidence.lead, design)
        )
    else:
        table = pd.concat([evidence.areas.tests, table])
        verdicts = _placebos(table, "all", WITHIN, design)
    headings: Headings = {
        "effect": "Difference",
        ("lower", "upper"): "95% interval",
        "p_value": "p-value",
    }
    return Section(
        "Specification tests",
        [
            "The program cannot have changed what came before it, so each method should find no "
            "difference there. A difference in level rules out a cross-section estimate, and one "
            "in growth rules out difference-in-differences. A test that passes is no proof.",
            Table("tests", "Differences before the program.", ungrouped(table), headings),
        ],
        finding=[ASSUMPTION],
        verdicts=verdicts,
    )


def _placebos(tests: pd.DataFrame, group: Hashable, name: str, design: str) -> list[Verdict]:
    """A design that the tests reject at 5% is a caution, and at 1% a failure."""
    usual, strict = (read_tests(tests, a).loc[group, name] for a in (0.05, 0.01))
    reading = f"Specification tests: {usual['reading'][0].lower()}{usual['reading'][1:]}"
    if usual["supports"] in ("both", design):
        return [Verdict("passed", reading)]
    if usual["supports"].endswith("untested"):
        return [Verdict("caution", f"{reading} The estimate assumes that this gap would persist.")]
    rejected = strict["supports"] not in ("both", design)
    text = f"{reading} That speaks against the {design} estimate."
    return [Verdict("failed" if rejected else "caution", text)]
