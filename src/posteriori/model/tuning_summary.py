"""What `summary()` says of a tuned model: what carries its prediction, and when to fit again."""

from collections.abc import Sequence

import numpy as np

from posteriori.model.blocks.base import View
from posteriori.model.record import TuningRecord
from posteriori.model.wording import counted, listing
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind, Schema

_OUTGROWN_SHARE = 0.75  # Of a new sample, that tuning must have missed for the model to say so.
_INDENT = " " * 7  # The width of a percentage and the spaces after it.


def describe_views(
    views: Sequence[View], shares: Array, schema: Schema, classes: Array, tuned_on: float
) -> list[str]:
    """Return lines that list the views with their shares of the prediction, the largest first."""
    lines = [f"What carries the prediction, as tuned on {counted(round(tuned_on), 'row')}:"]
    percents = _whole_percents(shares)
    for position in np.argsort(-shares, kind="stable"):
        view = views[position]
        if view.is_scored:
            heading, *details = view.describe(schema, classes)
            lines.append(f"{percents[position]:4}%  {heading}")
            lines += [_INDENT + detail for detail in details]
    if not shares.any():
        lines.append(_INDENT + "Nothing: no column tells the classes apart, so the priors decide.")
    if schema.positions(Kind.NUMERIC):
        lines.append("A number far beyond its column's training range is discounted.")
    return lines


def _whole_percents(shares: Array) -> Array:
    """Return percentages that sum to 100, by the largest remainder method, or else all zeros."""
    exact = 100 * shares
    percents = np.floor(exact).astype(int)
    if shares.any():
        largest_remainder_first = np.argsort(percents - exact)
        n_missing = 100 - percents.sum()
        percents[largest_remainder_first[:n_missing]] += 1
    return percents


def advice_to_refit(record: TuningRecord, wanted: Array, classes: Array, n_rows: int) -> list[str]:
    """Return a warning that says why a new fit would do better, or none if it would not.

    `wanted` has the rows of each class that a new tuning would see.
    """
    untuned = classes[(wanted > 0) & (record.rows == 0)]
    if len(untuned):
        cause = f"Its views were chosen without class {listing(untuned)}"
    elif record.share_unseen(wanted) > _OUTGROWN_SHARE:
        cause = f"Its views were chosen on {record.rows.sum():,.0f} of its {n_rows:,} rows"
    elif record.is_doing_worse:
        cause = (
            f"Its latest rows are unlike those that its views were chosen on, with a log loss "
            f"of {record.later_loss:.3f} for {record.loss:.3f}"
        )
    else:
        return []
    return [f"{cause}. A new fit on all the rows, or keep_rows, would probably predict better."]
