"""What a self-tuned model answers for rows with cells far beyond its data.

A cell that has faded by the share f is withheld from the model for that share of the answer, and
counts at its held value for the rest. So the other columns keep their say, and a row that is far
in every column goes to the priors. The answer never moves so far that the decision changes.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from posteriori.densities.extent import FADE_START, MARGIN, Extent, HeldNumbers
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind

# The share of its lead that the winner always keeps, so that rounding cannot make a tie of it.
KEPT_LEAD = 1e-9


@dataclass(frozen=True, kw_only=True)
class FadingModel(Model):
    """A model that knows the extent of its numeric columns."""

    extent: Extent

    @abstractmethod
    def held_scorer(self, batch: Batch, held: Batch, relative: bool) -> Scorer:
        """Return the scorer before any fading. `held` is the batch as `prepared` gives it."""

    @abstractmethod
    def held_contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Return the contributions to those scores."""

    def prepared(self, batch: Batch, training: bool = False) -> Batch:
        if not batch.numeric.shape[1]:
            return batch
        margin = np.inf if training else MARGIN
        return replace(batch, numeric=HeldNumbers(batch.numeric, self.extent, margin))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        held = self.prepared(batch)
        held_scores = self.held_scorer(batch, held, relative)
        if not isinstance(numbers := held.numeric, HeldNumbers):
            return held_scores

        def score(span: slice) -> Array:
            scores = held_scores(span)
            (far,) = (numbers.read(span).excess > FADE_START).nonzero()
            if len(far):
                scores[:, far] = self._faded(batch.take(span).take(far), scores[:, far])
            return scores

        return score

    def _faded(self, batch: Batch, held_scores: Array) -> Array:
        """Return the (classes, rows) scores of rows that have fading cells."""
        evidence = self._log_evidence(held_scores)
        held = held_scores - evidence
        faded = self._mean_over_fades(batch, held)

        # A class's gap from the winner may change by as much as it is, and no more. So the winner
        # stays, and the answer does not jump where two classes change places.
        priors = self.log_priors[:, None]
        before, after = np.exp(held + priors), np.exp(faded + priors)
        winner = before.argmax(axis=0)[None]
        gaps = np.take_along_axis(before, winner, 0) - before
        changes = np.abs(np.take_along_axis(after, winner, 0) - after - gaps)
        shares = np.divide(gaps, changes, out=np.ones_like(gaps), where=changes > gaps)
        share = shares.min(axis=0) * (1 - KEPT_LEAD)
        with np.errstate(divide="ignore"):
            return evidence + np.logaddexp(held + np.log1p(-share), faded + np.log(share))

    def _mean_over_fades(self, batch: Batch, held: Array) -> Array:
        """Return the log of the mean, over t from 0 to 1, of each class's likelihood over the
        evidence when the cells that have faded by t or more are withheld."""
        numbers = as_rows(batch.numeric[:])
        fades = self.extent.fades(numbers)
        level = fades.max(axis=1)
        with np.errstate(divide="ignore"):
            total = held + np.log1p(-level)
        while len(rows := np.flatnonzero(level)):
            withheld = fades[rows] >= level[rows, None]
            next_level = fades[rows].max(axis=1, where=~withheld, initial=0)
            rest = _withholding(batch.take(rows), withheld)
            scores = self.held_scorer(rest, self.prepared(rest), True)(slice(0, len(rows)))
            scores += np.log(level[rows] - next_level) - self._log_evidence(scores)
            total[:, rows] = np.logaddexp(total[:, rows], scores)
            level[rows] = next_level
        return total

    def _log_evidence(self, scores: Array) -> Array:
        return np.logaddexp.reduce(scores + self.log_priors[:, None], axis=0)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Fading cells share what is left of the log ratio after the others' contributions."""
        found = self.held_contributions(batch, first, second)
        is_fading = self.extent.fades(as_rows(batch.numeric[:])) > 0
        if not len(far := np.flatnonzero(is_fading.any(axis=1))):
            return found
        rows, first, second = batch.take(far), first[far], second[far]
        others = self.held_contributions(_withholding(rows, is_fading[far]), first, second)
        scores = self.scorer(rows, relative=True)(slice(0, len(far)))
        each = np.arange(len(far))
        rest = scores[first, each] - scores[second, each] - others.sum(axis=1)
        numeric = list(self.schema.positions(Kind.NUMERIC))
        sizes = (np.abs(found[far][:, numeric]) + 1e-200) * is_fading[far]
        others[:, numeric] += rest[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
        found[far] = others
        return found

    def discounted(self, batch: Batch) -> Array:
        return self.extent.excess(as_rows(batch.numeric[:])) > MARGIN


def _withholding(batch: Batch, withheld: Array) -> Batch:
    """Return the rows without these numeric cells, whose absence is no evidence."""
    numbers = np.where(withheld, np.nan, as_rows(batch.numeric[:]))
    return replace(batch, numeric=numbers, withheld=withheld)
