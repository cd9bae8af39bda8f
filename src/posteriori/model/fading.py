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
_LEAST_SIZE = 1e-200  # Added to each contribution's size, so that zeros share evenly.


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
        numbers = held.numeric
        if not isinstance(numbers, HeldNumbers):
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
        log_evidence = self._log_evidence(held_scores)
        held = held_scores - log_evidence
        faded = self._mean_over_fades(batch, held)
        share = self._allowed_share(held, faded)
        with np.errstate(divide="ignore"):
            return log_evidence + np.logaddexp(held + np.log1p(-share), faded + np.log(share))

    def _allowed_share(self, held: Array, faded: Array) -> Array:
        """Return how far each row's answer may move from `held` toward `faded`, from 0 to 1.

        The winner's lead over each class may change by as much as it is, and no more. So the
        winner stays, and the answer does not jump where two classes change places.
        """
        before = np.exp(held + self.log_priors[:, None])
        after = np.exp(faded + self.log_priors[:, None])
        winners = before.argmax(axis=0)
        rows = np.arange(len(winners))
        leads = before[winners, rows] - before
        faded_leads = after[winners, rows] - after
        changes = np.abs(faded_leads - leads)
        shares = np.divide(leads, changes, out=np.ones_like(leads), where=changes > leads)
        return shares.min(axis=0) * (1 - KEPT_LEAD)

    def _mean_over_fades(self, batch: Batch, held: Array) -> Array:
        """Return the log of the mean of P(x | class) / P(x), over a threshold t from 0 to 1.

        At each t, the cells that have faded by t or more are withheld. That set changes only where
        t passes a cell's fade, so the mean is a sum with one term for each distinct fade in a row.
        `held` is the log ratio with no cell withheld, which holds above the row's largest fade.
        """
        fades = self.extent.fades(as_rows(batch.numeric[:]))
        thresholds = fades.max(axis=1)
        with np.errstate(divide="ignore"):
            total = held + np.log1p(-thresholds)
        while thresholds.any():
            rows = np.flatnonzero(thresholds)
            withheld = fades[rows] >= thresholds[rows, None]
            next_thresholds = fades[rows].max(axis=1, where=~withheld, initial=0)
            rest = _withholding(batch.take(rows), withheld)
            score = self.held_scorer(rest, self.prepared(rest), relative=True)
            scores = score(slice(0, len(rows)))
            scores += np.log(thresholds[rows] - next_thresholds) - self._log_evidence(scores)
            total[:, rows] = np.logaddexp(total[:, rows], scores)
            thresholds[rows] = next_thresholds
        return total

    def _log_evidence(self, scores: Array) -> Array:
        """Return each row's log P(x), from (classes, rows) log-likelihoods."""
        return np.logaddexp.reduce(scores + self.log_priors[:, None], axis=0)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Return the contributions. Fading cells share what the others leave of the log ratio."""
        found = self.held_contributions(batch, first, second)
        is_fading = self.extent.fades(as_rows(batch.numeric[:])) > 0
        far = np.flatnonzero(is_fading.any(axis=1))
        if not len(far):
            return found

        far_rows = batch.take(far)
        first = first[far]
        second = second[far]
        is_fading = is_fading[far]
        parts = self.held_contributions(_withholding(far_rows, is_fading), first, second)
        scores = self.scorer(far_rows, relative=True)(slice(0, len(far)))
        rows = np.arange(len(far))
        rest = scores[first, rows] - scores[second, rows] - parts.sum(axis=1)
        numeric = list(self.schema.positions(Kind.NUMERIC))
        parts[:, numeric] += shared_out(rest, found[far][:, numeric], among=is_fading)
        found[far] = parts
        return found

    def discounted(self, batch: Batch) -> Array:
        return self.extent.excess(as_rows(batch.numeric[:])) > MARGIN


def shared_out(amounts: Array, contributions: Array, among: Array | bool = True) -> Array:
    """Return each row's amount, split `among` some columns as their contributions' sizes are."""
    sizes = np.where(among, np.abs(contributions) + _LEAST_SIZE, 0.0)
    return amounts[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))


def _withholding(batch: Batch, withheld: Array) -> Batch:
    """Return the rows without these numeric cells, whose absence is no evidence."""
    numbers = np.where(withheld, np.nan, as_rows(batch.numeric[:]))
    return replace(batch, numeric=numbers, withheld=withheld)
