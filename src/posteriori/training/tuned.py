"""Fitting a self-tuned model to a source, given a sample of it."""

import numpy as np

from posteriori.model.rule import DecisionRule
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.model.tuned import TunedModel, capacity
from posteriori.tables.batch import Batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.training import online
from posteriori.training.blas import one_blas_thread
from posteriori.training.passes import ROUGH_EM_TOLERANCE, learn
from posteriori.training.sample import choose
from posteriori.training.sources import leaving_out
from posteriori.training.tuning.boosted import boosted_view
from posteriori.training.tuning.template import tune

_FEWEST_SPARE_ROWS = 1000  # Fewer would add more noise to the weights than they take out.
# So many spare rows can weigh all the views afresh, as they must to judge the boosted trees.
_ENOUGH_SPARE_ROWS = 5000
_SPARE_SHARE = 0.07  # A large sample spares more, since the boosted trees then hardly miss them.
_LEAST_BOOSTED_WEIGHT = 0.1  # With less, the boosted trees do not repay their time.


@one_blas_thread()
def fit(
    specification: Search,
    schema: Schema,
    rule: DecisionRule,
    sample: Sample,
    source: Source,
    spare: bool = True,
) -> TunedModel:
    """Return a model that is tuned on the sample, with every row of the source in its statistics.

    Where the sample has rows to `spare`, some are held out of everything else and then weigh the
    views again, since the best weights change with the number of rows. The rest grow boosted trees.
    """
    chosen = choose(sample.keys, sample.labels, capacity(schema))
    extra = np.setdiff1d(np.arange(len(sample.rows)), chosen, assume_unique=True)
    if not spare or specification.half_life or len(extra) < _FEWEST_SPARE_ROWS:
        template, _ = tune(specification, schema, rule, sample)
        return learn(template, source, tolerance=ROUGH_EM_TOLERANCE)
    template, are_independent = tune(specification, schema, rule, sample.take(chosen))
    if not are_independent:  # The spare rows would have copies among the others.
        return learn(template, source, tolerance=ROUGH_EM_TOLERANCE)

    n_held = max(_ENOUGH_SPARE_ROWS, int(_SPARE_SHARE * len(sample.rows)))
    held = np.sort(extra[np.argsort(sample.keys[extra])[:n_held]])
    boosted = None
    if len(held) >= _ENOUGH_SPARE_ROWS:
        boosted = boosted_view(template, sample.take(np.delete(np.arange(len(sample.rows)), held)))
    if boosted:
        template = template.with_view(boosted)

    model = learn(
        template, leaving_out(source, sample.positions[held]), tolerance=ROUGH_EM_TOLERANCE
    )
    held_rows = sample.rows.take(held)
    if boosted:
        model = _with_boosting_if_it_helps(model, held_rows)
    else:
        model = online.reweighed(model, held_rows, len(chosen) / sample.n_rows)
    return learn(model, Stream.of(held_rows), tolerance=ROUGH_EM_TOLERANCE)


def _with_boosting_if_it_helps(model: TunedModel, held_rows: Batch) -> TunedModel:
    """Return it weighed on these rows alone, since tuning never saw its last view."""
    weighed = online.reweighed(model, held_rows, share=0)
    if weighed.blocks[-1].weights[0] >= _LEAST_BOOSTED_WEIGHT:
        return weighed
    return online.reweighed(model.without_last_view(), held_rows, share=0)
