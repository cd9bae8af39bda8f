"""From format 2, of release 0.2.0, to format 3.

Its default model had fences around each numeric column, and a background that took over beyond a
radius. They become the column's extent, and the codes that it guessed become missing values.
The array "fences" was (4, columns): the low fence, the high fence, and two such codes.
"""

import numpy as np

from posteriori.model.blocks.continuous import restore_moments
from posteriori.model.state import State, Stored
from posteriori.statistics.scatter import reciprocal
from posteriori.storage.columns import upgraded_columns
from posteriori.tables.batch import Array

NO_FENCE = np.finfo(np.float64).max  # It stood for a fence, or a code, that a column did not have.


def migrate(old: Stored) -> Stored:
    """Return a state of format 2 as one of format 3."""
    columns = upgraded_columns(old["columns"])
    tunings = [site["tuning"] for site in old["sites"] if site["tuning"]]
    numeric = [column for column in columns if column["kind"] == "numeric"]
    for j, column in enumerate(numeric):
        codes = {float(code) for tuning in tunings for code in tuning["fences"][2:, j]}
        column["missing_values"] = sorted(codes - {NO_FENCE})
    # With a base, the sample covered only the rows after it, and cannot stand for the model.
    samples = [] if old["base"] else [_sample(sample) for sample in old["samples"]]
    sites = [_site(site) for site in old["sites"]]
    return old | {"columns": columns, "sites": sites, "samples": samples}


def _sample(old: Stored) -> Stored:
    """Return a sample with the number of rows of each class, which was not stored.

    The rows that were not sampled are shared out as the classes' weights are.
    """
    sampled = np.bincount(old["labels"], minlength=len(old["classes"]))
    unsampled = (old["drawn_from"] - sampled.sum()) * old["totals"] / old["totals"].sum()
    return old | {"sizes": sampled + np.round(unsampled).astype(np.int64)}


def _site(old: Stored) -> Stored:
    """Return a site with stand-ins for what format 3 adds to its tuning, if it has any."""
    tuning = old["tuning"]
    if not tuning:
        return old
    for block in old["blocks"]:
        if "binning" in block:
            block["binning"]["differences"] = None
    n_classes = len(old["classes"])
    ends = _range(tuning)
    has_range = (np.abs(ends) < NO_FENCE).all(axis=0)
    ends = np.where(has_range, ends, 0.0)
    tuned_on = tuning["rows"] * old["weights"] * reciprocal(old["weights"].sum())
    loss_of_guessing = np.log(n_classes)  # Its own held-out loss was not kept.
    no_sums = np.zeros((3, n_classes))  # So every class has the same null distribution.
    added = {
        "record": {"rows": tuned_on, "losses": np.array([loss_of_guessing, 0.0, 0.0])},
        "body": ends,  # So that nothing within the range is compressed.
        "range": ends,
        "has_range": has_range.astype(np.int8),
        "mean_excess": np.full(2, 1 / (1 + tuning["rows"])),
        "density": [view | {"sums": no_sums} for view in tuning["density"]],
    }
    return old | {"tuning": tuning | added}


def _range(tuning: Stored) -> Array:
    """Return the (2, columns) bounds of the cells that it took at their word in training."""
    fences = State(tuning).floats("fences", 4, "numeric")[:2]
    if not fences.size:
        return fences
    background = tuning["background"]
    mean, variance = restore_moments(State(background), 1).overall()
    reach = background["radius"] * np.sqrt(variance)
    low_fence, high_fence = fences
    within_radius = np.array([mean - reach, mean + reach]).clip(low_fence, high_fence)
    # The radius covered only the informative columns.
    return np.where((tuning["informative"] > 0) & (reach > 0), within_radius, fences)
