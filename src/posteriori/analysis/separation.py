"""How far apart the classes are, and whether their covariances differ."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from posteriori.analysis.tabular import Table, Tabular
from posteriori.analysis.task import Task
from posteriori.analysis.wording import fixed, p_value, plain
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.geometry import averaged
from posteriori.kernels.compiler import as_rows
from posteriori.model.discriminants import gaussian_block
from posteriori.model.wording import listing
from posteriori.specifications import Quadratic
from posteriori.statistics.moments import Moments
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind

MOST_CLASSES = 300  # Each of their 44,850 pairs takes a decomposition.
_MOST_SHOWN = 15


@dataclass(frozen=True, repr=False, eq=False)
class Separability(Tabular):
    """Distances between the classes' Gaussians. It prints the closest pairs.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    bhattacharyya, jeffries_matusita : ndarray of shape (n_classes, n_classes)
        The distance between each pair.
    chance_bhattacharyya, chance_jeffries_matusita : ndarray of shape (n_classes, n_classes)
        What two samples of these sizes give on average if both come from one Gaussian. A distance
        says something only where it is well above this.

    Examples
    --------
    >>> import posteriori
    >>> X, y = posteriori.datasets.three_classes()
    >>> posteriori.separability(X, y).closest(1)
    [(1, 2)]
    """

    classes: Array
    bhattacharyya: Array
    chance_bhattacharyya: Array

    @property
    def jeffries_matusita(self) -> Array:
        """(classes, classes): 2 (1 - exp(-B)), from 0 for twins to 2 for no overlap."""
        return -2 * np.expm1(-self.bhattacharyya)

    @property
    def chance_jeffries_matusita(self) -> Array:
        return -2 * np.expm1(-self.chance_bhattacharyya)

    def closest(self, most: int = _MOST_SHOWN) -> list[tuple[int, int]]:
        """The pairs of classes that are hardest to tell apart.

        Parameters
        ----------
        most : int, optional
            How many pairs to list.

        Returns
        -------
        list of (int, int)
            Positions in `classes`, the closest pair first.
        """
        first, second = np.triu_indices(len(self.classes), 1)
        order = np.argsort(self.bhattacharyya[first, second], kind="stable")[:most]
        return list(zip(first[order].tolist(), second[order].tolist(), strict=True))

    @property
    def table(self) -> Table:
        pairs = np.array(self.closest(len(self.classes) ** 2), np.int64).reshape(-1, 2)
        first, second = pairs.T
        found = Table.of(
            first=(self.classes[first], "class", plain),
            second=(self.classes[second], "class", plain),
            bhattacharyya=(self.bhattacharyya[first, second], "Bhattacharyya", fixed),
            chance_bhattacharyya=(self.chance_bhattacharyya[first, second], "by chance", fixed),
            jeffries_matusita=(self.jeffries_matusita[first, second], "Jeffries-Matusita", fixed),
            chance_jeffries_matusita=(
                self.chance_jeffries_matusita[first, second],
                "by chance",
                fixed,
            ),
        )
        return replace(found, _most_printed=_MOST_SHOWN)


class BoxM(NamedTuple):
    """Box's test that all classes share one covariance. A small `p_value` says they do not.

    Attributes
    ----------
    m, chi_square : float
        Box's statistic, and its chi-square approximation.
    dof : int
        The degrees of freedom of that.
    p_value : float
        From the exact moments of `m`. With ample rows it is that of `chi_square`, which is too
        small if a class has few rows for the columns.

    Examples
    --------
    >>> import posteriori
    >>> X, y = posteriori.datasets.three_classes()
    >>> posteriori.box_m(X, y).dof
    6
    """

    m: float
    chi_square: float
    dof: int
    p_value: float

    @property
    def table(self) -> Table:
        """What is printed."""
        return Table.of(
            m=([self.m], "Box's M", "{:,.2f}"),
            chi_square=([self.chi_square], "chi-square", "{:,.2f}"),
            dof=([self.dof], "df", "{:,}"),
            p_value=([self.p_value], "p", p_value),
        )

    def to_frame(self) -> Any:
        """The four figures as one row.

        Returns
        -------
        pandas.DataFrame
        """
        return self.table.to_frame()

    def __repr__(self) -> str:
        return repr(self.table)


def separability(task: Task) -> Separability:
    """Compare the classes' maximum-likelihood Gaussians, over the numeric columns."""
    n_classes = len(task.classes)
    if n_classes > MOST_CLASSES:
        raise ValueError(
            f"Separability compares every pair of classes, and {n_classes:,} classes pass its "
            f"limit of {MOST_CLASSES}. Give the rows of fewer classes."
        )
    block = gaussian_block(_quadratic(task).fit())
    gaussians = block.gaussians
    width = len(gaussians.columns)
    sizes = _sample_sizes(block.moments, gaussians.columns)
    distances = np.zeros((n_classes, n_classes))
    chance = np.zeros((n_classes, n_classes))
    for pair in combinations(range(n_classes), 2):
        distances[pair] = _bhattacharyya(gaussians, *pair)
        chance[pair] = _chance_bhattacharyya(sizes[list(pair)], width)
    return Separability(task.classes, distances + distances.T, chance + chance.T)


