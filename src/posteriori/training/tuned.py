"""Fitting a self-tuned model to a source, given a sample of it."""

import numpy as np

from posteriori.model.rule import DecisionRule
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.model.tuned import TunedModel, capacity
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.training import online
from posteriori.training.blas import one_blas_thread
from posteriori.training.passes import ROUGH, learn
from posteriori.training.sample import choose
from posteriori.training.sources import leaving_out
from posteriori.training.tuning.template import tune

_FEWEST_SPARE_ROWS = 1000  # Fewer would add more noise to the weights than they take out.


@one_blas_thread()
def fit(
    specification: Search,
    schema: Schema,
    rule: DecisionRule,
    sample: Sample,
    source: Source,
    spare: bool = True,
) -> TunedModel:
    """Every row of the source joins the statistics.

    The best weights change with the number of rows. So where the sample has rows to `spare`, they
    are held out of everything else and then weigh the views again.
    """
    chosen = choose(sample.keys, sample.labels, capacity(schema))
    extra = np.setdiff1d(np.arange(len(sample.rows)), chosen, assume_unique=True)
    if not spare or specification.half_life or len(extra) < _FEWEST_SPARE_ROWS:
        return learn(tune(specification, schema, rule, sample)[0], source, tolerance=ROUGH)
    template, independent = tune(specification, schema, rule, sample.take(chosen))
    if not independent:
        return learn(template, source, tolerance=ROUGH)
    model = learn(template, leaving_out(source, sample.positions[extra]), tolerance=ROUGH)
    held = sample.rows.take(extra)
    model = online.reweighed(model, held, len(chosen) / sample.n_rows)
    return learn(model, Stream.of(held), tolerance=ROUGH)
