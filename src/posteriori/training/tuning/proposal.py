"""What a search for views hands to the stacker."""

from dataclasses import dataclass
from typing import NamedTuple

from posteriori.model.blocks.base import View
from posteriori.tables.batch import Array


@dataclass(frozen=True, eq=False)
class Candidate:
    """A view without statistics. Stacking multiplies the weights of its `terms`."""

    view: View
    scores: list[Array]  # Held out and at its weights: (classes, rows) for each of the terms.
    cost: float = 1  # Of scoring one row: roughly, in multiplications.
    terms: tuple[int, ...] | None = None  # All of them, unless given.


class Density(NamedTuple):
    """A view for the density model, and the held-out rows' (classes, rows) surprises under it."""

    view: View
    surprises: Array


@dataclass(frozen=True)
class Proposal:
    """Candidates that are rivals: the sum of their weights is drawn toward plain Bayes' rule.

    Those that are `optional` start from no weight at all, and stay only if they lower the loss.
    `density` joins the density model. `standbys` stay without any weight, for later rows to judge.
    """

    candidates: list[Candidate]
    density: Density | None = None
    optional: bool = False
    standbys: tuple[Candidate, ...] = ()
