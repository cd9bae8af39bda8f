"""Choosing columns one at a time by Wilks' lambda."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from posteriori.analysis.tabular import Table
from posteriori.analysis.wilks import Scatters, Wilks
from posteriori.analysis.wording import number, p_value, plain
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source, Stream


@dataclass(frozen=True)
class Selection:
    """`order` holds positions among the schema's numeric columns. Other kinds are all kept."""

    schema: Schema
    order: Array
    steps: Table

    @property
    def positions(self) -> Array:
        """Of the chosen columns in the schema, as they entered."""
        return np.array(self.schema.positions(Kind.NUMERIC))[self.order]

    @property
    def kept(self) -> Array:
        """(columns,): whether each is still used."""
        kept = np.array([kind not in (Kind.NUMERIC, Kind.IGNORED) for kind in self.schema.kinds])
        kept[self.positions] = True
        return kept

    def narrowed(self, ignored: Collection[str] = ()) -> Schema:
        """Return the schema of just the columns in use, and of these ignored ones."""
        schema = self.schema
        kept = [j for j, used in enumerate(self.kept) if used or schema.names[j] in ignored]
        return replace(
            schema,
            names=tuple(schema.names[j] for j in kept),
            kinds=tuple(schema.kinds[j] for j in kept),
            reasons={name: schema.reasons[name] for name in ignored},
        )

    def narrow(self, batch: Batch) -> Batch:
        """Return a batch of the whole schema as one of `narrowed`."""
        numeric = batch.numeric
        columns = np.sort(self.order)
        if isinstance(numeric, Sparse):
            return replace(batch, numeric=Sparse(numeric.matrix[:, columns]))
        return replace(batch, numeric=np.asarray(numeric[:]).take(columns, axis=1))

    def rows(self, source: Source) -> Source:
        """The source, with every batch narrowed."""
        return _Narrowed(source, self)


@dataclass(frozen=True)
class _Narrowed:
    source: Source
    selection: Selection

    def reduce(self, summarise: Any, combine: Any) -> Any:
        narrow = self.selection.narrow
        return self.source.reduce(lambda batch: summarise(narrow(batch)), combine)


class _Step(NamedTuple):
    action: str
    column: int  # Its position among the numeric columns.
    wilks_lambda: float
    f: float
    p_value: float
    # A column enters as the best of many, so its p-value is multiplied by their number.
    adjusted_p_value: float = np.nan


@dataclass(frozen=True)
class Stepwise:
    """The settings of `StepwiseSelector`."""

    alpha: float = 0.05
    max_columns: int | None = None
    direction: str = "both"

    def __post_init__(self) -> None:
        most: Any = self.max_columns
        if not isinstance(self.alpha, Real) or not 0 < self.alpha <= 1:
            raise ValueError(f"alpha must be above 0 and at most 1, not {self.alpha!r}.")
        if most is not None and (not isinstance(most, Integral) or int(most) < 1):
            raise ValueError(f"max_columns must be None or a positive integer, not {most!r}.")
        if self.direction not in ("both", "forward"):
            raise ValueError(f'direction must be "both" or "forward", not {self.direction!r}.')

    def select(self, source: Source, schema: Schema) -> Selection:
        """One pass gathers the statistics, and every step is worked out from them."""
        steps, order = self._search(Scatters.of(source, schema))
        names = np.array(schema.names_of(Kind.NUMERIC), object)
        table = Table.of(
            step=(np.arange(len(steps)) + 1, "step", "{}"),
            action=([step.action for step in steps], "action", plain),
            column=(names[[step.column for step in steps]], "column", plain),
            wilks_lambda=([step.wilks_lambda for step in steps], "Wilks' lambda", number),
            f=([step.f for step in steps], "F", "{:,.2f}"),
            p_value=([step.p_value for step in steps], "p", p_value),
            adjusted_p_value=([step.adjusted_p_value for step in steps], "adjusted p", p_value),
        )
        return Selection(schema, np.array(order), table)

    def __call__(
        self, schema: Schema, batch: Batch, seen: Array, held: Array
    ) -> tuple[Schema, Batch, Batch]:
        """As the `prepare` of a task."""
        training = batch.take(seen)
        selection = self.select(Stream.of(training), schema)
        return selection.narrowed(), selection.narrow(training), selection.narrow(batch.take(held))

    def _search(self, scatters: Scatters) -> tuple[list[_Step], list[int]]:
        """Return the steps, and the positions of the columns that remain, as they entered."""
        n_classes = len(scatters.classes)
        n_candidates = int(np.count_nonzero(scatters.scales))
        n_rows = int(scatters.moments.sizes.sum())
        most = min(n_candidates, n_rows, self.max_columns or n_rows)
        alpha = self.alpha
        rank = scatters.counts.max() - n_classes
        if self.max_columns is None and n_candidates >= max(rank, 1):
            # Among so many, some column always passes the plain test, until the fit is perfect.
            alpha /= n_candidates

        wilks = Wilks(scatters, most)
        steps: list[_Step] = []
        # With missing cells the tests differ in their rows, so steps could go round in a circle.
        visited: set[frozenset[int]] = set()
        while (chosen := frozenset(wilks.chosen)) not in visited:
            visited.add(chosen)
            if self.direction == "both" and len(chosen) > 1:
                f, freedom = wilks.to_remove()
                weakest = f.argmin()
                p = _f_tail(f[weakest], n_classes, freedom[weakest])
                if p > alpha:
                    column = wilks.chosen[weakest]
                    wilks.remove(column)
                    steps.append(_Step("remove", column, wilks.value, f[weakest], p))
                    continue
            f, freedom = wilks.to_enter()
            best = int(f.argmax())
            p = _f_tail(f[best], n_classes, freedom[best])
            if len(chosen) == most or not f[best] or (chosen and p > alpha):
                break
            wilks.enter(best)
            bonferroni = min(p * (n_candidates - len(chosen)), 1.0)
            steps.append(_Step("enter", best, wilks.value, f[best], p, bonferroni))
        if not steps:  # Nothing varies or differs, but a classifier still needs a column.
            return [_Step("enter", 0, 1.0, 0.0, 1.0, 1.0)], [0]
        return steps, wilks.chosen


def _f_tail(f: float, n_classes: int, freedom: float) -> float:
    """Return the p-value of a partial F with these residual degrees of freedom."""
    from scipy.special import fdtrc

    return float(fdtrc(max(n_classes - 1, 1), max(freedom, 1), f))
