"""Learning in parts, by three rules. The estimators and the command line both call this.

1. A tuned model that has a sample of its history tunes again when enough of that is new.
2. One that has none keeps its structure. New rows add to its statistics and move its weights.
3. Merging is one new fit if both models have samples, and otherwise a mixture of whole models.

A textbook model has nothing to tune, so its statistics just add.
"""

import warnings
from dataclasses import replace
from typing import cast

from posteriori.model.learner import Learner, Part
from posteriori.model.model import Model
from posteriori.model.record import TuningRecord
from posteriori.model.rule import DecisionRule
from posteriori.model.sample import Sample
from posteriori.model.specification import Search, Specification
from posteriori.model.tuned import TunedModel, capacity
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.training import fitting, online, passes, tuned
from posteriori.training.merging import MIN_ROWS_FOR_A_SITE, merge_tuned
from posteriori.training.sample import (
    draw,
    draw_for_tuning,
    join,
    kept_size,
    long_size,
    reduced,
    sample_of,
)
from posteriori.training.sources import Ages, Chain

# Tuning starts again when this share of its sample would be new. All the tuning of a stream then
# costs about as much as 1 / _STALE_SHARE fits.
_STALE_SHARE = 1 / 3
# A rare class is a small share of the sample, so tuning also starts again once a class has doubled.
_STALE_CLASS_GROWTH = 2
_ROW_COUNT_ROUNDING = 1e-9  # The rows of a class are a product of floats.
_MAX_SAMPLE_PARTS = 32  # Joining the samples at every batch would copy them all each time.
SETTLED_ROWS = 200  # Enough to tell numbers, categories, text and identifiers apart.
_TOO_LATE_TO_KEEP = (
    "keep_rows has no effect on a model whose earlier rows are gone. Fit it again with keep_rows."
)


def start(
    specification: Specification, schema: Schema, rule: DecisionRule, source: Source
) -> Learner:
    """Return a learner of the first rows."""
    if not isinstance(specification, Search):
        return _learn_textbook(Learner(fitting.template(specification, schema, rule)), source)
    source, sample, n_rows = draw_for_tuning(specification, schema, source, long_size(schema))
    if sample is None:
        raise ValueError(passes.NOTHING_TO_LEARN)
    model = tuned.fit(specification, schema, rule, sample, source)
    return Learner(model, (Part(reduced(sample, kept_size(schema)), n_rows),))


def learn(learner: Learner, source: Source) -> Learner:
    """Return it with the source's rows added."""
    specification = learner.model.specification
    schema = learner.model.schema
    if not isinstance(specification, Search):
        return _learn_textbook(learner, source)
    source, latest, n_rows = draw_for_tuning(
        specification, schema, source, kept_size(schema), learner.n_rows
    )
    if latest is None:
        return learner
    model = learner.model.scaled(specification.fading(n_rows)).including(latest.classes)
    if not learner.parts:
        if specification.keep_rows:
            warnings.warn(_TOO_LATE_TO_KEEP, stacklevel=4)
        return Learner(_learn_without_sample(model, source, latest))
    return _learn_with_sample(replace(learner, model=model), source, latest, n_rows)


def _learn_with_sample(learner: Learner, source: Source, latest: Sample, n_rows: int) -> Learner:
    """Return it with the source's `n_rows` added, of which `latest` is a sample (rule 1)."""
    model = learner.model
    schema = model.schema
    fades = bool(model.specification.half_life)
    grown = Learner(model, (*learner.parts, Part(latest, learner.n_rows + n_rows)))

    if not _is_stale(model, latest):
        # The weights need no tending while tuning is soon to start again.
        will_tune_soon = fades or grown.n_rows < capacity(schema)
        updated = online.update(model, source, latest, reweigh=not will_tune_soon)
        grown = replace(grown, model=updated)
        return joined(grown) if len(grown.parts) > _MAX_SAMPLE_PARTS else grown

    # A batch that is too long for the sample can still be learned in full, as it is at hand.
    if learner.has_all_rows and not grown.has_all_rows and not fades:
        every_row = Chain(Stream.of(sample_of(learner).rows), source)
        return refitted(grown, schema, sample_of(grown), every_row)
    return refitted(grown, schema, sample_of(grown))


def _learn_without_sample(model: Model, source: Source, latest: Sample) -> Model:
    """Return a model that has no sample, with the source's rows added to its structure (rule 2).

    That would spoil it for old and new rows alike if they come from another site. So a batch that
    it predicts clearly worse, and that is long enough to tune on, is fitted by itself and merged.
    """
    updated = online.update(model, source, latest)
    is_doing_worse = any(site.record.is_doing_worse for site in _sites(updated))
    if latest.n_rows < MIN_ROWS_FOR_A_SITE or not is_doing_worse:
        return updated
    specification = cast(Search, model.specification)
    new_site = tuned.fit(specification, model.schema, model.rule, latest, source)
    return merge_tuned(model, new_site)


