"""Everything that the report works out about a task, each part once."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.analysis import curve, separation
from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.importance import Importance, importance
from posteriori.analysis.task import Splits, Task, labels_of
from posteriori.analysis.validation import cross_validate
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind

_ENOUGH_HELD = 1500  # Rows for judging columns on.
_DOUBT, _MOST_SUSPECTS = np.log(0.1), 15
_MOST_PAIRED, _WIDEST_PAIRED = 60, 200
_CURVE_STEPS, _CURVE_EFFORT = 8, 2**21


@dataclass(frozen=True)
class Study:
    """`n_rows` and the (classes,) `totals` describe the whole table, of which the task may hold a
    sample."""

    task: Task
    splits: Splits
    n_rows: int
    totals: Array

    @property
    def is_sampled(self) -> bool:
        return self.n_rows > len(self.task.batch)

    @cached_property
    def model(self) -> Model:
        return self.task.fit()

    @property
    def evaluation(self) -> Evaluation:
        return self._held_out[0]

    @property
    def importance(self) -> Importance:
        """On held-out rows, where a column cannot score by being memorised."""
        return self._held_out[1]

    @cached_property
    def _held_out(self) -> tuple[Evaluation, Importance]:
        names, values, sizes = self.task.schema.names, list[Array](), list[int]()

        def weigh_columns(model: Model, rows: Batch) -> None:
            # A fold may hold only classes that the others lack.
            if sum(sizes) < _ENOUGH_HELD and model.priors[labels_of(rows).codes].any():
                values.append(importance(model, rows).values)
                sizes.append(len(rows))

        found = cross_validate(self.task, self.splits, weigh_columns)
        mean = np.average(values, 0, sizes) if sizes else np.zeros(len(names))
        return found, Importance(names, mean)

    @cached_property
    def ranking(self) -> list[int]:
        """Positions of the columns in use, the most important first."""
        kinds = self.task.schema.kinds
        return [j for j in self.importance.ranking.tolist() if kinds[j] is not Kind.IGNORED]

    @cached_property
    def doubted(self) -> Array:
        """Rows whose label got under 10% from a model that had not seen them, the least first."""
        logs, found = self.evaluation.log_truth, self.evaluation
        rows = np.flatnonzero((logs < _DOUBT) & (logs > -np.inf) & (found.favourite != found.truth))
        return rows[np.argsort(logs[rows], kind="stable")]

    @property
    def suspects(self) -> Array:
        return self.doubted[:_MOST_SUSPECTS]

    @cached_property
    def curve(self) -> curve.LearningCurve | None:
        task = self.task
        if len(task.batch) < 10 * len(task.classes):
            return None
        # Tuning takes longer with rows and with the square of the columns, so those cost repeats.
        sizes, width = curve.quotas(task, None, _CURVE_STEPS).sum(axis=1), len(self.ranking)
        repeats = np.clip(_CURVE_EFFORT // (sizes[-1] * (width + 100) + width**2), 1, 8)
        return curve.learning_curve(task, sizes, int(repeats))

    @cached_property
    def separability(self) -> separation.Separability | None:
        return separation.separability(self.task) if self._has_few_gaussians else None

    @cached_property
    def box_m(self) -> separation.BoxM | None:
        with suppress(ValueError):  # Without an inverse for every class there is no test.
            return separation.box_m(self.task) if self._has_few_gaussians else None
        return None

    @property
    def _has_few_gaussians(self) -> bool:
        """Few enough to compare in pairs, and with more rows than columns behind most."""
        width = len(self.task.schema.positions(Kind.NUMERIC))
        most = min(_WIDEST_PAIRED, float(np.median(self.task.sizes)) - 1)
        return 0 < width <= most and len(self.task.classes) <= _MOST_PAIRED
