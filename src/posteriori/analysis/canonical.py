"""Canonical discriminant analysis, with the tables that a paper reports."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posteriori.analysis.tabular import Table
from posteriori.analysis.task import Task
from posteriori.analysis.wilks import FEW_WEIGHTS, TOLERANCE, Scatters, Wilks
from posteriori.analysis.wording import number, p_value, percent, plain
from posteriori.kernels.compiler import as_rows
from posteriori.model.rule import DecisionRule
from posteriori.model.wording import counted, listing
from posteriori.specifications import Linear
from posteriori.tables.batch import Array, Batch, Categories, Labels
from posteriori.tables.levels import class_indices
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Stream

_MOST_PRINTED = 6  # Functions, side by side.
TITLES = {
    "functions": "Functions (each test is of that function and those after it)",
    "raw": "Raw coefficients",
    "standardised": "Standardised coefficients",
    "structure": "Structure coefficients (pooled within-class correlations)",
    "centroids": "Class centroids",
    "f_to_remove": "F to remove",
}


@dataclass(frozen=True, repr=False, eq=False)
class Canonical:
    """The linear functions of the columns that best separate the classes. It prints as tables.

    Attributes
    ----------
    columns, left_out : tuple of str
        Those used, and those that are constant, implied by earlier ones or not numeric.
    classes : ndarray of shape (classes,)
    n_rows : float
        Those without a missing number, counted by their weights.
    eigenvalues, canonical_correlations : ndarray of shape (functions,)
    wilks_lambda, chi_square, degrees_of_freedom, p_values : ndarray of shape (functions,)
        Entry i is Bartlett's test that functions i onward separate nothing.
    rao_f, rao_degrees_of_freedom, rao_p_value
        Rao's approximate F test of all the functions.
    raw : ndarray of shape (columns, functions)
        With `constants`, they give `scores`, whose pooled variance within classes is 1.
    constants : ndarray of shape (functions,)
    standardised : ndarray of shape (columns, functions)
        `raw` times each column's pooled standard deviation.
    structure : ndarray of shape (columns, functions)
        Pooled within-class correlations of columns with scores: the loadings.
    centroids : ndarray of shape (classes, functions)
        Mean scores. The first class lies on the negative side of each function.
    f_to_remove : ndarray of shape (columns,)
        The partial F of each column, given all the others.

    Examples
    --------
    >>> import posteriori
    >>> X, y = posteriori.datasets.three_classes()
    >>> posteriori.canonical(X, y).centroids.shape
    (3, 2)
    """

    columns: tuple[str, ...]
    left_out: tuple[str, ...]
    classes: Array
    n_rows: float
    eigenvalues: Array
    raw: Array
    constants: Array
    standardised: Array
    structure: Array
    centroids: Array
    f_to_remove: Array
    task: Task  # Linear discriminant analysis of the rows and columns used.
    _n_incomplete: int

    @property
    def scores(self) -> Array:
        """(rows, functions), of the rows used."""
        return self.task.batch.numeric[:] @ self.raw + self.constants

    @property
    def canonical_correlations(self) -> Array:
        return np.sqrt(self.eigenvalues / (1 + self.eigenvalues))

    @property
    def wilks_lambda(self) -> Array:
        return np.exp(-self._minus_log_lambdas)

    @property
    def chi_square(self) -> Array:
        return self._bartlett_factor * self._minus_log_lambdas

    @property
    def degrees_of_freedom(self) -> Array:
        n_before = np.arange(len(self.eigenvalues))
        return (len(self.columns) - n_before) * (len(self.classes) - 1 - n_before)

    @property
    def p_values(self) -> Array:
        from scipy.special import chdtrc

        return chdtrc(self.degrees_of_freedom, self.chi_square)

    @property
    def rao_degrees_of_freedom(self) -> tuple[int, float]:
        first = int(self.degrees_of_freedom[0])
        return first, self._bartlett_factor * self._rao_root - first / 2 + 1

    @property
    def rao_f(self) -> float:
        first, second = self.rao_degrees_of_freedom
        return float(np.expm1(self._minus_log_lambdas[0] / self._rao_root) * second / first)

    @property
    def rao_p_value(self) -> float:
        from scipy.special import fdtrc

        return float(fdtrc(*self.rao_degrees_of_freedom, self.rao_f))

    @property
    def tables(self) -> dict[str, Table]:
        """By the names that `to_frame` takes."""
        from scipy.special import fdtrc

        columns = np.array(self.columns, object)
        residual_freedom = self.n_rows - len(self.classes) - len(columns) + 1
        freedom = (len(self.classes) - 1, residual_freedom)
        return {
            "functions": Table.of(
                function=(np.arange(len(self.eigenvalues)) + 1, "function", "{}"),
                eigenvalue=(self.eigenvalues, "eigenvalue", number),
                share=(self.shares, "share", percent),
                canonical_correlation=(self.canonical_correlations, "correlation", "{:.3f}"),
                wilks_lambda=(self.wilks_lambda, "Wilks' lambda", number),
                chi_square=(self.chi_square, "chi-square", "{:,.2f}"),
                degrees_of_freedom=(self.degrees_of_freedom, "df", "{:,}"),
                p_value=(self.p_values, "p", p_value),
            ),
            "raw": _by_function(
                "column",
                np.append(columns, "(constant)"),
                np.vstack([self.raw, self.constants]),
                "{:.6g}",
            ),
            "standardised": _by_function("column", columns, self.standardised),
            "structure": _by_function("column", columns, self.structure),
            "centroids": _by_function("class", self.classes, self.centroids),
            "f_to_remove": Table.of(
                column=(columns, "column", plain),
                f=(self.f_to_remove, f"F({freedom[0]}, {freedom[1]:g})", "{:,.2f}"),
                p_value=(fdtrc(*freedom, self.f_to_remove), "p", p_value),
            ),
        }

    @property
    def shares(self) -> Array:
        """(functions,): of the variance between classes."""
        return self.eigenvalues / (self.eigenvalues.sum() or 1)

    @property
    def overview(self) -> list[str]:
        """What was analysed, and the test of all the functions."""
        first, second = self.rao_degrees_of_freedom
        p = p_value(self.rao_p_value)
        relation = "" if p.startswith("<") else "= "
        lines = [
            f"{self.n_rows:,.0f} rows, {counted(len(self.columns), 'column')} and "
            f"{counted(len(self.classes), 'class')}: Wilks' lambda {number(self.wilks_lambda[0])}, "
            f"F({first}, {number(second)}) = {number(self.rao_f)}, p {relation}{p}."
        ]
        weights = self.task.batch.weights
        if weights is not None and not np.isclose(self.n_rows, np.count_nonzero(weights)):
            lines.append(
                "The tests count a weight as so many rows, and the table has "
                f"{np.count_nonzero(weights):,}. They do not hold for survey weights."
            )
        if self._n_incomplete:
            lines.append(f"Left out for missing numbers: {counted(self._n_incomplete, 'row')}.")
        if self.left_out:
            why = "not numeric, constant or implied by others"
            lines.append(f"Left out as {why}: {listing(self.left_out)}.")
        return lines

    def to_frame(self, table: str = "functions") -> Any:
        """One table, unrounded, as a pandas data frame.

        Parameters
        ----------
        table : {"functions", "raw", "standardised", "structure", "centroids", "f_to_remove"}

        Returns
        -------
        pandas.DataFrame
        """
        if table not in TITLES:
            raise ValueError(f"table must be one of {listing(TITLES, 6)}, not {table!r}.")
        return self.tables[table].to_frame()

    def __repr__(self) -> str:
        parts = (f"{TITLES[name]}\n{each}" for name, each in self.tables.items())
        return "\n\n".join(["\n".join(self.overview), *parts])

    @property
    def _minus_log_lambdas(self) -> Array:
        """Wilks' lambda of functions i onward is the product of their 1 / (1 + eigenvalue)."""
        return np.log1p(self.eigenvalues)[::-1].cumsum()[::-1]

    @property
    def _bartlett_factor(self) -> float:
        """Minus this times the log of Wilks' lambda is close to chi-square (Bartlett 1938)."""
        return self.n_rows - 1 - (len(self.columns) + len(self.classes)) / 2

    @property
    def _rao_root(self) -> float:
        """The root of Wilks' lambda that is close to a beta variable (Rao 1951)."""
        p = len(self.columns)
        q = len(self.classes) - 1
        if p**2 + q**2 <= 5:
            return 1.0
        return float(np.sqrt((p**2 * q**2 - 4) / (p**2 + q**2 - 5)))


