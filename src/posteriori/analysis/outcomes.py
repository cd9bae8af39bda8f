"""Gathering what models say of labelled rows, a span of rows at a time."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from posteriori.kernels.threads import spans
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.model.summary import n_parameters
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate

_SPAN_CELLS = 2**19  # Predictions times classes at a time: 4 MB an array.
# Arrays of predictions by classes are kept up to 256 MB each, and at any size for few classes.
_MOST_KEPT_CELLS = 2**25
_FEW_CLASSES = 32


class Outcomes:
    """The arrays that `Measures` takes. Predictions must arrive in the order of `truth`.

    `priors` replace those of each model. `ranking_priors` do so only for ranking rows.
    Typicality costs more than the posteriors do, so it is gathered only on request.
    """

    def __init__(
        self,
        classes: Array,
        truth: Array,
        priors: Array | None = None,
        ranking_priors: Array | None = None,
        with_typicality: bool = False,
    ) -> None:
        self._classes = classes
        self._truth = np.array(truth, np.int64)
        self._priors = priors
        self._ranking_priors = ranking_priors
        self._with_typicality = with_typicality and self._keeps_all_classes
        self._in_play = np.zeros(len(classes), bool)
        self._span = _SPAN_CELLS // len(classes) + 1
        self._n_recorded = 0
        self._parts: dict[str, list[Array]] = defaultdict(list)
        self._parameter_counts: list[int] = []

    @property
    def n_parameters(self) -> int:
        """The median over the models."""
        return int(np.median(self._parameter_counts))

    def add(self, model: Model, batch: Batch) -> None:
        """Record the model's predictions of these rows."""
        self._parameter_counts.append(n_parameters(model))
        if self._priors is not None:
            model = _with_priors(model, self._priors)
        for span in spans(len(batch), self._span):
            rows = batch.take(span)
            self._record(model, prediction.log_posteriors(model, rows))
            if self._ranking_priors is not None and self._keeps_all_classes:
                logs = prediction.log_posteriors(_with_priors(model, self._ranking_priors), rows)
                self._parts["comparable_log_posterior"].append(logs)
            if self._with_typicality and prediction.has_typicality(model):
                p_values = np.zeros((len(rows), len(self._classes)))
                positions = locate(self._classes, model.classes)
                p_values[:, positions] = prediction.class_typicality(model, rows)
                self._parts["typicality_table"].append(p_values)

    def add_posteriors(self, model: Model, posteriors: Array) -> None:
        """Record (rows, classes) posteriors, to be decided on by the model's costs."""
        self._parameter_counts.append(n_parameters(model))
        with np.errstate(divide="ignore"):
            for span in spans(len(posteriors), self._span):
                self._record(model, np.log(posteriors[span]))

    def arrays(self, order: Array | slice = slice(None)) -> dict[str, Any]:
        """Return the arrays by name, with the predictions in this order."""
        joined = {name: np.concatenate(parts)[order] for name, parts in self._parts.items()}
        return joined | {"truth": self._truth[order], "in_play": self._in_play}

    @property
    def _keeps_all_classes(self) -> bool:
        n_classes = len(self._classes)
        return n_classes <= _FEW_CLASSES or n_classes * len(self._truth) <= _MOST_KEPT_CELLS

    def _record(self, model: Model, model_logs: Array) -> None:
        """Record log posteriors over the model's classes, which may be only some of all."""
        n_rows = len(model_logs)
        rows = np.arange(n_rows)
        truth = self._truth[self._n_recorded : self._n_recorded + n_rows]
        self._n_recorded += n_rows

        positions = locate(self._classes, model.classes)
        self._in_play[positions] |= model.in_play
        logs = np.full((n_rows, len(self._classes)), -np.inf)
        logs[:, positions] = model_logs
        posteriors = np.exp(logs)
        favourite = logs.argmax(axis=1)
        errors = posteriors.copy()
        errors[rows, truth] -= 1

        parts = self._parts
        parts["predicted"].append(positions[prediction.decide(model, posteriors[:, positions])])
        parts["favourite"].append(favourite)
        parts["confidence"].append(posteriors[rows, favourite])
        parts["log_truth"].append(logs[rows, truth])
        parts["squared_error"].append(np.einsum("rk,rk->r", errors, errors))
        if self._keeps_all_classes:
            parts["log_posterior"].append(logs)


def _with_priors(model: Model, priors: Array) -> Model:
    return replace(model, rule=replace(model.rule, priors=priors.tolist()))
