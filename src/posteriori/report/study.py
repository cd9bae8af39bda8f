"""Everything that the report works out about a task, each part once."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.analysis import curve, separation
from posteriori.analysis.canonical import Canonical, canonical
from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.importance import Importance, importance
from posteriori.analysis.measures import ATYPICAL
from posteriori.analysis.scores import is_wide
from posteriori.analysis.splits import Splits, split
from posteriori.analysis.stepwise import Selection, Stepwise
from posteriori.analysis.task import Fold, Task, labels_of
from posteriori.analysis.validation import cross_validate
from posteriori.kernels.compiler import as_rows
from posteriori.model.model import Model
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind
from posteriori.tables.source import Stream

NEGLIGIBLE_LOSS = 0.002  # A smaller gap in log loss does not matter even when it is real.
_MOST_KEPT_FOLDS = 10  # More models than this are not held in memory together.
_LOG_DOUBT = np.log(0.1)  # A label is doubted at about ten to one against it.
_MOST_SUSPECTS = 15  # As many as a reader will look up.
# Comparing the classes' Gaussians takes the square of the classes times the cube of the columns.
_MOST_PAIRED_CLASSES = 60
_MOST_PAIRED_COLUMNS = 200
_LEAST_COMPLETE_SHARE = 0.5  # An analysis of complete rows should describe most of the table.
# These bound the work, so that a page takes seconds rather than minutes.
_CURVE_STEPS = 8
_MOST_CURVE_REPEATS = 8
_CURVE_EFFORT = 2**21
_IMPORTANCE_EFFORT = 2**24
_LEAST_CURVE_ROWS = 10  # For each class, on average.
_AFFIRMATIVE = ("1", "1.0", "true", "yes", "y", "positive", "pos")  # Labels that mean yes.


@dataclass(frozen=True)
class Study:
    """A labelled table, with all that the page says of it.

    A *prediction* here is a position among the held-out predictions of `evaluation`.
    """

    whole: Task  # With all the columns, but perhaps only a sample of the rows.
    splits: Splits
    n_rows: int  # Of the whole table.
    totals: Array  # (classes,): each class's total weight in the whole table.
    stepwise: Stepwise | None = None  # If it is given, every fold chooses its own columns.
    positive: str | None = None  # Of two classes, the one that the user wants to detect.

    @property
    def is_sampled(self) -> bool:
        return self.whole.is_sample

    @cached_property
    def selection(self) -> Selection | None:
        """The stepwise choice of columns, as it is made on all the rows."""
        if not self.stepwise:
            return None
        return self.stepwise.select(Stream.of(self.whole.batch), self.whole.schema)

    @cached_property
    def task(self) -> Task:
        """The task with only the chosen columns. Validating it would flatter that choice."""
        chosen = self.selection
        if not chosen:
            return self.whole
        return replace(self.whole, schema=chosen.narrowed(), batch=chosen.narrow(self.whole.batch))

    @cached_property
    def model(self) -> Model:
        return self.task.fit()

    @cached_property
    def folds(self) -> list[Fold]:
        """Fitted models with their held-out rows, for judging columns and placing rows.

        They are those of `splits`, unless those are too many to hold.
        """
        splits = self.splits if self._keeps_folds else split(self.whole)
        return [self._validated.fold(*pair) for pair in splits]

    @cached_property
    def evaluation(self) -> Evaluation:
        folds = self.folds if self._keeps_folds else None
        return cross_validate(self._validated, self.splits, self._positive, folds)

    @property
    def guessing(self) -> float:
        """The accuracy of always naming the largest class."""
        return float(self.totals.max() / self.totals.sum())

    @cached_property
    def is_informed(self) -> bool:
        """Whether the log loss is clearly below that of the class shares, or accuracy far above.

        Folds share their training rows, so noise passes accuracy's own interval too often.
        """
        found = self.evaluation
        low, _ = found.accuracy_interval
        if found.accuracy - self.guessing > 2 * (found.accuracy - low):
            return True
        losses_of_guessing = -np.log(self.totals / self.totals.sum())[found.truth]
        gains = losses_of_guessing - found.losses
        return found.design.mean(gains) > max(found.design.margin(gains), NEGLIGIBLE_LOSS)

    @cached_property
    def importance(self) -> Importance:
        """The importance of the columns of `task`. On held-out rows, memorising scores nothing."""
        used = self.task.schema.names
        # A fold may hold only classes that the others lack.
        if not any(model.priors[labels_of(rows).codes].any() for model, rows in self.folds):
            zeros = np.zeros(len(used))
            return Importance(used, zeros, np.c_[zeros, zeros], zeros)
        found = importance(self.folds, self.whole.schema.names, _IMPORTANCE_EFFORT)
        kept = np.isin(found.columns, used)
        return Importance(used, found.values[kept], found.interval[kept], found.evidence[kept])

    @cached_property
    def ranking(self) -> list[int]:
        """Positions of the columns in use, the most important first."""
        kinds = self.task.schema.kinds
        return [j for j in self.importance.ranking.tolist() if kinds[j] is not Kind.IGNORED]

    @cached_property
    def needed(self) -> list[int]:
        """Positions of the columns that the others clearly do not make up for."""
        values = self.importance.values
        lows = self.importance.interval[:, 0]
        return [j for j in self.ranking if lows[j] > 0 and values[j] > NEGLIGIBLE_LOSS]

    @cached_property
    def telling(self) -> list[int]:
        """Positions of the columns in use, by their own evidence, even if others repeat it."""
        return sorted(self.ranking, key=lambda j: -self.importance.evidence[j])

    @cached_property
    def times_chosen(self) -> Counter[str]:
        """The number of `folds` in which each column was used."""
        return Counter(name for model, _ in self.folds for name in model.schema.names)

    @cached_property
    def doubted(self) -> Array:
        """The predictions whose label may be wrong, the worst first.

        The label got under 10%, and the cells were also ten times as likely in the favourite class.
        A rare class alone can give the first, but not the second.
        """
        if not self.is_informed:
            return np.empty(0, np.int64)
        found = self.evaluation
        rows = np.flatnonzero((found.log_truth < _LOG_DOUBT) & (found.log_truth > -np.inf))
        # These are of the label against the favourite. Without the priors, odds are a ratio of
        # likelihoods.
        log_odds = found.log_truth[rows] - np.log(found.confidence[rows])
        log_priors = self.model.log_priors
        log_ratios = log_odds - log_priors[found.truth[rows]] + log_priors[found.favourite[rows]]
        support = np.maximum(log_ratios, found.log_truth[rows])
        order = np.argsort(support, kind="stable")
        return rows[order[support[order] < _LOG_DOUBT]]

    @property
    def suspects(self) -> Array:
        """Those of `doubted` that the page lists."""
        return self.doubted[:_MOST_SUSPECTS]

    @cached_property
    def atypical(self) -> Array:
        """Predictions that are atypical of their own class, the least typical first."""
        found = self.evaluation
        if found.class_typicality is None:
            return np.empty(0, np.int64)
        own = found.class_typicality[np.arange(len(found.truth)), found.truth]
        # A class's only row, or group, was judged by a model that lacked the class.
        n_units = [found.design.count(found.truth == k) for k in range(len(found.classes))]
        was_judged = np.array(n_units)[found.truth] > 1
        rows = np.flatnonzero((own < ATYPICAL) & was_judged)
        return rows[np.argsort(own[rows], kind="stable")]

    @property
    def outliers(self) -> Array:
        """Those of `atypical` that the page lists."""
        return self.atypical[:_MOST_SUSPECTS]

    @property
    def quoted_rows(self) -> Array:
        """The predictions whose cells the page quotes."""
        return np.union1d(self.suspects, self.outliers)

    @cached_property
    def oddest_columns(self) -> dict[int, str]:
        """For each of `outliers`, the column of its number that is furthest from its class's mean.

        The distance is in the class's standard deviations. A row with no such number is left out.
        """
        names = self.task.schema.names_of(Kind.NUMERIC)
        numbers = as_rows(self.task.batch.numeric[:])
        truth = self.task.truth
        found = {}
        for outlier in self.outliers.tolist():
            row = self.evaluation.rows[outlier]
            own_class = np.ma.masked_invalid(numbers[truth == truth[row]])
            # Masked division also masks the gaps of the row, and columns that do not vary.
            distances = abs(numbers[row] - own_class.mean(axis=0)) / own_class.std(axis=0)
            if distances.count():
                found[outlier] = names[distances.argmax()]
        return found

    @property
    def is_flattered(self) -> bool:
        """Whether the model's own rows would look further apart than new ones."""
        return self.selection is not None or is_wide(self.model, self.evaluation.design.count())

    @cached_property
    def gappy_columns(self) -> list[str]:
        """The emptiest numeric columns, as many as must go for half of the rows to be complete.

        The analyses that need complete rows leave these out. Two columns always remain.
        """
        names = self.task.schema.names_of(Kind.NUMERIC)
        is_missing = np.isnan(as_rows(self.task.batch.numeric[:]))
        fullest_first = np.argsort(is_missing.sum(axis=0), kind="stable")
        is_complete = np.logical_and.accumulate(~is_missing[:, fullest_first], axis=1)
        n_kept = np.count_nonzero(is_complete.mean(axis=0) >= _LEAST_COMPLETE_SHARE)
        return [names[j] for j in np.sort(fullest_first[max(n_kept, 2) :])]

    @cached_property
    def canonical(self) -> Canonical | None:
        task = self._without_gappy_columns
        width = len(task.schema.positions(Kind.NUMERIC))
        if 1 < width <= _MOST_PAIRED_COLUMNS and len(task.classes) <= _MOST_PAIRED_CLASSES:
            with suppress(ValueError):  # Without an inverse within classes there is none.
                return canonical(task.schema, task.batch)
        return None

    @cached_property
    def curve(self) -> curve.LearningCurve | None:
        task = self._validated
        if len(task.batch) < _LEAST_CURVE_ROWS * len(task.classes):
            return None
        sizes = curve.quotas(task, None, _CURVE_STEPS).sum(axis=1)
        # Tuning takes longer with rows and with the square of the columns, so those cost repeats.
        width = len(self.ranking)
        effort = sizes[-1] * (width + 100) + width**2
        repeats = np.clip(_CURVE_EFFORT // effort, 1, _MOST_CURVE_REPEATS)
        with suppress(ValueError):  # A few large groups may leave none to test on.
            return curve.learning_curve(task, sizes, int(repeats))
        return None

    @cached_property
    def separability(self) -> separation.Separability | None:
        return separation.separability(self.task) if self._has_few_gaussians else None

    @cached_property
    def box_m(self) -> separation.BoxM | None:
        if self._has_few_gaussians:
            with suppress(ValueError):  # Without an inverse for every class there is no test.
                return separation.box_m(self._without_gappy_columns)
        return None

    @property
    def _validated(self) -> Task:
        """The task to validate, in which any choice of columns is made again in each fold."""
        return replace(self.whole, prepare=self.stepwise)

    @property
    def _without_gappy_columns(self) -> Task:
        task = self.task
        if not self.gappy_columns:
            return task
        is_kept = ~np.isin(task.schema.names_of(Kind.NUMERIC), self.gappy_columns)
        numbers = as_rows(task.batch.numeric[:]).compress(is_kept, axis=1)
        schema = task.schema.leaving_out(dict.fromkeys(self.gappy_columns, "too many gaps"))
        return replace(task, schema=schema, batch=replace(task.batch, numeric=numbers))

    @property
    def _keeps_folds(self) -> bool:
        return len(self.splits) <= _MOST_KEPT_FOLDS

    @property
    def _positive(self) -> Any:
        """Of two classes, the one asked for, else one that means yes, else the rarer."""
        labels = self.whole.classes.tolist()
        if self.positive is not None or len(labels) != 2:
            return self.positive
        for label in labels:
            if str(label).casefold() in _AFFIRMATIVE:
                return label
        return labels[1] if self.totals[1] <= self.totals[0] else labels[0]

    @property
    def _has_few_gaussians(self) -> bool:
        """Whether the classes' Gaussians are worth comparing in pairs.

        They must be few, most must rest on more rows than columns, and the columns must not have
        been picked for setting them apart.
        """
        if self.stepwise or len(self.task.classes) > _MOST_PAIRED_CLASSES:
            return False
        width = len(self.task.schema.positions(Kind.NUMERIC))
        return 0 < width <= min(_MOST_PAIRED_COLUMNS, float(np.median(self.task.sizes)) - 1)
