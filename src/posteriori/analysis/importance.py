"""Which columns a model's right answers rest on."""

from dataclasses import dataclass

import numpy as np

from posteriori.analysis.contributions import contributions
from posteriori.analysis.evaluation import LOG_FLOOR
from posteriori.analysis.task import labels_of
from posteriori.analysis.wording import plain, table
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate

_MOST_ROWS, _FEWEST_ROWS, _MOST_SHOWN = 5000, 100, 20


@dataclass(frozen=True, repr=False, eq=False)
class Importance:
    """Each column's mean contribution to a row's true class, against its strongest rival."""

    columns: tuple[str, ...]
    values: Array  # (columns,), in nats. Near or below 0, a column does not help.

    @property
    def ranking(self) -> Array:
        """Positions of columns, the most important first."""
        return np.argsort(-self.values, kind="stable")

    def __repr__(self) -> str:
        shown = self.ranking[:_MOST_SHOWN]
        lines = [[plain(self.columns[j]), f"{self.values[j]:.3f}"] for j in shown]
        if hidden := len(self.columns) - len(shown):
            lines.append([f"{hidden:,} more", ""])
        return table([["column", "evidence"], *lines])


def importance(model: Model, batch: Batch) -> Importance:
    """Over a bounded random sample of the rows whose class the model knows."""
    codes, labels = labels_of(batch)
    truth, width = locate(model.classes, labels)[codes], len(model.schema.names)
    known = np.flatnonzero((truth >= 0) & (model.priors[truth] > 0))
    if not len(known):
        raise ValueError("None of these rows has a class that the model knows.")
    rows = np.random.default_rng(0).permutation(known)[:_MOST_ROWS]
    if np.isnan(as_rows(batch.numeric[rows[: 2**20 // width + 1]])).any(axis=1).mean() > 0.1:
        # Every pattern of gaps needs a decomposition of its own.
        rows = rows[: max(2**18 // width**2, _FEWEST_ROWS)]
    weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    total = np.zeros(width)
    for chosen in (
        rows[span] for span in spans(len(rows), 2**20 // (width + len(model.classes)) + 1)
    ):
        part, own = batch.take(chosen), truth[chosen]
        others = prediction.log_posteriors(model, part).clip(-1e300)
        others[:, model.priors == 0] = -np.inf
        others[np.arange(len(own)), own] = -np.finfo(float).max  # The rival only if none is left.
        found = contributions(model, part, own, others.argmax(axis=1))
        values = found if isinstance(found, np.ndarray) else found.data
        values.clip(LOG_FLOOR, -LOG_FLOOR, out=values)  # One wild cell must not decide a mean.
        total += weights[chosen] @ found
    return Importance(model.schema.names, total / weights[rows].sum())