def _bhattacharyya(gaussians: Gaussians, a: int, b: int) -> float:
    """Return d' inv(C) d / 8 + log(|C| / sqrt(|Ca| |Cb|)) / 2, where C = (Ca + Cb) / 2."""
    covariance = gaussians.covariance
    gap = gaussians.means[[a]] - gaussians.means[[b]]
    middle = averaged(covariance, np.array([a, b]), np.full(2, 0.5), gap[:0])
    log_ratio = middle.log_dets[0] - covariance.log_dets[[a, b]].mean()
    return max(float((middle.solve(gap) * gap).sum() / 8 + log_ratio / 2), 0.0)


def _sample_sizes(moments: Moments, columns: Array) -> Array:
    """Return the rows behind each class's covariance: with gaps, those that hold a given pair."""
    if not len(columns):
        return moments.rows
    observed = moments.counts[:, columns].mean(axis=1) * reciprocal(moments.weights)
    return moments.rows * observed**2


def _chance_bhattacharyya(sizes: Array, width: int) -> float:
    """Return the mean distance between two samples of these sizes from one Gaussian.

    The distance is the same in any coordinates, so take the covariance to be I. A sample's is
    then a Wishart matrix over its size, and the mean of two is nearly a multiple of another,
    whose degrees of freedom are Satterthwaite's. For equal sizes that is exact.
    """
    if not width:
        return 0.0
    if sizes.min() <= width:  # Such a sample lies in a plane, which the other never meets.
        return np.inf
    freedoms = sizes - 1
    scale = (freedoms / sizes).mean()
    freedom = scale**2 / (freedoms / (2 * sizes) ** 2).sum()
    own_log_dets = [_mean_log_det(size - 1, width) - width * np.log(size) for size in sizes]
    middle_log_det = _mean_log_det(freedom, width) + width * np.log(scale / freedom)
    # An inverse Wishart matrix has the mean I / (freedom - width - 1), if that is positive.
    if freedom <= width + 1:
        return np.inf
    squared_gap = (1 / sizes).sum() * width * freedom / scale / (freedom - width - 1)
    return float(squared_gap / 8 + (middle_log_det - np.mean(own_log_dets)) / 2)


def _mean_log_det(freedom: float, width: int) -> float:
    """Return the mean log determinant of a standard Wishart matrix."""
    return width * float(np.log(2)) + _polygamma_sum(0, freedom, width)


def _polygamma_sum(order: int, freedom: float, width: int) -> float:
    """Return cumulant number `order` + 1 of log |W / 2|, for a standard Wishart matrix W.

    By Bartlett's decomposition |W| is a product of independent chi-squares, each with one degree
    of freedom fewer than the last.
    """
    from scipy.special import polygamma

    return float(polygamma(order, (freedom - np.arange(width)) / 2).sum())


def box_m(task: Task) -> BoxM:
    """Test the numeric columns over the complete rows (Box 1949). Weights are not used."""
    task = _quadratic(task, unbiased=True)
    n_classes = len(task.classes)
    complete = np.flatnonzero(~np.isnan(as_rows(task.batch.numeric[:])).any(axis=1))
    if n_classes < 2 or not len(complete):
        raise ValueError("Box's M needs at least 2 classes, and rows without a missing number.")
    block = gaussian_block(replace(task, fits_weights=False).fit(complete))
    gaussians = block.gaussians
    freedoms = block.moments.sizes - 1
    width = len(gaussians.columns)
    too_small = np.flatnonzero(freedoms < width)
    singular = sorted({*block.repairs.borrowed, *block.repairs.floored, *too_small})
    if singular or not width:
        raise ValueError(
            f"Box's M needs every covariance to have an inverse, and that of class "
            f"{listing(task.classes[singular or slice(None)])} has none: it has too few complete "
            "rows for the columns, or a constant column."
        )
    shares = freedoms / freedoms.sum()
    pooled = averaged(gaussians.covariance, np.arange(n_classes), shares, gaussians.means[:0])
    m = max(float(freedoms @ (pooled.log_dets - gaussians.covariance.log_dets)), 0.0)
    bias = (2 * width**2 + 3 * width - 1) / (6 * (width + 1) * (n_classes - 1))
    chi_square = m * float(1 - bias * ((1 / freedoms).sum() - 1 / freedoms.sum()))
    dof = width * (width + 1) * (n_classes - 1) // 2
    return BoxM(m, chi_square, dof, _box_p_value(m, freedoms, width))


def _box_p_value(m: float, freedoms: Array, width: int) -> float:
    """Return the tail of the shifted gamma distribution that has M's first three cumulants.

    For scatters W_k of n_k degrees of freedom, M = n log |W / n| - sum n_k log |W_k / n_k|, where
    W and n are their sums. If the covariances are equal, M is independent of W. So the cumulants
    of -M and of n log |W / n| add up to those of the sum, which is of independent terms.
    """
    from scipy.special import gammaincc

    def cumulant(order: int) -> float:
        classes = sum(n**order * _polygamma_sum(order - 1, n, width) for n in freedoms * 1.0)
        pooled = total**order * _polygamma_sum(order - 1, total, width)
        return float((-1) ** order * (classes - pooled))

    total = float(freedoms.sum())
    mean = cumulant(1) + width * (freedoms @ np.log(freedoms / total))
    variance = cumulant(2)
    scale = cumulant(3) / (2 * variance)
    shape = variance / scale**2
    return float(gammaincc(shape, max((m - mean) / scale + shape, 0)))


def _quadratic(task: Task, unbiased: bool = False) -> Task:
    if not task.schema.positions(Kind.NUMERIC):
        raise ValueError("This compares the classes' Gaussians, so it needs a numeric column.")
    return replace(task, specification=Quadratic(unbiased=unbiased))
