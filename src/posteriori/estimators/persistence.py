"""How an estimator is saved by skops, which is MLflow's default format.

skops loads only the types that its user lists as trusted. It gets what was learned as the bytes
of a model file, so the list is the estimator's type alone, and every array is checked on loading.
"""

import copyreg
from typing import Any

from sklearn.base import BaseEstimator

from posteriori.storage.file import learner_from_bytes, learner_to_bytes


class Persistent(BaseEstimator):  # type: ignore[misc]
    """An estimator that keeps what it has learned in `_learner`."""

    def _catch_up(self) -> None:
        """Learn any rows that are still waiting, since no file, pickle or copy holds those."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        state = dict(super().__getstate__())
        if state.get("_learner") is not None:
            state["_learner"] = learner_to_bytes(state["_learner"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_learner"), bytes):
            state = state | {"_learner": learner_from_bytes(state["_learner"], "The saved model")}
        super().__setstate__(state)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Give pickles and copies the objects themselves: it is quicker, and suits any label."""
        self._catch_up()
        new = copyreg.__newobj__  # type: ignore[attr-defined]
        return new, (type(self),), super().__getstate__()
