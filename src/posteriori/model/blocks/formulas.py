"""Class means and discriminant functions as tables, to be copied and worked by hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posteriori.densities.fisher import Fisher
from posteriori.densities.gaussians import Gaussians
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array

_MOST_LINES, _MOST_CLASSES = 40, 8  # A larger table of estimates would not fit a screen.


def means_table(names: Sequence[str], classes: Array, means: Array) -> list[str]:
    """`means` is (classes, columns)."""
    shown, labels = means[:_MOST_CLASSES, :_MOST_LINES], classes[:_MOST_CLASSES].tolist()
    title = "Class means"
    if shown.shape != means.shape:
        title += f" ({len(labels)} of {len(means):,} classes, "
        title += f"{shown.shape[1]} of {len(names):,} columns)"
    return [f"{title}:", *_table(list(map(repr, names[:_MOST_LINES])), labels, shown.T, 6)]


def functions_table(
    names: Sequence[str], classes: Array, priors: Array, gaussians: Gaussians, structure: Structure
) -> list[str]:
    """Of the classes with a prior above 0. Part of a formula would mislead: it is all or none."""
    width, possible = len(gaussians.columns), priors > 0
    labels = classes[possible].tolist()
    n_products = {Structure.SHARED: 0, Structure.DIAGONAL: width}.get(
        structure, width * (width + 1) // 2
    )
    if not (width and 1 < len(labels) <= _MOST_CLASSES and width + n_products <= _MOST_LINES):
        return []
    first, second = np.diag_indices(n_products) if n_products <= width else np.triu_indices(width)
    constants, slopes, curvatures = _polynomials(gaussians, priors)
    products = curvatures[:, first, second] * np.where(first == second, 1, 2)
    values = np.column_stack([constants, slopes, products])[possible]
    values[:, 0] += np.log(priors[possible])
    title = "Discriminant functions. Multiply and add up; the highest is the most probable class:"
    if len(labels) == 2:
        title = (
            f"Discriminant function. Multiply and add up for the log odds of {labels[1]!r} against "
            f"{labels[0]!r}:"
        )
        values, labels = values[1:] - values[:1], ["coefficient"]
    used = [repr(names[j]) for j in gaussians.columns]
    terms = [
        "constant",
        *used,
        *(f"{used[i]} * {used[j]}" for i, j in zip(first, second, strict=True)),
    ]
    # Large terms cancel, so keep enough digits for the sum to be good to about 0.001.
    sizes = np.abs(gaussians.means).max(axis=0) + np.sqrt(
        gaussians.covariance.variances.max(axis=0)
    )
    largest = np.abs(values * np.r_[1, sizes, sizes[first] * sizes[second]]).max()
    return [title, *_table(terms, labels, values.T, min(4 + int(np.log10(largest + 10)), 16))]


def _polynomials(gaussians: Gaussians, priors: Array) -> tuple[Array, Array, Array]:
    """c, b and A of each log density c + b x + x A x, less what all classes share."""
    if gaussians.shared:
        fisher, width = Fisher(gaussians, priors), len(gaussians.columns)
        return fisher.intercepts, fisher.slopes, np.zeros((len(priors), width, width))
    whiteners = np.linalg.inv(np.linalg.cholesky(gaussians.covariance.dense()))
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    slopes = np.einsum("kij,kj->ki", precisions, gaussians.means)
    constants = gaussians.covariance.log_dets + (slopes * gaussians.means).sum(axis=1)
    return constants / -2, slopes, precisions / -2


def _table(terms: list[str], labels: list[Any], values: Array, digits: int) -> list[str]:
    header = [text if (text := str(label)).isprintable() else repr(text) for label in labels]
    cells = [header, *([f"{value:.{digits}g}" for value in line] for line in values)]
    left, widths = max(map(len, terms)), [max(map(len, each)) for each in zip(*cells, strict=True)]
    return [
        "  ".join([term.ljust(left), *map(str.rjust, line, widths)])
        for term, line in zip(["", *terms], cells, strict=True)
    ]
