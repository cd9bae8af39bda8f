"""What each column is worth to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from posteriori.analysis.contributions import contributions
from posteriori.analysis.design import Design
from posteriori.analysis.measures import LOG_FLOOR
from posteriori.analysis.tabular import Table, Tabular
from posteriori.analysis.task import Fold
from posteriori.analysis.wording import fixed, plain
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.specifications import Complement, Multinomial
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.levels import class_indices
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Kind

# Each column takes a prediction of its own, so the work is bounded. `_EFFORT` is in the units of
# a block's `effort`. It limits first the rows, and then the columns, each down to its floor.
_EFFORT = 2**26
_MAX_ROWS_MEASURED = 5000
_MIN_ROWS_MEASURED = 200
_FEWEST_COLUMNS = 50
_MOST_SHOWN = 20
_SPAN_CELLS = 2**20  # At a time: 8 MB.


@dataclass(frozen=True, repr=False, eq=False)
class Importance(Tabular):
    """What the model loses without each column. It prints the most important.

    Attributes
    ----------
    columns : tuple of str
    values : ndarray of shape (columns,)
        The rise in log loss when the column is marginalised. It is near 0 for a column that others
        make up for, and NaN for one that was not measured, in a very wide table.
    interval : ndarray of shape (columns, 2)
        Its 95% interval.
    evidence : ndarray of shape (columns,)
        The column's mean contribution to a row's true class against its strongest rival, in nats.
        Columns that say the same thing share it.

    Examples
    --------
    >>> import posteriori
    >>> X, y = posteriori.datasets.three_classes()
    >>> posteriori.importance(posteriori.GaussianNB().fit(X, y), X, y).interval.shape
    (2, 2)
    """

    columns: tuple[str, ...]
    values: Array
    interval: Array
    evidence: Array

    @property
    def ranking(self) -> Array:
        """Positions of columns, the most important first."""
        return np.lexsort((-self.evidence, -self.values))

    @property
    def table(self) -> Table:
        found = Table.of(
            column=(np.array(self.columns, object), "column", plain),
            value=(self.values, "rise in log loss", fixed),
            interval=(self.interval, "95% interval", fixed),
            evidence=(self.evidence,),
        )
        return replace(found.take(self.ranking), _most_printed=_MOST_SHOWN)


def importance(folds: Sequence[Fold], names: tuple[str, ...], effort: int = _EFFORT) -> Importance:
    """Measure columns on a bounded random sample of the rows whose class their model knows.

    A model may have only some of the `names`.
    """
    row_effort = max(_row_effort(model, batch) for model, batch in folds)
    n_rows = int(np.clip(effort // row_effort, _MIN_ROWS_MEASURED, _MAX_ROWS_MEASURED))
    share = n_rows / sum(len(batch) for _, batch in folds)
    folds = [(model, _sampled(model, batch, share)) for model, batch in folds]
    folds = [(model, batch) for model, batch in folds if len(batch)]
    if not folds:
        raise ValueError("None of these rows has a class that the model knows.")
    design = Design.of(concatenate(_without_columns(batch) for _, batch in folds))
    parts = _parts(folds, design, names)

    evidence = np.zeros(len(names))
    measured = np.zeros(len(names), bool)
    for part in parts:
        evidence[part.columns] += _evidence(part.model, part.batch, part.shares)
        measured[part.columns] = True
    width = max(len(part.columns) for part in parts)
    affordable = max(width * effort // (row_effort * len(design.rows)), _FEWEST_COLUMNS)
    if affordable < width:
        measured[np.argsort(-evidence, kind="stable")[affordable:]] = False

    values, margins = design.means_and_margins(_rises_by_unit(parts, measured, design))
    values[~measured] = np.nan
    return Importance(names, values, np.c_[values - margins, values + margins], evidence)


class _Part(NamedTuple):
    """A fold, with its place in the whole."""

    model: Model
    batch: Batch
    columns: Array  # The positions of the model's columns among all the names.
    shares: Array  # (rows,): of the weight of all folds.
    units: Array  # (rows,): as the design numbers them.


def _parts(folds: Sequence[Fold], design: Design, names: tuple[str, ...]) -> list[_Part]:
    positions = {name: j for j, name in enumerate(names)}
    shares = design.weights / design.weights.sum()
    parts = []
    start = 0
    for model, batch in folds:
        rows = slice(start, start + len(batch))
        columns = np.array([positions[name] for name in model.schema.names])
        parts.append(_Part(model, batch, columns, shares[rows], design.units[rows]))
        start = rows.stop
    return parts


def _rises_by_unit(parts: list[_Part], measured: Array, design: Design) -> Any:
    """Return a sparse (units, columns) array of each unit's part in the mean rise of the loss."""
    from scipy.sparse import csr_array

    addends = [np.empty(0)]
    units = [np.empty(0, np.int64)]
    columns = [np.empty(0, np.int64)]
    for part in parts:
        for rises, rows, cells in _rises(part.model, part.batch, measured[part.columns]):
            addends.append(rises * part.shares[rows])
            units.append(part.units[rows])
            columns.append(part.columns[cells])
    places = np.concatenate(units), np.concatenate(columns)
    return csr_array((np.concatenate(addends), places), (design.units.max() + 1, len(measured)))


def _row_effort(model: Model, batch: Batch) -> int:
    """Return the effort of predicting a row once without each of its cells."""
    counts = _sparse_counts(model, batch)
    width = len(model.schema.names) if counts is None else counts.nnz // len(batch) + 1
    scoring = sum(block.effort for block in model.scored)
    copying = width // 4
    return width * (scoring + copying)