def canonical(schema: Schema, batch: Batch) -> Canonical:
    """Analyse the numeric columns, over the rows that have them all."""
    numbers = as_rows(batch.numeric[:])
    complete = np.flatnonzero(~np.isnan(numbers).any(axis=1))
    if not len(complete):
        raise ValueError("Every row has a missing number. Leave out the columns with most gaps.")
    rows = replace(batch.take(complete), numeric=numbers[complete])
    scatters = Scatters.of(Stream.of(rows), schema)
    n_classes = len(scatters.classes)
    if n_classes < 2 or not scatters.scales.any():
        raise ValueError(
            "This needs complete rows of at least 2 classes, and a column that varies."
        )
    wilks = _with_independent_columns(scatters, schema)
    kept = wilks.chosen
    n_rows = float(scatters.counts[0])
    freedom = n_rows - n_classes
    if freedom < len(kept):
        raise ValueError(FEW_WEIGHTS)

    eigenvalues, vectors = _eigenvectors(scatters, wilks)
    raw = vectors * scatters.scales[kept, None] * freedom**0.5
    spreads = np.sqrt(scatters.within_diagonal[kept, None])
    within = np.array([scatters.within(j)[kept] for j in kept])
    centre = scatters.moments.overall()[0][kept]
    names = schema.names_of(Kind.NUMERIC)
    columns = tuple(names[j] for j in kept)
    accounted_for = set(columns) | set(schema.names_of(Kind.IGNORED))
    return Canonical(
        columns=columns,
        left_out=tuple(name for name in schema.names if name not in accounted_for),
        classes=scatters.classes,
        n_rows=n_rows,
        eigenvalues=eigenvalues,
        raw=raw,
        constants=-centre @ raw,
        standardised=vectors * spreads,
        structure=within @ vectors / spreads,
        centroids=(scatters.moments.means[:, kept] - centre) @ raw,
        f_to_remove=wilks.to_remove()[0],
        task=_linear_task(columns, rows, kept, scatters.classes),
        _n_incomplete=len(batch) - len(complete),
    )


