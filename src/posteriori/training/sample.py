"""A bounded random sample of a source, drawn in one pass.

Every row gets a random key from its position, and the smallest keys win. So samples of parts
combine into the sample of the whole, and a file sorted by class is sampled like any other.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import cast

import numpy as np

from posteriori.kernels.threads import spans
from posteriori.model.errors import explain_not_finite
from posteriori.model.learner import Learner
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.model.tuned import capacity
from posteriori.statistics.counts import tally
from posteriori.statistics.moments import NotFiniteError, Structure, measure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source
from posteriori.training.sources import Ages

MEMORY = 5  # Half-lives after which a row leaves the sample. It then has 3% of its weight.
_LATEST_ROWS = 5  # Kept of every class, however old, so that tuning still knows it.
_RARE_ROWS = 100  # Kept of every class, however rare, while classes are few.
# A new fit draws a larger sample for its boosted trees, within these bounds on time and memory.
_MOST_LONG_ROWS = 2**17
_MOST_LONG_CELLS = 2**22
_CELLS_A_TEXT = 200  # The words and counts of a text take about as much room as so many numbers.
_KEYS_AT_A_TIME = 2**20  # Bounds the memory of the rows' random keys.
_LEAST_WEIGHT = 1e-9  # A row that has faded to this share of the heaviest counts for nothing.

Recent = Callable[[Array], Array]  # From positions in a source to a mask.


def kept_size(schema: Schema) -> int:
    """Return the rows in a sample that a model keeps: those for tuning, and some to spare."""
    return capacity(schema) * 5 // 4


def long_size(schema: Schema) -> int:
    """Return the rows in the sample of a new fit."""
    n_texts = len(schema.positions(Kind.TEXT))
    cells_a_row = len(schema.names) - len(schema.positions(Kind.IGNORED)) + _CELLS_A_TEXT * n_texts
    return max(min(_MOST_LONG_CELLS // cells_a_row, _MOST_LONG_ROWS), kept_size(schema))


def draw(
    source: Source,
    schema: Schema,
    size: int,
    seed: int,
    before: int = 0,
    recent: Recent | None = None,
) -> Sample | None:
    """Return `size` rows and some more of rare classes, or None if no row has any weight.

    The source comes after `before` rows. Of the rows that are not `recent`, the sample takes only
    a few of each class.
    """
    of_batch = partial(_of_batch, schema, (seed, before), size, recent)
    sample: Sample | None = source.reduce(of_batch, partial(_join, size))
    return sample


def draw_for_tuning(
    specification: Search, schema: Schema, source: Source, size: int, before: int = 0
) -> tuple[Source, Sample | None, int]:
    """Return the source as it has faded by its end, a sample of it, and the number of its rows.

    A model that fades spares no rows, so its sample is only as large as tuning needs.
    """
    seed = specification.random_state
    half_life = specification.half_life
    if not half_life:
        sample = draw(source, schema, size, seed, before)
        return source, sample, sample.n_rows if sample else 0

    ages = Ages.of(source)
    faded = ages.fading(source, half_life)
    is_recent = partial(ages.are_within, MEMORY * half_life)
    sample = draw(faded, schema, capacity(schema), seed, before, is_recent)
    if sample:
        now = before + ages.n_rows
        sample = replace(sample, positions=now - 1 - ages.at(sample.positions))
        sample = _unexpired(sample, now - MEMORY * half_life)
    return faded, sample, ages.n_rows


def reduced(sample: Sample, size: int) -> Sample:
    """Return the sample that a draw of this size would have given."""
    if len(sample.keys) <= size:
        return sample
    return sample.take(choose(sample.keys, sample.labels, size))


def join(schema: Schema, samples: list[Sample]) -> Sample:
    """Return the sample of all their rows."""
    return cast(Sample, _join(kept_size(schema), *samples))


def sample_of(learner: Learner) -> Sample:
    """Return the sample of all its rows."""
    specification = learner.model.specification
    now = learner.n_rows
    parts = [sample.scaled(specification.fading(now - end)) for sample, end in learner.parts]
    sample = join(learner.model.schema, parts)
    if specification.half_life:
        return _unexpired(sample, now - MEMORY * specification.half_life)
    return sample


def _unexpired(sample: Sample, since: float) -> Sample:
    """Return the rows from this position on, and each class's latest few that still count."""
    labels = sample.labels
    kept = (sample.positions >= since) | (_ranks(-sample.positions, labels) < _LATEST_ROWS)
    kept &= sample.weights > _LEAST_WEIGHT * sample.weights.max()
    used = np.bincount(labels[kept], minlength=len(sample.classes)) > 0
    sample = replace(
        sample, classes=sample.classes[used], sizes=sample.sizes[used], totals=sample.totals[used]
    )
    return sample if kept.all() else sample.take(np.flatnonzero(kept))


