"""From a formula and a table to a matrix of terms. The only module that knows formulaic."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.utils.code import sanitize_variable_names

from riverside.data.checks import (
    as_numbers,
    examples,
    holds_labels,
    require_columns,
    require_complete,
)
from riverside.runtime.memory import require_memory

MAX_TERMS = 1000
ROW_COPIES = 6  # of the matrix of terms that a fit holds at its peak

# formulaic evaluates terms as Python. Allowing only these calls makes a saved formula safe to load,
# and makes every term mean the same thing on new data.
_FUNCTIONS = {"C", "I", "bs", "center", "poly", "scale", "standardize", "exp", "log", "log10"}
_FUNCTIONS |= {"Treatment", "contr.treatment", "contr.sum"}
_FUNCTIONS |= {f"np.{name}" for name in ("abs", "clip", "exp", "log", "log1p", "sqrt", "square")}
_FUNCTIONS |= {"np.maximum", "np.minimum", "np.where"}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load)

# The functions that make several columns, and how many, from the same arguments.
_WIDTHS: dict[str, Callable[..., int]] = {
    "C": lambda x, *_, levels=None, **__: len(pd.unique(x) if levels is None else levels) - 1,
    "poly": lambda x, degree=1, *_, **__: degree,
    "bs": lambda x, df=None, knots=None, degree=3, *_, **__: df or len(knots or ()) + degree,
}


def split_formula(formula: str) -> tuple[str, str]:
    """The outcome's column and the right-hand side of ``"outcome ~ terms"``."""
    left, tilde, right = formula.partition("~")
    factors = _factors(left) if tilde else []
    if len(factors) != 1 or factors[0].eval_method != Factor.EvalMethod.LOOKUP:
        raise ValueError(
            f"The formula {formula!r} must look like 'outcome ~ a + b', with one plain column on "
            "the left, so that effects come out in its units. Put `backticks` around odd names."
        )
    if "1" not in list(_parse(right)):
        raise ValueError(f"The formula {formula!r} must keep its constant: remove '0 +' or '- 1'.")
    return factors[0].expr, right.strip()


def sum_of(columns: Iterable[str]) -> str:
    """A right-hand side that adds up these columns, whatever their names hold."""
    names = list(columns)
    if odd := [name for name in names if not isinstance(name, str) or {"`", "~"} & set(name)]:
        raise ValueError(f"Rename column {odd[0]!r}: a name must be text, without ` or ~.")
    return " + ".join("I(`1`)" if name == "1" else f"`{name}`" for name in names) or "1"


def columns_in(right: str) -> list[str]:
    """The columns that a right-hand side reads."""
    return list(dict.fromkeys(name for f in _factors(right) for name in _columns_of(f)))


@dataclass(frozen=True)
class Terms:
    """A right-hand side with all that it learned from the data, held as plain values."""

    right: str
    names: list[str]
    text_columns: list[str]
    levels: dict[str, list[Any]]  # of each categorical factor
    transforms: dict[str, Any]  # the state of center(), poly() and the like

    @classmethod
    def learn(cls, right: str, table: pd.DataFrame) -> tuple["Terms", np.ndarray]:
        """The terms and their (rows, terms) matrix, constant first."""
        if any(factor.expr == "~" for factor in _factors(right.replace("`1`", "`~`"))):
            raise ValueError("Column '1' would pass for the constant. Write it as I(`1`).")
        columns = columns_in(right)
        require_columns(table, columns)
        text = [name for name in columns if holds_labels(table[name])]
        inputs = _inputs(table, columns, text)
        _refuse_explosion(right, inputs)
        matrix, spec = _evaluate(ModelSpec(_parse(right)), inputs)
        levels = _levels(spec)
        for factor, seen in levels.items():
            if len(seen) == 1:
                raise ValueError(f"{factor!r} is {seen[0]!r} in every row. Leave it out.")
        names = [name.replace(".0]", "]") for name in spec.column_names]  # C(year)[T.1990]
        return cls(right, names, text, levels, spec.transform_state), matrix

    def among(self, chosen: Sequence[str] | None) -> np.ndarray:
        """Which columns of the matrix are the constant or one of the ``chosen``; by default all.
        ``C(race)`` names each of its dummies, and so does ``race``."""
        known = [
            {name, term := re.sub(r"\[.*?\]", "", name), re.sub(r"^C\((\w+).*\)$", r"\1", term)}
            for name in self.names
        ]
        if unknown := [name for name in chosen or () if not any(name in own for own in known)]:
            raise ValueError(
                f"{examples(unknown)} cannot vary by site: the terms are "
                f"{examples(self.names[1:], 20) or 'only the constant'}. The constant and the "
                "treatment always vary."
            )
        return np.array(
            [chosen is None or not i or bool(own & set(chosen)) for i, own in enumerate(known)]
        )

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """The same terms for new rows."""
        columns = columns_in(self.right)
        require_columns(table, columns)
        inputs = _inputs(table, columns, self.text_columns)
        encoders = {
            factor: (Factor.Kind.CATEGORICAL, {"categories": levels})
            for factor, levels in self.levels.items()
        }
        spec = ModelSpec(
            _parse(self.right), transform_state=self.transforms, encoder_state=encoders
        )
        for factor in _factors(self.right):
            if factor.expr in self.levels:  # each alone first, so that an error names its column
                alone = spec.update(formula=Formula([Term([factor])]))
                _evaluate(alone, inputs[_columns_of(factor)].drop_duplicates())
        return _evaluate(spec, inputs)[0]


