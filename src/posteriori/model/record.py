"""What tuning saw, and how the model has fared since. Together they tell when to tune again."""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.model.state import State, Stored
from posteriori.tables.batch import Array

# New rows are clearly harder if their log loss is this many times tuning's, and beyond chance by
# this many standard errors. Tuning's own figure is a little optimistic, as it chose the views.
_WORSE_LOSS_RATIO = 1.25
_WORSE_STANDARD_ERRORS = 3
_LOSS_VARIANCE_PER_MEAN = 2  # A row's log loss has a variance of up to about twice its mean.


@dataclass(frozen=True)
class TuningRecord:
    """The rows and log loss of tuning, and those of the batches that came later."""

    rows: Array  # (classes,): how many of each it was tuned on. They fade as statistics do.
    loss: float  # The mean log loss of its held-out rows.
    later_rows: float = 0.0  # Those that were scored since, just before they were learned.
    later_loss: float = 0.0  # Their mean log loss.

    def share_unseen(self, wanted: Array) -> float:
        """Return the share of a new sample, with `wanted` rows of each class, that is new."""
        n_seen = np.minimum(self.rows, wanted).sum()
        return float(1 - n_seen / wanted.sum())

    @property
    def is_doing_worse(self) -> bool:
        """Whether new rows are clearly harder to predict, by a one-sided two-sample z-test."""
        tuning_rows = self.rows.sum()
        if min(self.later_rows, tuning_rows) < 1:
            return False
        row_variance = _LOSS_VARIANCE_PER_MEAN * self.later_loss
        standard_error = (row_variance * (1 / self.later_rows + 1 / tuning_rows)) ** 0.5
        threshold = _WORSE_LOSS_RATIO * self.loss + _WORSE_STANDARD_ERRORS * standard_error
        return bool(self.later_loss > threshold)

    def after(self, kept: float, n_rows: float, total_loss: float) -> "TuningRecord":
        """Return it with more scored rows, and with the share `kept` of those scored before."""
        earlier_rows = kept * self.later_rows
        later_rows = earlier_rows + n_rows
        later_loss = (earlier_rows * self.later_loss + total_loss) / later_rows
        return replace(self, later_rows=later_rows, later_loss=later_loss)

    def scaled(self, factor: float) -> "TuningRecord":
        """Return it with its counts of rows faded by the factor."""
        return replace(self, rows=self.rows * factor, later_rows=self.later_rows * factor)

    def state(self) -> Stored:
        losses = np.array([self.loss, self.later_rows, self.later_loss], float)
        return {"rows": self.rows, "losses": losses}

    @staticmethod
    def restore(state: State) -> "TuningRecord":
        loss, later_rows, later_loss = state.floats("losses", 3, least=0).tolist()
        rows = state.floats("rows", "classes", least=0)
        return TuningRecord(rows, loss, later_rows, later_loss)
