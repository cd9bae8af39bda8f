"""Why a row got its class: Bayes' rule as a table, and each column's part in it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.analysis.contributions import contributions
from posteriori.analysis.wording import from_log, number, plain, signed, table
from posteriori.kernels.compiler import as_rows
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.model.wording import counted
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact
from posteriori.tables.schema import Kind

_MOST_ROWS, _MOST_CLASSES, _MOST_COLUMNS, _MOST_WORDS = 5, 30, 12, 5
_BAR = 12


def explain(model: Model, batch: Batch) -> "Explanation":
    log_likelihood = prediction.log_likelihoods(model, batch)
    # A copy, because contributions are worked out later, and only if they are wanted.
    rows, numbers = compact(batch), batch.start + 1 + np.arange(len(batch))
    return Explanation(model, rows, numbers, log_likelihood, prediction.log_posteriors(model, rows))


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Bayes' rule for some rows. It prints as a table, and `explanation[i]` is that of one row.

    `baseline + contributions.sum(axis=1)` is `log_odds`: those of `winner` against `runner_up`.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    columns : tuple of str
    prior : ndarray of shape (n_classes,)
    log_likelihood, log_posterior, posterior : ndarray of shape (n_samples, n_classes)
    winner, runner_up : ndarray of shape (n_samples,)
        The two most probable classes.
    decision : ndarray of shape (n_samples,)
        What `predict` gives, which is `winner` unless there are costs.
    log_odds, baseline : ndarray of shape (n_samples,)
        The log posterior odds, and the log prior odds.
    contributions : ndarray or sparse array of shape (n_samples, n_features)
        Each column's part of their difference, in nats. Positive favours the winner.
    discounted : ndarray of shape (n_samples, n_features)
        Whether each cell lay so far beyond the training rows that it was not taken at its word.

    Examples
    --------
    >>> from posteriori import GaussianNB
    >>> model = GaussianNB().fit([[1, 5], [3, 7], [6, 5], [8, 7]], list("aabb"))
    >>> why = model.explain([[4, 6]])
    >>> why.winner, why.baseline, why.contributions
    (array(['a'], dtype=object), array([0.]), array([[2.5, 0. ]]))
    """

    _model: Model
    _batch: Batch
    _numbers: Array  # Of the rows, counting from 1.
    log_likelihood: Array  # (rows, classes)
    log_posterior: Array  # (rows, classes)

    @property
    def classes(self) -> Array:
        return self._model.classes

    @property
    def columns(self) -> tuple[str, ...]:
        return self._model.schema.names

    @property
    def prior(self) -> Array:
        """(classes,), as Bayes' rule used them: equal for `ComplementNB` unless given."""
        priors = np.exp(self._model.log_priors)
        return priors / priors.sum()

    @property
    def posterior(self) -> Array:
        """(rows, classes)."""
        return np.exp(self.log_posterior)

    @property
    def decision(self) -> Array:
        """(rows,): what `predict` gives, which is `winner` unless there are costs."""
        return self.classes[prediction.decisions(self._model, self._batch)]

    @property
    def winner(self) -> Array:
        """(rows,): the most probable class."""
        return self.classes[self._rivals[0]]

    @property
    def runner_up(self) -> Array:
        """(rows,): the next one, or the winner itself if no other has a prior above 0."""
        return self.classes[self._rivals[1]]

    @property
    def log_odds(self) -> Array:
        """(rows,)."""
        (first, second), each = self._rivals, np.arange(len(self))
        return self.log_posterior[each, first] - self.log_posterior[each, second]

    @property
    def baseline(self) -> Array:
        """(rows,): the log prior odds."""
        first, second = self._rivals
        return self._model.log_priors[first] - self._model.log_priors[second]

    @cached_property
    def contributions(self) -> Any:
        """(rows, columns), in nats; positive favours the winner. Sparse for sparse counts."""
        first, second = self._rivals
        # A row that no class could have produced gets the priors, so no column has a say.
        possible = self.log_likelihood[np.arange(len(self)), first] > -np.inf
        return contributions(self._model, self._batch, first, np.where(possible, second, first))

    @cached_property
    def discounted(self) -> Array:
        """(rows, columns)."""
        out = np.zeros((len(self), len(self.columns)), bool)
        numeric = list(self._model.schema.positions(Kind.NUMERIC))
        out[:, numeric] = self._model.discounted(self._batch)
        return out

    def reasons(self, row: int = 0, most: int = _MOST_COLUMNS) -> list[tuple[str, str, float]]:
        """One row's contributions, strongest first.

        Parameters
        ----------
        row : int, default=0
            Its position, counting from 0.
        most : int, default=12
            Columns past this many are summed into one entry.

        Returns
        -------
        list of (column, cell, contribution)
        """
        one = self[row]
        found = one.contributions
        values = (found.toarray() if hasattr(found, "toarray") else found)[0]
        order = np.argsort(-np.abs(values), kind="stable")
        shown, rest = (order, order[:0]) if len(order) <= most + 1 else np.split(order, [most])
        reasons = [(self.columns[j], one._cell(j), float(values[j])) for j in shown]
        if len(rest):
            reasons.append((counted(len(rest), "other column"), "", float(values[rest].sum())))
        return reasons

    def to_frame(self) -> Any:
        """Each row's verdict, and then each column's contribution.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas

        keys = ("decision", "winner", "runner_up", "log_odds", "baseline")
        found, frame = self.contributions, pandas.DataFrame
        parts = (
            frame.sparse.from_spmatrix(found).fillna(0)
            if hasattr(found, "toarray")
            else frame(found)
        )
        verdicts = frame({key: getattr(self, key) for key in keys})
        return pandas.concat([verdicts, parts.set_axis(self.columns, axis=1)], axis=1)

    def __len__(self) -> int:
        return len(self.log_posterior)

    def __getitem__(self, rows: Any) -> "Explanation":
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return replace(
            self,
            _batch=self._batch.take(chosen),
            _numbers=self._numbers[chosen],
            log_likelihood=self.log_likelihood[chosen],
            log_posterior=self.log_posterior[chosen],
        )

    def __repr__(self) -> str:
        parts = []
        for row in range(min(len(self), _MOST_ROWS)):
            title = [f"Row {self._numbers[row]:,}"] if len(self) > 1 else []
            parts += [*title, *self[row]._rule(), *self[row]._why()]
        if len(self) > _MOST_ROWS:
            parts.append(f"And {counted(len(self) - _MOST_ROWS, 'more row')}; [i] picks one.")
        return "\n\n".join(parts)

    @cached_property
    def _rivals(self) -> tuple[Array, Array]:
        candidates = np.flatnonzero(self._model.log_priors > -np.inf)
        order = np.argsort(-self.log_posterior[:, candidates], axis=1, kind="stable")
        return candidates[order[:, 0]], candidates[order[:, min(1, len(candidates) - 1)]]

    def _rule(self) -> list[str]:
        likelihoods, posteriors = self.log_likelihood[0], self.log_posterior[0]
        priors = self._model.log_priors - np.logaddexp.reduce(self._model.log_priors)
        joint = likelihoods + priors
        lines = [["class", "likelihood", "prior", "product", "posterior"]]
        for k in np.sort(np.argsort(-posteriors, kind="stable")[:_MOST_CLASSES]):
            figures = (likelihoods[k], 8), (priors[k], 5), (joint[k], 8), (posteriors[k], 5)
            lines.append([plain(self.classes[k]), *(from_log(*each) for each in figures)])
        if (hidden := len(joint) - _MOST_CLASSES) > 0:
            lines.append([f"{hidden:,} more", "", "", "", ""])
        lines.append(["evidence", "", "", from_log(np.logaddexp.reduce(joint), 8), ""])
        verdict = f"Decision: {plain(self.decision[0])}"
        if self._model.costs is not None:
            verdict += ", which has the least expected cost"
        if joint.max() == -np.inf:
            verdict += "\nNo class could have produced this row, so the priors decide."
        return [table(lines), verdict]

    def _why(self) -> list[str]:
        if self.winner[0] == self.runner_up[0]:
            return []
        reasons = [("prior odds", "", float(self.baseline[0])), *self.reasons()]
        longest = max((abs(value) for *_, value in reasons if np.isfinite(value)), default=0) or 1
        lines = [["", "value", "log odds", ""]]
        for name, cell, value in reasons:
            bar = "+-"[value < 0] * round(_BAR * min(abs(value) / longest, 1))
            lines.append([plain(name), cell, signed(value), bar])
        total = float(self.log_odds[0])
        lines.append(["total", "", signed(total), f"{from_log(total, 2)} to 1"])
        title = f"Why {plain(self.winner[0])} rather than {plain(self.runner_up[0])}:"
        return [f"{title}\n{table(lines, left=(0, 3))}"]

    def _cell(self, position: int) -> str:
        """The first row's cell, in words."""
        schema = self._model.schema
        kind = schema.kinds[position]
        j = schema.positions(kind).index(position)
        if kind is Kind.NUMERIC:
            value = as_rows(self._batch.numeric[:1])[0, j]
            if self.discounted[0, position]:
                return f"{number(value, 6)} (discounted)"
            return "missing" if np.isnan(value) else number(value, 6)
        if kind is Kind.CATEGORICAL:
            codes, levels = self._batch.categorical
            return "missing" if codes[0, j] < 0 else plain(levels[j][codes[0, j]], 24)
        if kind is Kind.IGNORED:
            return "left out"
        words: Counter[str] = Counter()
        for block in self._model.scored:
            if block.positions(schema) == [position]:
                words.update(block.word_contributions(self._batch, *self._rivals))
        strongest = sorted(words.items(), key=lambda each: -abs(each[1]))[:_MOST_WORDS]
        return " ".join("+-"[ratio < 0] + plain(word, 16) for word, ratio in strongest if ratio)
