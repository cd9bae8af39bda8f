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
_OK, _NOVEL, _AMBIGUOUS, _EMPTY = range(len(_STATUSES))
_MOST_CELLS = 2**19  # Of results at a time, since a batch of short rows may meet many classes.


@dataclass(frozen=True)
class Predictor:
    """`kept` goes from a column's name in the output to its name in the data."""

    model: Model
    min_typicality: float | None = None
    min_probability: float | None = None
    top: int | None = None
    class_typicality: bool = False
    kept: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        thresholds = {"typicality": self.min_typicality, "probability": self.min_probability}
        for name, value in thresholds.items():
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"--min-{name} must be from 0 to 1, not {value:g}.")
        if prediction.has_typicality(self.model):
            return
        if self.min_typicality is not None:
            raise ValueError("A model of counts has no typicality. Leave out --min-typicality.")
        if self.class_typicality:
            raise ValueError("A model of counts has no typicality. Leave out --class-typicality.")

    def keeping(self, files: Files, names: Sequence[str]) -> "Predictor":
        """Return a predictor that has these columns copied, renamed if their names are taken."""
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
        """Yield one row of results for each row of the files, in order."""
        size = _MOST_CELLS // max(len(self._names), len(self.model.classes))
        keep = list(self.kept.values())
        unseen = Unseen()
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
    def _may_abstain(self) -> bool:
        return self.min_typicality is not None or self.min_probability is not None

    @cached_property
    def _names(self) -> list[str]:
        """The names of the results, in the order in which `_columns` gives them."""
        names = ["prediction"]
        if self.top:
            keys = list(range(1, min(self.top, len(self.model.classes)) + 1))
            for rank in keys:
                names += [f"class_{rank}", f"p_{rank}"]
        else:
            keys = self.model.classes.tolist()
            names += [f"p_{label}" for label in keys]
        if prediction.has_typicality(self.model):
            names.append("typicality")
        if self.class_typicality:
            names += [f"typicality_{key}" for key in keys]
        if self._may_abstain:
            names.append("status")
        return names

    def _columns(self, batch: Batch) -> list[Any]:
        classes = self.model.classes
        probabilities = prediction.posteriors(self.model, batch)
        chosen = prediction.decide(self.model, probabilities)
        columns: list[Any] = []
        ranking = None
        if self.top:
            # Logarithms keep the order of classes whose probabilities have rounded to 0.
            logs = prediction.log_posteriors(self.model, batch)
            ranking = np.argsort(-logs, axis=1, kind="stable")[:, : self.top]
            pairs = zip(ranking.T.copy(), _by_class(probabilities, ranking), strict=True)
            for positions, shares in pairs:
                columns += [Labels(positions, classes), shares]
        else:
            columns += _by_class(probabilities, None)
        typicality = None
        if prediction.has_typicality(self.model):
            typicality = prediction.typicality(self.model, batch)
            columns.append(typicality)
        if self.class_typicality:
            columns += _by_class(prediction.class_typicality(self.model, batch), ranking)
        if self._may_abstain:
            status = self._status(batch, probabilities, typicality)
            chosen[status != _OK] = -1
            columns.append(Labels(status, _STATUSES))
        return [Labels(chosen, classes), *columns]

    def _status(self, batch: Batch, probabilities: Array, typicality: Array) -> Array:
        """Return each row's position in `_STATUSES`."""
        status = np.full(len(batch), _OK)
        if self.min_probability:
            status[probabilities.max(axis=1) < self.min_probability] = _AMBIGUOUS
        if self.min_typicality:  # Novel prevails, as such a row is often ambiguous too.
            status[typicality < self.min_typicality] = _NOVEL
            status[self._is_empty(batch)] = _EMPTY
        return status

    def _is_empty(self, batch: Batch) -> Array:
        """Return which rows have no number, known category or word to vouch for them."""
        n_known = [len(levels) for levels in self.model.levels.values()]
        codes = batch.categorical.codes
        filled = ~np.isnan(np.asarray(batch.numeric)).all(axis=1)
        filled |= ((codes >= 0) & (codes < n_known)).any(axis=1)
        for bag in batch.text:
            filled |= np.diff(bag.counts.indptr) > 0
        return ~filled


def _by_class(values: Array, ranking: Array | None) -> list[Array]:
    """Return (rows, classes) values as a column for each class, or for each place of a ranking."""
    if ranking is not None:
        values = np.take_along_axis(values, ranking, axis=1)
    return list(values.T.copy())


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
