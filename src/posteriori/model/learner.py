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
    """A row that was given alone, and will be learned with others as a batch."""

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
        """The number of rows that the sample was drawn from, or 0 if there is no sample."""
        return self.parts[-1].end if self.parts else 0

    @property
    def has_all_rows(self) -> bool:
        """Whether the sample holds every row that the model has learned."""
        return bool(self.parts) and all(part.sample.is_whole for part in self.parts)

    @property
    def class_weights(self) -> Array:
        """(classes,): the total weight of each, with the waiting rows."""
        if not self.waiting:
            return self.model.weights
        fading = self.model.specification.fading
        n_waiting = len(self.waiting)
        labels = [row.position for row in self.waiting]
        # Each row has faded by the number of rows that came after it.
        weights = [fading(n_later) for n_later in reversed(range(n_waiting))]
        added = np.bincount(labels, weights=weights, minlength=len(self.model.classes))
        return self.model.weights * fading(n_waiting) + added

    @property
    def shareable(self) -> "Learner":
        """What may be saved or pickled: the model, and its sample only under `keep_rows`."""
        assert not self.waiting
        return self if self.model.specification.keeps_rows else Learner(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.shareable.parts)

    def __deepcopy__(self, _: Any) -> Self:
        # It is immutable, and the default would copy through `__reduce__` and lose the sample.
        return self
