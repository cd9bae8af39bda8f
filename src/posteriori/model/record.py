"""What tuning saw, and how the model has fared since. Together they tell when to tune again."""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.model.state import State, Stored
from posteriori.tables.batch import Array

# New rows are clearly harder if their log loss is this many times tuning's, and beyond chance by
# this many standard errors. Tuning's own figure is a little optimistic, as it chose the views.
_CLEARLY_WORSE = 1.25
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class TuningRecord:
    rows: Array  # (classes,): how many of each it was tuned on. They fade as statistics do.
    loss: float  # The mean log loss of its held-out rows.
    later_rows: float = 0.0  # Those that were scored since, just before they were learned.
    later_loss: float = 0.0  # Their mean log loss.

    def share_unseen(self, wanted: Array) -> float:
        """Return the share that it has not seen of a new sample, of `wanted` rows a class."""
        return float(1 - np.minimum(self.rows, wanted).sum() / wanted.sum())

    @property
    def is_doing_worse(self) -> bool:
        """Whether new rows are clearly harder to predict, as they are if they have changed."""
        if min(self.later_rows, self.rows.sum()) < 1:
            return False
        # A row's log loss has a variance of up to about twice its mean.
        variance = 2 * self.later_loss * (1 / self.later_rows + 1 / self.rows.sum())
        return bool(self.later_loss > _CLEARLY_WORSE * self.loss + _STANDARD_ERRORS * variance**0.5)

    def after(self, kept: float, n_rows: float, total_loss: float) -> "TuningRecord":
        """With more scored rows, and this share `kept` of the earlier ones."""
        earlier = kept * self.later_rows
        mean = (earlier * self.later_loss + total_loss) / (earlier + n_rows)
        return replace(self, later_rows=earlier + n_rows, later_loss=mean)

    def scaled(self, factor: float) -> "TuningRecord":
        return replace(self, rows=self.rows * factor, later_rows=self.later_rows * factor)

    def state(self) -> Stored:
        losses = np.array([self.loss, self.later_rows, self.later_loss], float)
        return {"rows": self.rows, "losses": losses}

    @staticmethod
    def restore(state: State) -> "TuningRecord":
        losses = state.floats("losses", 3, least=0).tolist()
        return TuningRecord(state.floats("rows", "classes", least=0), *losses)
