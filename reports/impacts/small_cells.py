"""Which of a study's impacts rest on too few people, or would give such a one by subtraction.

A *line* is some cells and their total: the groups of a column, the arms, the periods, or the sites.
Nothing that is withheld may be the only unknown in a line, and nor may only small cells be.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace

from riverside.data.checks import examples
from riverside.data.small_cells import too_few
from riverside.reports.impacts.cells import Cell, Found, Uptake
from riverside.reports.impacts.questions import WHOLE
from riverside.reports.impacts.results import Impacts, labelled, sides_of
from riverside.reports.page.disclosure import Rule, rows_named

type Lines = list[tuple[Cell, list[Cell]]]


def screened(
    impacts: Impacts, min_cell: int, small_sites: Collection[Hashable] = ()
) -> tuple[Impacts, list[Rule]]:
    """The impacts without what is withheld, so that no test or sum rests on it either; and the
    rules that mark its places. ``small_sites`` are those whose own estimates are withheld."""
    cells, timeline = impacts.cells, impacts.timeline
    columns = {group: column for group, (column, _) in impacts.groups.items()}
    lines = _lines(cells, columns, timeline.summed)
    effects, means = _withheld(cells, lines, min_cell, also=())
    pairs = [pair for pair in impacts.pairs if not effects.isdisjoint(sides_of(pair))]

    taking = {cell: found.taking for cell, found in impacts.uptake.items()}
    also = [c for c in taking if c.group in small_sites or c._replace(group=WHOLE) in effects]
    compliers, shares = _withheld(taking, _lines(taking, {}, ()), min_cell, also)

    def rows(chosen: set[Cell], among: Iterable[Cell]) -> list[Cell]:
        return [cell for cell in among if cell in chosen]

    def of_sites(chosen: set[Cell], reason: str, only: list[str] | None = None) -> Rule:
        index = labelled((cell[:3] for cell in rows(chosen, taking)), ["outcome", "arm", "site"])
        return Rule(index, f"{reason} {_describe(rows(chosen, taking), 'site')}.", only=only)

    hidden, bare = rows(effects, cells), rows(means - effects, cells)
    rules = [
        Rule(labelled(hidden, Cell._fields), f"The effects {_describe(hidden)}."),
        Rule(
            labelled(bare, Cell._fields),
            f"The control means {_describe(bare)}.",
            only=["control_mean", "effect_size"],
        ),
        Rule(labelled(pairs, ["outcome", "arm", "against"])),
        Rule(rows_named("by", [])),  # a difference is among the groups that are shown
        of_sites(compliers, "Take-up and the effect on compliers"),
        of_sites(shares - compliers, "The arms' take-up", ["take_up_treated", "take_up_control"]),
    ]
    shown = replace(
        impacts,
        cells=cells | {cell: _without(cells[cell]) for cell in effects},
        pairs=impacts.pairs | dict.fromkeys(pairs),
        uptake=impacts.uptake | {cell: Uptake({}, _without(taking[cell])) for cell in compliers},
    )
    return shown, rules


def _without(found: Found) -> Found:
    return Found(None, found.behind, found.people)


def _lines(
    cells: Iterable[Cell], columns: Mapping[Hashable, str], summed: Collection[Hashable]
) -> Lines:
    lines = defaultdict(list)
    for cell in cells:
        if cell.group != WHOLE:
            lines[cell._replace(group=WHOLE), "group", columns.get(cell.group)].append(cell)
        if cell.arm != WHOLE:
            lines[cell._replace(arm=WHOLE), "arm", None].append(cell)
        if cell.period in summed:
            lines[cell._replace(period=WHOLE), "period", None].append(cell)
    return [(key[0], parts) for key, parts in lines.items()]


def _withheld(
    cells: Mapping[Cell, Found], lines: Lines, min_cell: int, also: Collection[Cell]
) -> tuple[set[Cell], set[Cell]]:
    """The cells whose effects are withheld, and those whose arms' means are."""
    few = {cell: too_few(found.behind, min_cell) for cell, found in cells.items()}
    small = {
        cell
        for cell, found in cells.items()
        # Other arms show the control mean, which with this arm's effect gives its own mean.
        if too_few(found.counts, min_cell).any() or (cell.arm != WHOLE and few[cell][1].any())
    }
    effects = _with_company(small | set(also), small, cells, lines)
    small |= {cell for cell in cells if few[cell].any()}
    return effects, _with_company(small | effects, small, cells, lines)


def _with_company(
    hidden: set[Cell], small: set[Cell], cells: Mapping[Cell, Found], lines: Lines
) -> set[Cell]:
    """Add each line's smallest other cell until no line gives one away."""
    size = -1
    while len(hidden) > size:
        size = len(hidden)
        for total, parts in lines:
            unknown = hidden.intersection([total, *parts])
            cover = [cell for cell in unknown - small if cells[cell].informative]
            if unknown and not (len(unknown) > 1 and cover):
                shown = [cell for cell in parts if cell not in hidden and cells[cell].informative]
                hidden = hidden | set(sorted(shown, key=lambda cell: cells[cell].people)[:1])
    return hidden


def _describe(cells: list[Cell], group: str = "group") -> str:
    """Which cells, by the labels that they have."""
    parts = []
    for level, noun in enumerate(("outcome", "arm", group, "period")):
        if labels := list(dict.fromkeys(cell[level] for cell in cells if cell[level] != WHOLE)):
            parts.append(f"{noun}{'s' * (len(labels) > 1)} {examples(labels, 8)}")
    return f"in some rows of the {'; '.join(parts)}"
