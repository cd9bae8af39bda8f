"""From format 2, of release 0.2.0, to format 3.

Its default model had fences around each numeric column, and a background that took over beyond a
radius. They become the column's extent, and the codes that it guessed become missing values.
"""

import numpy as np

from posteriori.model.blocks.continuous import restore_moments
from posteriori.model.state import State, Stored
from posteriori.statistics.scatter import reciprocal
from posteriori.storage.columns import upgraded_columns
from posteriori.tables.batch import Array

_NO_FENCE = np.finfo(np.float64).max


def migrate(old: Stored) -> Stored:
    columns = upgraded_columns(old["columns"])
    tunings = [site["tuning"] for site in old["sites"] if site["tuning"]]
    numeric = [column for column in columns if column["kind"] == "numeric"]
    for j, column in enumerate(numeric):
        codes = {float(code) for tuning in tunings for code in tuning["fences"][2:, j]}
        column["missing_values"] = sorted(codes - {_NO_FENCE})
    # With a base, the sample covered only the rows after it, and cannot stand for the model.
    samples = [] if old["base"] else list(map(_sample, old["samples"]))
    return old | {"columns": columns, "sites": list(map(_site, old["sites"])), "samples": samples}


def _sample(old: Stored) -> Stored:
    """It did not count each class's rows. Where the sample is not whole, their weights tell."""
    sampled = np.bincount(old["labels"], minlength=len(old["classes"]))
    unsampled = (old["drawn_from"] - sampled.sum()) * old["totals"] / old["totals"].sum()
    return old | {"sizes": sampled + np.round(unsampled).astype(np.int64)}


def _site(old: Stored) -> Stored:
    if not (tuning := old["tuning"]):
        return old
    for block in old["blocks"]:
        if "binning" in block:
            block["binning"]["differences"] = None
    ends = _range(tuning)
    has_range = (np.abs(ends) < _NO_FENCE).all(axis=0)
    ends = np.where(has_range, ends, 0.0)
    tuned_on = tuning["rows"] * old["weights"] * reciprocal(old["weights"].sum())
    guessing = np.log(len(old["classes"]))  # Its own held-out loss was not kept.
    sums = np.zeros((3, len(old["classes"])))  # Every class has the same null distribution.
    return old | {
        "tuning": tuning
        | {
            "record": {"rows": tuned_on, "losses": np.array([guessing, 0.0, 0.0])},
            "body": ends,  # So that nothing within the range is compressed.
            "range": ends,
            "has_range": has_range.astype(np.int8),
            "mean_excess": np.full(2, 1 / (1 + tuning["rows"])),
            "density": [each | {"sums": sums} for each in tuning["density"]],
        }
    }


def _range(tuning: Stored) -> Array:
    """Return the (2, columns) bounds of the cells that it took at their word in training."""
    fences, background = State(tuning).floats("fences", 4, "numeric")[:2], tuning["background"]
    if not fences.size:
        return fences
    mean, variance = restore_moments(State(background), 1).overall()
    reach = background["radius"] * np.sqrt(variance)
    within_radius = np.array([mean - reach, mean + reach]).clip(*fences)
    # The radius covered only the informative columns.
    return np.where((tuning["informative"] > 0) & (reach > 0), within_radius, fences)
