"""What learning in batches holds between one batch and the next."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from posteriori.model.model import Model
from posteriori.model.sample import Sample
from posteriori.tables.batch import Array


class Part(NamedTuple):
    """A sample of some consecutive rows, with their weights as they were after `end` rows."""

    sample: Sample
    end: int


class WaitingRow(NamedTuple):
    record: dict[str, Any]
    position: int  # Of its class.


@dataclass(frozen=True)
class Learner:
    """A model, and perhaps a sample of its history.

    The `parts` cover all of the model's rows, or there are none. Copies keep them. Files and
    pickles do so only if the model's specification says to. `waiting` rows were given one at a
    time, and are not yet in the model or the sample.
    """

    model: Model
    parts: tuple[Part, ...] = ()
    waiting: tuple[WaitingRow, ...] = ()

    @property
    def n_rows(self) -> int:
        """Those that the sample was drawn from."""
        return self.parts[-1].end if self.parts else 0

    @property
    def has_all_rows(self) -> bool:
        return bool(self.parts) and all(part.sample.is_whole for part in self.parts)

    @property
    def class_weights(self) -> Array:
        """(classes,): the total weight of each, with the waiting rows."""
        if not self.waiting:
            return self.model.weights
        fading, count = self.model.specification.fading, len(self.waiting)
        positions = [row.position for row in self.waiting]
        weights = [fading(later) for later in reversed(range(count))]
        added = np.bincount(positions, weights, len(self.model.classes))
        return self.model.weights * fading(count) + added

    @property
    def shareable(self) -> "Learner":
        """What may leave the process."""
        assert not self.waiting
        return self if self.model.specification.keeps_rows else Learner(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.shareable.parts)

    def __deepcopy__(self, _: Any) -> Self:
        return self