def _eigenvectors(scatters: Scatters, wilks: Wilks) -> tuple[Array, Array]:
    """Return the eigenvalues of inv(W) B, and (columns, functions) eigenvectors with v'Wv = 1.

    With B = G'G and inv(W) = UU', they follow from the singular values and vectors of GU.
    """
    n_functions = min(len(scatters.classes) - 1, len(wilks.chosen))
    whitening = wilks.within.inverse
    whitened = scatters.between[:, wilks.chosen] @ whitening
    by_class, singular_values, axes = np.linalg.svd(whitened, full_matrices=False)
    signs = np.where(by_class[0] > 0, -1, 1)  # The first class goes on the negative side.
    vectors = whitening @ axes.T * signs
    return singular_values[:n_functions] ** 2, vectors[:, :n_functions]


def _with_independent_columns(scatters: Scatters, schema: Schema) -> Wilks:
    """Return Wilks' lambda of every column that adds something to those before it."""
    width = len(scatters.scales)
    n_rows = int(scatters.moments.sizes.sum())
    rank = n_rows - len(scatters.classes)
    wilks = Wilks(scatters, min(width, n_rows))
    for j, name in enumerate(schema.names_of(Kind.NUMERIC)):
        if wilks.total.residuals[j] <= TOLERANCE:
            continue
        if len(wilks.chosen) == rank:
            raise ValueError(
                f"{counted(n_rows, 'complete row')} in {len(scatters.classes)} classes allow "
                f"{counted(rank, 'column')}, not {width:,}. Choose some with StepwiseSelector, "
                "but do not quote the p-values of columns that were chosen on these rows."
            )
        if wilks.within.residuals[j] <= TOLERANCE * wilks.total.residuals[j]:
            raise ValueError(
                f"Column {name!r}, alone or with those before it, does not vary within the "
                "classes, so it separates them without error. Leave it out."
            )
        wilks.enter(j)
    return wilks


def _linear_task(columns: tuple[str, ...], rows: Batch, kept: list[int], classes: Array) -> Task:
    """Return linear discriminant analysis of these rows, over the kept numeric columns."""
    labels = Labels(class_indices(rows, classes).clip(0), classes)  # Any others weigh nothing.
    batch = replace(
        rows,
        numeric=rows.numeric[:, kept],
        categorical=Categories.none(len(rows)),
        text=(),
        labels=labels,
    )
    schema = Schema(columns, (Kind.NUMERIC,) * len(columns))
    return Task(Linear(), schema, DecisionRule(), batch)


def _by_function(key: str, names: Array, values: Array, form: Any = "{:.3f}") -> Table:
    """Return (names, functions) values as a table, of which the first functions print."""
    functions = {f"function_{i}": line for i, line in enumerate(values.T, 1)}
    layout = {name: (name.replace("_", " "), form) for name in list(functions)[:_MOST_PRINTED]}
    return Table({key: names} | functions, {key: (key, plain)} | layout)
