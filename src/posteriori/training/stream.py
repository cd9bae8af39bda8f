"""Tuning again as batches arrive, since settings chosen on the first few rows would not do."""

from dataclasses import dataclass, replace

from posteriori.model.model import Model, Recipe, capacity
from posteriori.model.rule import Rule
from posteriori.tables.batch import Batch
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.schema import Schema
from posteriori.tables.source import Stream
from posteriori.training import tuned

_GROWTH = 1.25


@dataclass(frozen=True)
class Backlog:
    """The rows since `base`, kept in memory until they fill a tuning sample. Never saved."""

    base: Model | None = None
    batches: tuple[Batch, ...] = ()
    rows: int = 0  # Kept, since counting them anew would make row-by-row streams quadratic.
    tuned_at: int = 0  # How many of them there were at the last tuning.

    def add(
        self, model: Model | None, batch: Batch, recipe: Recipe, schema: Schema, rule: Rule
    ) -> tuple[Model, "Backlog | None"]:
        """The model with the batch, and the backlog that is still worth keeping."""
        rows, full = self.rows + len(batch), capacity(schema)
        settled = self.base.tuning.rows if self.base and self.base.tuning else 0
        if model and 2 * settled > full:  # No sample could be much larger than the one it had.
            return tuned.update(model, Stream.of(batch)), None
        # A copy, because the caller may reuse its buffer for the next batch.
        batches = (*self.batches, batch if rows >= full else compact(batch))
        if model and rows < min(full, max(_GROWTH * self.tuned_at, 2 * settled)):
            model = tuned.update(model, Stream.of(batch), retune=False)
            return model, replace(self, batches=batches, rows=rows)
        earlier = (concatenate(self.batches),) if self.batches else ()
        source = Stream.of(*earlier, replace(batch, start=rows - len(batch)))
        if self.base:
            model = tuned.update(replace(self.base, rule=rule), source)
        else:
            model = tuned.fit(recipe, schema, rule, source)
        return model, Backlog(self.base, batches, rows, rows) if rows < full else None