def _parse(side: str) -> Any:
    try:
        parsed = Formula(side)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"Cannot read {side.strip()!r} as a formula: {reason}") from None
    if not hasattr(parsed, "ordering"):
        raise ValueError(f"{side.strip()!r} must be one sum of terms. Give the site as site=.")
    return parsed


def _factors(side: str) -> list[Factor]:
    factors = dict.fromkeys(factor for term in _parse(side) for factor in term.factors)
    return [factor for factor in factors if factor.eval_method != Factor.EvalMethod.LITERAL]


def _columns_of(factor: Factor) -> list[str]:
    """The columns that one factor reads. Refuses all but arithmetic and the known functions."""
    if factor.eval_method == Factor.EvalMethod.LOOKUP:
        return [factor.expr]
    aliases: dict[str, str] = {}
    source = sanitize_variable_names(factor.expr, {}, aliases)
    pending: list[ast.AST] = [ast.parse(source, mode="eval").body]
    columns = []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            columns.append(aliases.get(node.id, node.id))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS:
            pending += [*node.args, *node.keywords]
        elif isinstance(node, ast.Attribute) and ast.unparse(node) in _FUNCTIONS:
            continue  # a contrast given without brackets, as in C(g, contr.sum)
        elif isinstance(node, _ARITHMETIC + _LITERALS):
            pending += ast.iter_child_nodes(node)
        else:
            raise ValueError(
                f"The term {factor.expr!r} may use only columns, arithmetic and "
                f"{', '.join(sorted(_FUNCTIONS))}. Compute anything else as a column first."
            )
    return list(dict.fromkeys(columns))


def _inputs(table: pd.DataFrame, columns: list[str], text: list[str]) -> pd.DataFrame:
    """A copy of the columns in the only types that formulaic handles without surprises."""
    inputs = table[columns].reset_index(drop=True)
    require_complete(inputs)
    for name, column in inputs.items():
        if name in text:
            used = column.astype("category").cat.remove_unused_categories()
            inputs[name] = pd.Categorical(column.astype(str), used.cat.categories.map(str).unique())
        else:
            inputs[name] = as_numbers(column)  # floats, since powers of integers can overflow
    return inputs


def _refuse_explosion(right: str, inputs: pd.DataFrame) -> None:
    """Count levels before building, since an id among the covariates would fill the memory."""

    @cache
    def width(factor: Factor) -> int:
        if factor.eval_method == Factor.EvalMethod.LOOKUP:
            column = inputs[factor.expr]
            return max(column.nunique() - 1, 1) if column.dtype == "category" else 1
        name = factor.expr.partition("(")[0]
        if name not in _WIDTHS:
            return 1

        def counted(x: Any, *others: Any, **options: Any) -> np.ndarray:
            return np.full(len(x), float(max(_WIDTHS[name](x, *others, **options), 1)))

        alone = ModelSpec(Formula([Term([factor])]))
        return int(_evaluate(alone, inputs[_columns_of(factor)], {name: counted})[0][0, 0])

    widths = {
        str(term): math.prod(width(factor) for factor in term.factors)
        for term in _parse(right)
        if term != "1"
    }
    if sum(widths.values()) >= MAX_TERMS:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"The covariates make {sum(widths.values()) + 1:,} terms, and the limit is "
            f"{MAX_TERMS:,}. {widest!r} alone makes {widths[widest]:,}: is it an id, or numbers "
            "stored as text?"
        )
    terms = sum(widths.values()) + 1
    require_memory(
        ROW_COPIES * 8 * len(inputs) * (terms + 2),
        f"{len(inputs):,} rows of {terms} terms",
        "Use fewer terms, or a sample of the people.",
    )


def _evaluate(
    spec: ModelSpec, inputs: pd.DataFrame, functions: dict[str, Callable] | None = None
) -> tuple[np.ndarray, ModelSpec]:
    try:
        # A log of zero is reported below. An unseen level would be coded as the reference level.
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="error", category=DataMismatchWarning),
        ):
            frame = spec.update(na_action="ignore").get_model_matrix(
                inputs, context=functions or {}
            )
    except DataMismatchWarning as warning:
        unseen = str(warning).partition("{")[2].rpartition("}")[0]
        raise ValueError(
            f"Column {examples(inputs.columns)} has the categories {unseen:.200}, which the model "
            "does not know."
        ) from None
    except FormulaicError as error:
        raise ValueError(f"Cannot build the formula's terms: {error}") from None
    require_complete(frame)
    return np.array(frame, dtype=float, order="C"), frame.model_spec


def _levels(spec: ModelSpec) -> dict[str, list[Any]]:
    return {
        factor: pd.Index(state["categories"]).tolist()
        for factor, (kind, state) in spec.encoder_state.items()
        if kind == Factor.Kind.CATEGORICAL
    }