def _sites(model: Model) -> list[TunedModel]:
    return cast(list[TunedModel], model.sites)


def _is_stale(model: Model, latest: Sample) -> bool:
    """Return whether to tune again, now that the `latest` rows are to join the model's."""
    weights = model.weights.copy()
    weights[locate(model.classes, latest.classes)] += latest.totals
    n_rows = model.n_rows + latest.n_rows
    return any(
        _is_outdated(site.record, site.rows_for_tuning(weights, n_rows)) for site in _sites(model)
    )


def _is_outdated(record: TuningRecord, wanted: Array) -> bool:
    """Return whether a tuning is out of date, given the rows of each class that a new one sees."""
    if (wanted > _STALE_CLASS_GROWTH * record.rows + _ROW_COUNT_ROUNDING).any():
        return True
    if record.share_unseen(wanted) >= _STALE_SHARE:
        return True
    return record.is_doing_worse and record.later_rows >= _STALE_SHARE * wanted.sum()


def _learn_textbook(learner: Learner, source: Source) -> Learner:
    """Return a textbook model's learner with the source's rows added.

    It keeps its first rows, but only until the kinds of the columns are settled.
    """
    model = learner.model
    specification = model.specification
    is_first_batch = not model.sizes.any()
    if specification.half_life:
        ages = Ages.of(source)
        source = ages.fading(source, specification.half_life)
        if not is_first_batch:
            model = model.scaled(specification.fading(ages.n_rows))
    model = passes.learn(model, source)

    has_lost_rows = not is_first_batch and not learner.parts
    max_rows = capacity(model.schema)
    if has_lost_rows or model.n_rows >= max_rows or not is_unsettled(model):
        return Learner(model)
    sample = draw(source, model.schema, max_rows, 0, learner.n_rows)
    if not sample:
        return Learner(model)
    part = Part(sample, learner.n_rows + sample.n_rows)
    return joined(Learner(model, (*learner.parts, part)))


def joined(learner: Learner) -> Learner:
    """Return it with its sample in one part, which bounds its size."""
    if len(learner.parts) < 2:
        return learner
    return replace(learner, parts=(Part(sample_of(learner), learner.n_rows),))


def is_unsettled(model: Model) -> bool:
    """Return whether more rows may show that a column is of another kind."""
    is_numeric_array = not model.schema.named and model.schema.is_numeric
    if is_numeric_array:
        return False
    if model.n_rows < SETTLED_ROWS:
        return True
    return any(len(levels) == 0 for levels in model.levels.values())  # A column is still empty.


def refitted(
    learner: Learner, schema: Schema, sample: Sample, source: Source | None = None
) -> Learner:
    """Return a new fit, tuned on the sample. Without a source, it stands for all the rows."""
    specification = learner.model.specification
    rule = learner.model.rule
    tuning_sample = sample if source else replace(sample, rows=sample.standing_for_all())
    rows = source or Stream.of(tuning_sample.rows)
    if isinstance(specification, Search):
        model: Model = tuned.fit(specification, schema, rule, tuning_sample, rows, spare=False)
    else:
        model = passes.learn(fitting.template(specification, schema, rule), rows)
    model = replace(model, sizes=sample.sizes).including(learner.model.classes)
    return Learner(model, (Part(sample, max(learner.n_rows, sample.n_rows)),))


def merge(first: Learner, second: Learner) -> Learner:
    """Return one learner of the rows of both (rule 3), or raise `ValueError` on a difference."""
    fitting.check_mergeable(first.model, second.model)
    schema = first.model.schema.also_missing(second.model.schema.missing_values)
    first = replace(first, model=replace(first.model, schema=schema))
    if not isinstance(first.model.specification, Search):
        return Learner(first.model + second.model)
    if not (first.parts and second.parts):
        return Learner(merge_tuned(first.model, second.model))
    sample = join(schema, [sample_of(first), sample_of(second)])
    longer = max(first, second, key=lambda each: each.n_rows)
    both = replace(longer, model=first.model.including(second.model.classes))
    return refitted(both, schema, sample)


def with_classes(learner: Learner, kept: Array, labels: Array) -> Learner:
    """Return it with only the classes at `kept`, under these sorted labels."""
    model = learner.model.with_classes(kept, labels)
    if not learner.parts:
        return Learner(model)
    sample = sample_of(learner).with_classes(learner.model.classes[kept], labels)
    return Learner(model, (Part(sample, learner.n_rows),))
