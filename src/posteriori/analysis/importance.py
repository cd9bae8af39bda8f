"""What each column is worth to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
from posteriori.tables.batch import Array, Bag, Batch, Categories
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.levels import groups_of
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Kind

_MOST_ROWS, _FEWEST_ROWS, _FEWEST_COLUMNS, _MOST_SHOWN = 5000, 200, 50, 20
_EFFORT, _SPAN_CELLS = 2**26, 2**20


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
    """Over a bounded random sample of the rows whose class their model knows.

    A model may have only some of the `names`. Each column takes a prediction of its own, so
    `effort` limits first the rows, and then the columns to those with the most evidence.
    """
    from scipy.sparse import csr_array

    each = max(_effort(*fold) for fold in folds)
    most = int(np.clip(effort // each, _FEWEST_ROWS, _MOST_ROWS))
    share = most / sum(len(batch) for _, batch in folds)
    folds = [(model, kept) for model, batch in folds if len(kept := _sampled(model, batch, share))]
    if not folds:
        raise ValueError("None of these rows has a class that the model knows.")
    design = Design.of(concatenate(_bare(rows) for _, rows in folds))
    places = {name: j for j, name in enumerate(names)}
    owned = [np.array([places[name] for name in model.schema.names]) for model, _ in folds]
    ends = np.cumsum([len(rows) for _, rows in folds])[:-1]
    shares = np.split(design.weights / design.weights.sum(), ends)
    evidence, measured = np.zeros(len(names)), np.zeros(len(names), bool)
    for fold, own, weights in zip(folds, owned, shares, strict=True):
        evidence[own] += _evidence(*fold, weights)
        measured[own] = True
    width = max(map(len, owned))
    if (count := max(width * effort // (each * len(design.rows)), _FEWEST_COLUMNS)) < width:
        measured[np.argsort(-evidence, kind="stable")[count:]] = False
    parts = [(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))]
    for fold, own, weights, units in zip(
        folds, owned, shares, np.split(design.units, ends), strict=True
    ):
        for rises, rows, columns in _rises(*fold, measured[own]):
            parts.append((rises * weights[rows], units[rows], own[columns]))
    terms, *cells = map(np.concatenate, zip(*parts, strict=True))
    values, margins = design.means_and_margins(
        csr_array((terms, cells), (design.units.max() + 1, len(names)))
    )
    values[~measured] = np.nan
    return Importance(names, values, np.c_[values - margins, values + margins], evidence)


def _effort(model: Model, batch: Batch) -> int:
    """Of predicting a row once without each of its cells."""
    width, each = len(model.schema.names), sum(block.effort for block in model.scored)
    if (matrix := _counts(model, batch)) is not None:
        width = matrix.nnz // len(batch) + 1
    return width * (each + width // 4)


def _counts(model: Model, batch: Batch) -> Any:
    """Sparse rows in which a 0 says nothing, if they are such."""
    is_sparse = isinstance(batch.numeric, Sparse) and _is_multinomial(model)
    return batch.numeric.matrix if is_sparse else None  # type: ignore[attr-defined]


def _is_multinomial(model: Model) -> bool:
    return isinstance(model.specification, Multinomial | Complement)


def _sampled(model: Model, batch: Batch, share: float) -> Batch:
    truth, width = groups_of(batch, model.classes), len(model.schema.names)
    counts = (truth >= 0) & (model.priors[truth] > 0) & (Design.of(batch).weights > 0)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counts))
    rows = rows[: int(np.ceil(share * len(batch)))]
    first = as_rows(batch.numeric[rows[: 2**20 // width + 1]])
    if np.isnan(first).any(axis=1).sum() > len(first) / 10:
        # Every pattern of gaps needs a decomposition of its own.
        rows = rows[: max(2**18 // width**2, _FEWEST_ROWS // 2)]
    return compact(batch.take(np.sort(rows)))


def _bare(batch: Batch) -> Batch:
    nothing = np.empty((len(batch), 0), np.int32)
    return Batch(nothing, Categories(nothing, ()), weights=batch.weights, groups=batch.groups)


def _evidence(model: Model, batch: Batch, shares: Array) -> Array:
    truth, total = groups_of(batch, model.classes), np.zeros(len(model.schema.names))
    for span in spans(len(batch), _SPAN_CELLS // (len(total) + len(model.classes)) + 1):
        part, own = batch.take(span), truth[span]
        others = prediction.log_posteriors(model, part).clip(-1e300)
        others[:, model.priors == 0] = -np.inf
        others[np.arange(len(own)), own] = -np.finfo(float).max  # The rival only if none is left.
        found = contributions(model, part, own, others.argmax(axis=1))
        values = found if isinstance(found, np.ndarray) else found.data
        values.clip(LOG_FLOOR, -LOG_FLOOR, out=values)  # One wild cell must not decide a mean.
        total += shares[span] @ found
    return total


def _rises(model: Model, batch: Batch, wanted: Array) -> Iterator[tuple[Array, Array, Array]]:
    """The rise in a row's loss without one cell, for each cell of the wanted columns."""
    truth, matrix = groups_of(batch, model.classes), _counts(model, batch)

    def losses(scorer: Model, part: Batch, rows: Array) -> Array:
        logs = prediction.log_posteriors(scorer, part)
        return -logs[np.arange(len(rows)), truth[rows]].clip(LOG_FLOOR)

    before = losses(model, batch, np.arange(len(batch)))
    width = len(model.schema.names) if matrix is None else matrix.nnz // len(batch)
    for kind in (Kind.NUMERIC, Kind.CATEGORICAL, Kind.TEXT):
        positions = np.array(model.schema.positions(kind), np.int64)
        for scorer, chosen in _scorers(model, positions, np.flatnonzero(wanted[positions])):
            if kind is Kind.NUMERIC and matrix is not None:
                rows, cells = matrix[:, chosen].nonzero()
                cells = chosen[cells]
            else:
                rows, cells = np.tile(np.arange(len(batch)), len(chosen)), chosen.repeat(len(batch))
            for span in spans(len(rows), _SPAN_CELLS // (width + len(model.classes)) + 1):
                part, own = _without(model, batch.take(rows[span]), kind, cells[span]), rows[span]
                yield losses(scorer, part, own) - before[own], own, positions[cells[span]]


def _scorers(model: Model, positions: Array, chosen: Array) -> Iterator[tuple[Model, Array]]:
    """Models for which a gap is no evidence, each with some of the chosen positions."""
    ordinary = []
    for j in chosen.tolist():
        if (blind := model.withholding(positions[j])) is model:
            ordinary.append(j)
        else:
            yield blind, np.array([j])
    yield model, np.array(ordinary, np.int64)


def _without(model: Model, batch: Batch, kind: Kind, cells: Array) -> Batch:
    """Each row, which is a copy, with its cell in the given column of this kind missing."""
    each = np.arange(len(batch))
    if kind is Kind.CATEGORICAL:
        batch.categorical.codes[each, cells] = -1
        return batch
    if kind is Kind.TEXT:
        text = (Bag(_masked(bag.counts, cells == j), bag.words) for j, bag in enumerate(batch.text))
        return replace(batch, text=tuple(text))
    if (matrix := _counts(model, batch)) is not None:
        matrix.data[matrix.indices == cells.repeat(np.diff(matrix.indptr))] = 0
        matrix.eliminate_zeros()
        return batch
    numbers = as_rows(batch.numeric[:])
    # A word that is not counted says nothing, which is as near as a multinomial comes to a gap.
    numbers[each, cells] = 0 if _is_multinomial(model) else np.nan
    return replace(batch, numeric=numbers)


def _masked(counts: Any, emptied: Array) -> Any:
    counts.data[emptied.repeat(np.diff(counts.indptr))] = 0
    counts.eliminate_zeros()
    return counts