def _of_batch(
    schema: Schema, seed: tuple[int, int], size: int, recent: Recent | None, batch: Batch
) -> Sample | None:
    parts = (
        _of_span(batch, span, seed, size, recent) for span in spans(len(batch), _KEYS_AT_A_TIME)
    )
    try:
        return reduce(partial(_join, size), parts)
    except NotFiniteError:
        raise explain_not_finite(schema, batch) from None


def _of_span(
    whole: Batch, span: slice, seed: tuple[int, int], size: int, recent: Recent | None
) -> Sample | None:
    batch = whole.take(span)
    assert batch.labels is not None
    labels, classes = batch.labels
    sizes, totals = tally(labels, batch.weights, len(classes))
    if not sizes.any():
        return None

    # A key of infinity keeps a row out of the sample.
    start = whole.start + span.start
    keys = _keys(start, len(batch), seed)
    if batch.weights is not None:
        keys[batch.weights == 0] = np.inf
    if recent:
        positions = start + np.arange(len(batch))
        keys[~recent(positions) & (_ranks(-positions, labels) >= _LATEST_ROWS)] = np.inf

    chosen = choose(keys, labels, size)
    rows = compact(batch.take(chosen))
    # Measuring refuses an infinite cell now, while the error can still name its row.
    measure(rows.numeric, np.zeros_like(chosen), None, 1, Structure.DIAGONAL)
    used = sizes > 0
    return Sample(rows, start + chosen, keys[chosen], classes[used], sizes[used], totals[used])


def _join(size: int, *given: Sample | None) -> Sample | None:
    """Return the sample of all their rows, or None if all are None."""
    samples = [sample for sample in given if sample]
    if len(samples) < 2:
        return samples[0] if samples else None
    classes = samples[0].classes
    for sample in samples[1:]:
        classes, _, _ = unite(classes, sample.classes)
    sizes = np.zeros(len(classes), np.int64)
    totals = np.zeros(len(classes))
    for sample in samples:
        _, _, places = unite(classes, sample.classes)
        sizes[places] += sample.sizes
        totals[places] += sample.totals
    rows = concatenate(sample.rows for sample in samples)
    positions = np.concatenate([sample.positions for sample in samples])
    keys = np.concatenate([sample.keys for sample in samples])
    return reduced(Sample(rows, positions, keys, classes, sizes, totals), size)


def _keys(start: int, count: int, seed: tuple[int, int]) -> Array:
    """Return numbers from 0 to 1 that depend only on the seed and each row's position."""
    # The last word gives a stream of its own, since the user's data may come from the same seed.
    bits = np.random.PCG64([*seed, 0x5A17]).advance(start)
    return np.random.Generator(bits).random(count)


def _ranks(keys: Array, labels: Array) -> Array:
    """Return each row's place in its class, from the smallest key."""
    order = np.lexsort((keys, labels))
    class_starts = np.searchsorted(labels[order], labels[order])
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(order)) - class_starts
    return ranks


def choose(keys: Array, labels: Array, size: int) -> Array:
    """Return the rows with the `size` smallest keys, and with the smallest of each rare class."""
    is_eligible = keys < np.inf
    if len(keys) <= size:
        return np.flatnonzero(is_eligible)
    is_chosen = is_eligible & (keys <= np.partition(keys, size - 1)[size - 1])

    class_sizes = np.bincount(labels[is_eligible])
    least = min(_RARE_ROWS, max(size // int(np.count_nonzero(class_sizes)), 2))
    chosen_sizes = np.bincount(labels[is_chosen], minlength=len(class_sizes))
    (short_classes,) = (chosen_sizes < np.minimum(class_sizes, least)).nonzero()
    if len(short_classes):
        rows = np.flatnonzero(np.isin(labels, short_classes) & is_eligible)
        is_chosen[rows[_ranks(keys[rows], labels[rows]) < least]] = True
    return np.flatnonzero(is_chosen)