def _sparse_counts(model: Model, batch: Batch) -> Any:
    """Return the rows as a sparse matrix if they are one in which a 0 says nothing, else None."""
    if isinstance(batch.numeric, Sparse) and _is_multinomial(model):
        return batch.numeric.matrix
    return None


def _is_multinomial(model: Model) -> bool:
    return isinstance(model.specification, Multinomial | Complement)


def _sampled(model: Model, batch: Batch, share: float) -> Batch:
    """Return a random share of the rows that have weight, and a class that the model can give."""
    truth = class_indices(batch, model.classes)
    usable = (truth >= 0) & (model.priors[truth] > 0) & (Design.of(batch).weights > 0)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(usable))
    rows = rows[: int(np.ceil(share * len(batch)))]
    width = len(model.schema.names)
    first_rows = as_rows(batch.numeric[rows[: _SPAN_CELLS // width + 1]])
    if np.isnan(first_rows).any(axis=1).sum() > len(first_rows) / 10:
        # Every pattern of gaps needs a decomposition of its own, so there is time for fewer rows.
        rows = rows[: max(2**18 // width**2, _MIN_ROWS_MEASURED // 2)]
    return compact(batch.take(np.sort(rows)))


def _without_columns(batch: Batch) -> Batch:
    """Return only the rows' weights and groups, which join whatever columns each fold has."""
    nothing = np.empty((len(batch), 0))
    return Batch(nothing, Categories.none(len(batch)), weights=batch.weights, groups=batch.groups)


def _evidence(model: Model, batch: Batch, shares: Array) -> Array:
    """Return each column's contributions to the true class against its rival, summed by shares."""
    truth = class_indices(batch, model.classes)
    total = np.zeros(len(model.schema.names))
    for span in spans(len(batch), _SPAN_CELLS // (len(total) + len(model.classes)) + 1):
        rows = batch.take(span)
        found = contributions(model, rows, truth[span], _rivals(model, rows, truth[span]))
        values = found if isinstance(found, np.ndarray) else found.data
        values.clip(LOG_FLOOR, -LOG_FLOOR, out=values)  # One wild cell must not decide a mean.
        total += shares[span] @ found
    return total


def _rivals(model: Model, batch: Batch, truth: Array) -> Array:
    """Return each row's likeliest other class, or its true one if no other has a prior."""
    logs = prediction.log_posteriors(model, batch).clip(-1e300)
    logs[np.arange(len(batch)), truth] = -np.finfo(float).max
    logs[:, model.priors == 0] = -np.inf
    return logs.argmax(axis=1)


def _losses(model: Model, batch: Batch, truth: Array) -> Array:
    logs = prediction.log_posteriors(model, batch)
    return -logs[np.arange(len(batch)), truth].clip(LOG_FLOOR)


def _rises(model: Model, batch: Batch, wanted: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the rise in a row's loss without one cell, with the cell's row and column."""
    truth = class_indices(batch, model.classes)
    before = _losses(model, batch, truth)
    counts = _sparse_counts(model, batch)
    width = len(model.schema.names) if counts is None else counts.nnz // len(batch)
    cells_at_a_time = _SPAN_CELLS // (width + len(model.classes)) + 1
    for kind in (Kind.NUMERIC, Kind.CATEGORICAL, Kind.TEXT):
        positions = np.array(model.schema.positions(kind), np.int64)
        for scorer, chosen in _scorers(model, positions, np.flatnonzero(wanted[positions])):
            if kind is Kind.NUMERIC and counts is not None:
                rows, among_chosen = counts[:, chosen].nonzero()
                columns = chosen[among_chosen]
            else:
                rows = np.tile(np.arange(len(batch)), len(chosen))
                columns = chosen.repeat(len(batch))
            for span in spans(len(rows), cells_at_a_time):
                blanked = _blanked(model, batch.take(rows[span]), kind, columns[span])
                rises = _losses(scorer, blanked, truth[rows[span]]) - before[rows[span]]
                yield rises, rows[span], positions[columns[span]]


def _scorers(model: Model, positions: Array, chosen: Array) -> Iterator[tuple[Model, Array]]:
    """Yield models for which a gap is no evidence, each with the chosen columns that it serves."""
    ordinary = []
    for j in chosen.tolist():
        blind = model.withholding(positions[j])
        if blind is model:
            ordinary.append(j)
        else:
            yield blind, np.array([j])
    yield model, np.array(ordinary, np.int64)


def _blanked(model: Model, batch: Batch, kind: Kind, columns: Array) -> Batch:
    """Return each row with its cell in one column of this kind missing. The batch is changed."""
    rows = np.arange(len(batch))
    if kind is Kind.CATEGORICAL:
        batch.categorical.codes[rows, columns] = -1
        return batch
    if kind is Kind.TEXT:
        for j, bag in enumerate(batch.text):
            _erase(bag.counts, (columns == j).repeat(np.diff(bag.counts.indptr)))
        return batch
    counts = _sparse_counts(model, batch)
    if counts is not None:
        _erase(counts, counts.indices == columns.repeat(np.diff(counts.indptr)))
        return batch
    numbers = as_rows(batch.numeric[:])
    # A word that is not counted says nothing, which is as near as a multinomial comes to a gap.
    numbers[rows, columns] = 0 if _is_multinomial(model) else np.nan
    return replace(batch, numeric=numbers)


def _erase(matrix: Any, stored: Array) -> None:
    """Remove the marked stored cells from a sparse matrix."""
    matrix.data[stored] = 0
    matrix.eliminate_zeros()
