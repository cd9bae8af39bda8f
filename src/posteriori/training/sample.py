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
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source
from posteriori.training.sources import Ages

MEMORY = 5  # Half-lives after which a row leaves the sample.
_LATEST_ROWS = 5  # Kept of every class, however old, so that tuning still knows it.
_RARE_ROWS = 100  # Kept of every class, however rare, while classes are few.

Recent = Callable[[Array], Array]  # From positions in a source to a mask.


def draw(
    source: Source,
    schema: Schema,
    seed: int,
    before: int = 0,
    spare: bool = False,
    recent: Recent | None = None,
) -> Sample | None:
    """About `capacity` rows, and some more of rare classes. None if no row has any weight.

    The source comes after `before` rows. A sample may have some rows to `spare`. Of the rows
    that are not `recent`, it takes only a few of each class.
    """
    size = _size(schema) if spare else capacity(schema)
    sample: Sample | None = source.reduce(
        partial(_of_batch, schema, (seed, before), size, recent), partial(_join, size)
    )
    return sample


def draw_for_tuning(
    specification: Search, schema: Schema, source: Source, before: int = 0
) -> tuple[Source, Sample | None, int]:
    """The source as it has faded by its end, a sample of it, and the number of its rows."""
    seed, half_life = specification.random_state, specification.half_life
    if not half_life:
        sample = draw(source, schema, seed, before, spare=True)
        return source, sample, sample.n_rows if sample else 0
    ages = Ages.of(source)
    faded = ages.fading(source, half_life)
    if sample := draw(
        faded, schema, seed, before, recent=partial(ages.are_within, MEMORY * half_life)
    ):
        positions = before + ages.n_rows - 1 - ages.at(sample.positions)
        sample = _unexpired(
            replace(sample, positions=positions), before + ages.n_rows - MEMORY * half_life
        )
    return faded, sample, ages.n_rows


def join(schema: Schema, samples: list[Sample]) -> Sample:
    """The sample of all their rows."""
    return samples[0] if len(samples) == 1 else cast(Sample, _join(_size(schema), *samples))


def sample_of(learner: Learner) -> Sample:
    """Return the sample of all its rows."""
    model, now = learner.model, learner.n_rows
    parts = [sample.scaled(model.specification.fading(now - end)) for sample, end in learner.parts]
    sample, half_life = join(model.schema, parts), model.specification.half_life
    return _unexpired(sample, now - MEMORY * half_life) if half_life else sample


def _unexpired(sample: Sample, since: float) -> Sample:
    """The rows from this position on, and the latest few of each class that has not faded away."""
    labels = sample.labels
    kept = (sample.positions >= since) | (_ranks(-sample.positions, labels) < _LATEST_ROWS)
    kept &= sample.weights > 1e-9 * sample.weights.max()
    used = np.bincount(labels[kept], minlength=len(sample.classes)) > 0
    sizes, totals = sample.sizes[used], sample.totals[used]
    sample = replace(sample, classes=sample.classes[used], sizes=sizes, totals=totals)
    return sample if kept.all() else sample.take(np.flatnonzero(kept))


def _size(schema: Schema) -> int:
    return capacity(schema) * 5 // 4


def _of_batch(
    schema: Schema, seed: tuple[int, int], size: int, recent: Recent | None, batch: Batch
) -> Sample | None:
    parts = (_of_span(batch, span, seed, size, recent) for span in spans(len(batch), 2**20))
    try:
        return reduce(partial(_join, size), parts)
    except NotFiniteError:
        raise explain_not_finite(schema, batch) from None


def _of_span(
    whole: Batch, span: slice, seed: tuple[int, int], size: int, recent: Recent | None
) -> Sample | None:
    batch = whole.take(span)
    assert batch.labels is not None
    groups, classes = batch.labels
    sizes, totals = tally(groups, batch.weights, len(classes))
    if not sizes.any():
        return None
    keys = _keys(whole.start + span.start, len(batch), seed)
    if batch.weights is not None:
        keys[batch.weights == 0] = np.inf
    if recent:
        places = whole.start + span.start + np.arange(len(batch))
        keys[~recent(places) & (_ranks(-places, groups) >= _LATEST_ROWS)] = np.inf
    chosen, used = choose(keys, groups, size), sizes > 0
    rows, positions = compact(batch.take(chosen)), whole.start + span.start + chosen
    measure(rows.numeric, 0 * chosen, None, 1, Structure.DIAGONAL)  # Raises what tuning would.
    return Sample(rows, positions, keys[chosen], classes[used], sizes[used], totals[used])


def _join(size: int, *given: Sample | None) -> Sample | None:
    if len(samples := [sample for sample in given if sample]) < 2:
        return samples[0] if samples else None
    rows = concatenate(sample.rows for sample in samples)
    classes = reduce(lambda a, b: unite(a, b)[0], (sample.classes for sample in samples))
    sizes = np.zeros(len(classes), np.int64)
    totals = np.zeros(len(classes))
    for sample in samples:
        places = unite(classes, sample.classes)[2]
        sizes[places] += sample.sizes
        totals[places] += sample.totals
    positions = np.concatenate([sample.positions for sample in samples])
    keys = np.concatenate([sample.keys for sample in samples])
    both = Sample(rows, positions, keys, classes, sizes, totals)
    return both if len(keys) <= size else both.take(choose(keys, both.labels, size))


def _keys(start: int, count: int, seed: tuple[int, int]) -> Array:
    """Numbers from 0 to 1 that depend only on the seed and the row's position."""
    # A stream of its own, since the user's data may have been drawn from the same seed.
    return np.random.Generator(np.random.PCG64([*seed, 0x5A17]).advance(start)).random(count)


def _ranks(keys: Array, groups: Array) -> Array:
    """Each row's place in its group, from the smallest key."""
    order, ranks = np.lexsort((keys, groups)), np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def choose(keys: Array, groups: Array, size: int) -> Array:
    """The rows with the smallest keys overall, and with the smallest of each class."""
    chosen = keys < np.inf
    if len(keys) > size:
        sizes = np.bincount(groups[chosen])
        chosen &= keys <= np.partition(keys, size - 1)[size - 1]
        least = min(_RARE_ROWS, max(size // len(sizes.nonzero()[0]), 2))
        short = np.bincount(groups[chosen], minlength=len(sizes)) < sizes.clip(max=least)
        if short.any():
            rows = np.flatnonzero(np.isin(groups, np.flatnonzero(short)) & (keys < np.inf))
            chosen[rows[_ranks(keys[rows], groups[rows]) < least]] = True
    return np.flatnonzero(chosen)
