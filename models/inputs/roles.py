"""Which column plays which part, and how columns became terms."""

from dataclasses import dataclass, field
from functools import cached_property

from riverside.models.inputs.formula import Terms, columns_in, split_formula


@dataclass(frozen=True)
class Roles:
    """Which column plays which part."""

    formula: str
    treatment: str
    site: str | None
    site_covariates: tuple[str, ...] = ()
    person: str | None = None
    cluster: str | None = None
    blocks: str | None = None
    weights: str | None = None
    # Censoring points that single precision, as in Stata's files, cannot hold exactly.
    inexact: tuple[float, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        parts = {"outcome": self.outcome, "treatment": self.treatment, "site": self.site}
        parts = {part: name for part, name in (parts | {"person": self.person}).items() if name}
        covariates = [*columns_in(self.right), *self.site_covariates]
        for part, column in parts.items():
            if list(parts.values()).count(column) > 1:
                raise ValueError(f"Column {column!r} is the {part}, and cannot play a second part.")
            if column in covariates:
                raise ValueError(
                    f"Column {column!r} is the {part}, so it cannot also be a covariate. The model "
                    "itself interacts each term with the treatment and lets it vary by site."
                )
        # The site may also be the cluster or the block, and the person the cluster.
        for part, column in self.design.items():
            if column in (self.outcome, self.treatment):
                raise ValueError(f"Column {column!r} cannot also give the {part}.")

    @property
    def design(self) -> dict[str, str]:
        """Those of the cluster, the blocks and the weights that are named."""
        parts = {"cluster": self.cluster, "blocks": self.blocks, "weights": self.weights}
        return {part: column for part, column in parts.items() if column is not None}

    @property
    def unit(self) -> str | None:
        """The column of what was randomized, if that is not the row."""
        return self.cluster or self.person

    @cached_property
    def outcome(self) -> str:
        return split_formula(self.formula)[0]

    @cached_property
    def right(self) -> str:
        return split_formula(self.formula)[1]

    @cached_property
    def descriptive(self) -> list[str]:
        """The columns that describe a site's people, which is all that a prediction needs."""
        names = [self.site, self.person, *columns_in(self.right), *self.site_covariates]
        return [name for name in dict.fromkeys(names) if name is not None]

    @cached_property
    def columns(self) -> list[str]:
        """Every column that the model reads."""
        names = [self.outcome, self.treatment, *self.descriptive, *self.design.values()]
        return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Encoding:
    """How columns became terms, kept so that new sites are coded in the same way."""

    terms: Terms
    site_terms: Terms
