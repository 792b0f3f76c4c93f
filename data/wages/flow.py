"""Who is removed from a sample, and why."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

type Rule = str | Callable[[pd.DataFrame], pd.Series]

GROUPS = {1: "participants", 0: "comparison"}
LISTS = {1: "participant", 0: "comparison"}


class Flow:
    """Removes rows step by step, and counts each under the first step that removes it."""

    def __init__(self, treated: pd.Series) -> None:
        self._treated = treated.to_numpy()
        self._steps: list[str] = []
        self._removed_at = np.full(len(treated), -1)

    @property
    def kept(self) -> np.ndarray:
        """Whether each row is still in the sample."""
        return self._removed_at < 0

    @property
    def steps_passed(self) -> np.ndarray:
        """How far each row has come."""
        return np.where(self.kept, len(self._steps), self._removed_at)

    def remove(self, rows: pd.Index, step: str) -> None:
        """Remove the rows at these positions."""
        self._removed_at[rows[self.kept[rows]]] = len(self._steps)
        self._steps.append(step)

    def move(self, rows: pd.Index, step: str) -> None:
        """Count some rows under an earlier step, whether or not a later one has removed them."""
        self._removed_at[rows] = self._steps.index(step)

    def count(self, rows: pd.Index) -> str:
        """How many of these rows are in each group, in words."""
        treated = int(self._treated[rows].sum())
        return (
            f"{treated:,} of the participants and {len(rows) - treated:,} of the comparison group"
        )

    def require_both_groups(self, hint: str = "") -> None:
        """Refuse a sample that has lost all of either group."""
        if len(np.unique(self._treated[self.kept])) < 2:
            raise ValueError(
                f"Nobody is left in one of the groups. {hint}\n{self.table().to_string()}"
            )

    def reasons(self) -> pd.Series:
        """The step that removed each removed row."""
        gone = np.flatnonzero(~self.kept)
        return pd.Series(np.array(self._steps)[self._removed_at[gone]], gone, dtype="str")

    def table(self) -> pd.DataFrame:
        """For each step and group, the rows removed and the rows left."""
        counts = {}
        for treated, group in GROUPS.items():
            steps = self._removed_at[self._treated == treated]
            removed = np.bincount(steps[steps >= 0] + 1, minlength=len(self._steps) + 1)
            counts[f"{group}_removed"] = removed
            counts[group] = len(steps) - removed.cumsum()
        return pd.DataFrame(counts, index=pd.Index(["Listed", *self._steps], name="step"))


def meets(rule: Rule, name: str, people: pd.DataFrame) -> np.ndarray:
    """Who meets an eligibility rule, given as a pandas expression or a function of the table."""
    if isinstance(rule, str):
        _require_comparable_types(rule, name, people)
    try:
        met = people.eval(rule) if isinstance(rule, str) else rule(people.copy())
    except (NameError, KeyError, SyntaxError, TypeError, AttributeError) as error:
        raise _unusable(name, error, people.columns) from error
    except ValueError as error:  # its own text may quote somebody's value
        raise ValueError(f"The rule {name!r} cannot be applied to its columns' values.") from error
    if np.shape(met) != (len(people),) or not pd.api.types.is_bool_dtype(pd.Series(met)):
        raise ValueError(f"The rule {name!r} must give True or False for each person.")
    return pd.Series(met, people.index).fillna(False).to_numpy(dtype=bool)


def require_valid_rules(rules: Mapping[str, Rule], columns: Sequence[str]) -> None:
    """Refuse a mistyped rule from the names of the columns alone."""
    for name, rule in rules.items():
        try:
            with suppress(TypeError, ValueError, AttributeError, KeyError):  # these need the data
                if isinstance(rule, str):
                    pd.DataFrame(columns=columns).eval(rule)
        except (NameError, SyntaxError) as error:
            raise _unusable(name, error, columns) from error


def _unusable(name: str, error: Exception, columns: Iterable[object]) -> ValueError:
    return ValueError(
        f"The rule {name!r} cannot be applied: {error}. "
        f"The columns are {', '.join(map(str, columns))}."
    )


def _require_comparable_types(rule: str, name: str, people: pd.DataFrame) -> None:
    """Refuse ``veteran != 'No'`` on a column of 1 and 0, which everyone would meet."""
    comparisons = []
    with suppress(SyntaxError):  # pandas has syntax of its own, and reports the errors in it
        comparisons = [node for node in ast.walk(ast.parse(rule)) if isinstance(node, ast.Compare)]
    for node in comparisons:
        if not (isinstance(node.left, ast.Name) and node.left.id in people):
            continue
        column = people[node.left.id]
        other = node.comparators[0]
        for given in getattr(other, "elts", [other]):
            if not isinstance(given, ast.Constant) or column.dtype.kind == "M":
                continue
            held = column.dropna().head(100).tolist()
            if held and isinstance(given.value, str) != isinstance(held[0], str):
                raise ValueError(
                    f"The rule {name!r} compares {column.name!r} with {given.value!r}, but the "
                    f"column holds {'text' if isinstance(held[0], str) else 'numbers'}."
                )
