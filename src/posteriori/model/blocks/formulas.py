"""Class means and discriminant functions as tables, to be copied and worked by hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posteriori.densities.fisher import Fisher
from posteriori.densities.gaussians import Gaussians
from posteriori.model.wording import printable
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array

# A larger table of estimates would not fit a screen.
_MOST_LINES = 40
_MOST_CLASSES = 8
_DIGITS_OF_MEANS = 6
_MOST_DIGITS = 16  # A float64 has no more.


def means_table(names: Sequence[str], classes: Array, means: Array) -> list[str]:
    """Return the lines of a table of the (classes, columns) means, or of the first of them."""
    shown = means[:_MOST_CLASSES, :_MOST_LINES]
    n_classes, n_columns = shown.shape
    title = "Class means"
    if shown.shape != means.shape:
        title += f" ({n_classes} of {len(means):,} classes, {n_columns} of {len(names):,} columns)"
    quoted = [repr(name) for name in names[:n_columns]]
    return [f"{title}:", *_table(quoted, classes[:n_classes].tolist(), shown.T, _DIGITS_OF_MEANS)]


def functions_table(
    names: Sequence[str], classes: Array, priors: Array, gaussians: Gaussians, structure: Structure
) -> list[str]:
    """Return the lines of a table of the discriminant functions, of classes with a prior above 0.

    Part of a formula would mislead, so there are no lines if the whole of it does not fit.
    """
    width = len(gaussians.columns)
    possible = priors > 0
    labels = classes[possible].tolist()
    if not (0 < width <= _MOST_LINES and 1 < len(labels) <= _MOST_CLASSES):
        return []
    first, second = _products(structure, width)
    if width + len(first) > _MOST_LINES:
        return []

    constants, slopes, curvatures = _polynomials(gaussians, priors)
    # A product of two different columns stands for both of their entries in the matrix.
    products = curvatures[:, first, second] * np.where(first == second, 1, 2)
    coefficients = np.column_stack([constants, slopes, products])[possible]
    coefficients[:, 0] += np.log(priors[possible])

    title = "Discriminant functions. Multiply and add up; the highest is the most probable class:"
    if len(labels) == 2:
        title = (
            f"Discriminant function. Multiply and add up for the log odds of {labels[1]!r} against "
            f"{labels[0]!r}:"
        )
        coefficients = coefficients[1:] - coefficients[:1]
        labels = ["coefficient"]

    quoted = [repr(names[j]) for j in gaussians.columns]
    pairs = [f"{quoted[i]} * {quoted[j]}" for i, j in zip(first, second, strict=True)]
    digits = _digits_needed(coefficients, gaussians, first, second)
    return [title, *_table(["constant", *quoted, *pairs], labels, coefficients.T, digits)]


def _products(structure: Structure, width: int) -> tuple[Array, Array]:
    """Return the first and the second column of each product that the functions have."""
    if structure is Structure.FULL:
        return np.triu_indices(width)
    squared = np.arange(width if structure is Structure.DIAGONAL else 0)
    return squared, squared


def _polynomials(gaussians: Gaussians, priors: Array) -> tuple[Array, Array, Array]:
    """Return c, b and A of each class's log density c + b'x + x'Ax, less what all classes share.

    With mean m and precision P, expanding -((x - m)'P(x - m) + log det) / 2 gives A = -P / 2,
    b = Pm and c = -(m'Pm + log det) / 2.
    """
    if gaussians.shared:
        fisher = Fisher(gaussians, priors)
        width = len(gaussians.columns)
        return fisher.intercepts, fisher.slopes, np.zeros((len(priors), width, width))
    whiteners = np.linalg.inv(np.linalg.cholesky(gaussians.covariance.dense()))
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    slopes = np.einsum("kij,kj->ki", precisions, gaussians.means)
    constants = -(gaussians.covariance.log_dets + (slopes * gaussians.means).sum(axis=1)) / 2
    return constants, slopes, -precisions / 2


def _digits_needed(coefficients: Array, gaussians: Gaussians, first: Array, second: Array) -> int:
    """Return the significant digits that keep a sum good to about 0.001, as large terms cancel."""
    spreads = np.sqrt(gaussians.covariance.variances.max(axis=0))
    cell_sizes = np.abs(gaussians.means).max(axis=0) + spreads
    term_sizes = np.concatenate([[1], cell_sizes, cell_sizes[first] * cell_sizes[second]])
    largest = np.abs(coefficients * term_sizes).max()
    digits_before_point = 1 + int(np.log10(largest + 10))  # At least 2.
    return min(digits_before_point + 3, _MOST_DIGITS)


def _table(terms: list[str], labels: list[Any], values: Array, digits: int) -> list[str]:
    """Return a heading of the labels, and an aligned line for each term's values."""
    cells = [[printable(label) for label in labels]]
    cells += [[f"{value:.{digits}g}" for value in line] for line in values]
    term_width = max(map(len, terms))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([term.ljust(term_width), *map(str.rjust, line, widths)])
        for term, line in zip(["", *terms], cells, strict=True)
    ]
