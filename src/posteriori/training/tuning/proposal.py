"""What a search for views hands to stacking."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from posteriori.model.blocks.base import View
from posteriori.tables.batch import Array


@dataclass(frozen=True, eq=False)
class Candidate:
    """Some terms of a view that has no statistics yet. Stacking finds a factor for each term."""

    view: View
    scores: list[Array]  # For each term, (classes, rows) held-out scores at the view's weights.
    cost: float = 1  # Of scoring one row: roughly, in multiplications.
    terms: tuple[int, ...] | None = None  # Which of the view's terms, if not all.

    @property
    def positions_in_view(self) -> Sequence[int]:
        """Which of the view's terms each of the `scores` belongs to."""
        return self.terms or range(len(self.scores))


class Density(NamedTuple):
    """A view for the density model, and the held-out rows' (classes, rows) surprises under it."""

    view: View
    surprises: Array


@dataclass(frozen=True)
class Proposal:
    """Candidates that model the same evidence, so that their weights should sum to about 1."""

    candidates: list[Candidate]
    density: Density | None = None  # It joins the model that typicality and `sample` use.
    # If so, the candidates start from no weight at all, and stay only if they lower the loss.
    optional: bool = False
    standbys: tuple[Candidate, ...] = ()  # These stay without any weight, for later rows to judge.

    @property
    def n_terms(self) -> int:
        return sum(len(candidate.scores) for candidate in self.candidates)

    def restricted_to(self, kept: Container[Candidate]) -> "Proposal":
        """Return it with only those of its candidates that are among the `kept`."""
        return replace(self, candidates=[each for each in self.candidates if each in kept])
