"""The table that predict writes."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.cli.terminal import notice
from posteriori.files.output import Results
from posteriori.files.table import Files
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.known import Unseen
from posteriori.tables.names import find_column

_STATUSES = np.array(["ok", "novel", "ambiguous", "empty"], object)
_MOST_CELLS = 2**19  # Of results at a time, since a batch of short rows may meet many classes.


@dataclass(frozen=True)
class Predictor:
    """`kept` goes from a column's name in the output to its name in the data."""

    model: Model
    min_typicality: float | None = None
    min_probability: float | None = None
    kept: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in (
            ("typicality", self.min_typicality),
            ("probability", self.min_probability),
        ):
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"--min-{name} must be from 0 to 1, not {value:g}.")
        if self.min_typicality is not None and not self._has_typicality:
            raise ValueError("A model of counts has no typicality. Leave out --min-typicality.")

    def keeping(self, files: Files, names: Sequence[str]) -> "Predictor":
        """With these columns copied through, under another name if theirs is taken."""
        columns = dict.fromkeys(files.columns[find_column(name, files.columns)] for name in names)
        kept: dict[str, str] = {}
        for column in columns:
            name = column
            if name in self._names:
                name = unused_name(f"input_{column}", {*columns, *kept})
                notice(f"The output has its own {column!r}, so the kept one is called {name!r}.")
            kept[name] = column
        return replace(self, kept=kept)

    def stream(
        self, files: Files, progress: Callable[[float], None] | None = None
    ) -> Generator[Results]:
        """One row for each row of the files, in order."""
        size = _MOST_CELLS // len(self._names)
        keep, unseen = list(self.kept.values()), Unseen()
        known = self.model.known
        for batch, cells in files.batches_keeping(self.model.schema, keep, progress=progress):
            batch = known.align(batch)
            unseen += known.unseen(batch)
            kept = dict(zip(self.kept, cells.values(), strict=True))
            for start in range(0, len(batch), size):
                span = slice(start, start + size)
                part = replace(batch.take(span), start=batch.start + start)
                found = dict(zip(self._names, self._columns(part), strict=True))
                yield {name: column[span] for name, column in kept.items()} | found
        files.note(*unseen.notices())

    def whole(self, files: Files) -> list[Results]:
        return list(self.stream(files))

    @property
    def _has_typicality(self) -> bool:
        return all(block.has_typicality for block in self.model.density)

    @property
    def _may_abstain(self) -> bool:
        return self.min_typicality is not None or self.min_probability is not None

    @cached_property
    def _names(self) -> list[str]:
        shares = [f"p_{label}" for label in self.model.classes.tolist()]
        extras = ["typicality"] * self._has_typicality + ["status"] * self._may_abstain
        return ["prediction", *shares, *extras]

    def _columns(self, batch: Batch) -> list[Any]:
        probabilities = prediction.posteriors(self.model, batch)
        chosen = prediction.decide(self.model, probabilities)
        extras: list[Any] = []
        if self._has_typicality:
            extras.append(prediction.typicality(self.model, batch))
        if self._may_abstain:
            status = np.where(probabilities.max(axis=1) < (self.min_probability or 0), 2, 0)
            if self.min_typicality:  # Novel comes first, as such a row is often ambiguous too.
                status[extras[0] < self.min_typicality] = 1
                status[self._is_empty(batch)] = 3
            chosen[status > 0] = -1
            extras.append(Labels(status, _STATUSES))
        return [Labels(chosen, self.model.classes), *probabilities.T.copy(), *extras]

    def _is_empty(self, batch: Batch) -> Array:
        """Rows with no number, known category or word. Nothing vouches that they are typical."""
        n_known = [len(levels) for levels in self.model.levels.values()]
        codes = batch.categorical.codes
        filled = ~np.isnan(np.asarray(batch.numeric)).all(axis=1) | (
            (codes >= 0) & (codes < n_known)
        ).any(axis=1)
        for bag in batch.text:
            filled |= np.diff(bag.counts.indptr) > 0
        return ~filled


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
