"""Growing boosted trees on a long table's larger sample, once the other views are chosen."""

from dataclasses import replace

import numpy as np

from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.boosted import BoostedTreesBlock
from posteriori.model.sample import Sample
from posteriori.model.tuned import TunedModel, capacity
from posteriori.training.sample import choose
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.trees import features

# The classes take turns to shape a tree. With more of them, each would get too few to matter.
_MAX_CLASSES_TO_BOOST = 8


def boosted_view(template: TunedModel, sample: Sample) -> BoostedTreesBlock | None:
    """Return a view for the template, with no statistics and no weight yet, if one can help."""
    n_classes = len(sample.classes)
    labels = sample.labels
    is_complete = np.bincount(labels, minlength=n_classes).all()
    if template.specification.is_plain or not is_complete:
        return None
    if not 1 < n_classes <= _MAX_CLASSES_TO_BOOST:
        return None
    rows = sample.weighted()
    rows = replace(rows, numeric=template.extent.hold(as_rows(rows.numeric)).cells)
    seed = template.specification.random_state

    # Bins are placed on as many rows as the other views saw.
    some = choose(sample.keys, labels, capacity(template.schema))
    binning = features(Folds.of(rows.take(some), np.arange(len(some)), seed))
    if not len(binning):
        return None
    view = BoostedTreesBlock.grown(binning, rows, labels, n_classes, seed)
    blank = replace(view, weights=np.zeros(1), counts=np.zeros_like(view.counts))
    return replace(blank, unit=float(sample.totals.sum() / sample.n_rows))
