"""Applying a model to a batch, a cache-sized span of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from posteriori.kernels import bayes
from posteriori.kernels.threads import in_parallel, spans
from posteriori.model.blocks.base import Scorer
from posteriori.model.errors import explain_not_finite
from posteriori.model.model import Model
from posteriori.statistics.moments import NotFiniteError
from posteriori.tables.batch import Array, Batch
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Schema

_FLOAT64 = np.dtype(np.float64)
_PLAIN_NUMBERS = frozenset({float, int})


def as_numbers(schema: Schema, X: Any) -> Array | None:
    """Return X as a float64 array of all the columns, or None if that takes reading a batch.

    It takes none if X is such an array already, or a dict of a number for each column.
    """
    names = schema.names
    if schema.missing_values or schema.grades:  # Reading a batch gives their gaps and ranks.
        return None
    if type(X) is dict and schema.named and len(X) == len(names):
        cells = X.values() if tuple(X) == names else list(map(X.get, names))
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        return np.fromiter(cells, _FLOAT64, len(names))[None]
    if type(X) is not np.ndarray or schema.named:
        return None
    if X.dtype != _FLOAT64 or not X.flags.aligned or X.shape[1:] != (len(names),):
        return None
    return X


def few_numbers(model: Model, X: Any) -> Array | None:
    """Return X as an array that can stand for a batch, or None if it cannot.

    `posteriors`, `log_posteriors` and `decisions` take such an array. Wrapping a handful of rows
    in a batch and dividing it would take longer than scoring them.
    """
    if model.plain is None:
        return None
    rows = as_numbers(model.schema, X)
    if rows is None:
        return None
    # A stream has a new model for each row, and need not work out its span.
    return rows if len(rows) == 1 or 0 < len(rows) <= model.span else None


def posteriors(model: Model, batch: Batch | Array) -> Array:
    """Return the (rows, classes) posterior probabilities."""
    out = np.empty((len(batch), len(model.classes)))
    return _apply_rule(model, batch, bayes.posteriors, out)


def log_posteriors(model: Model, batch: Batch | Array) -> Array:
    """Return the logarithms of `posteriors`, exact however small the probabilities are."""
    out = np.empty((len(batch), len(model.classes)))
    return _apply_rule(model, batch, bayes.log_posteriors, out)


def log_likelihoods(model: Model, batch: Batch) -> Array:
    """Return the (rows, classes) log-likelihoods, without the priors."""
    return by_rows(model, batch, model.scorer(batch), len(model.classes))


def decisions(model: Model, batch: Batch | Array) -> Array:
    """Return, for each row, the position of the class with the least expected cost."""
    out = np.empty(len(batch), np.int64)
    if model.rule.costs is None:
        return _apply_rule(model, batch, bayes.most_probable, out)

    def cheapest(scores: Array, log_priors: Array, chosen: Array) -> None:
        probabilities = np.empty(scores.shape[::-1])
        bayes.posteriors(scores, log_priors, probabilities)
        chosen[:] = decide(model, probabilities)

    return _apply_rule(model, batch, cheapest, out)


def decide(model: Model, probabilities: Array) -> Array:
    """Return `decisions` from (rows, classes) posteriors. A class without rows is never chosen."""
    if model.costs is None:
        return probabilities.argmax(axis=1)
    expected = probabilities @ model.costs
    expected[:, model.weights == 0] = np.inf
    return expected.argmin(axis=1)


def has_typicality(model: Model) -> bool:
    """Return whether the model has a density of whole rows, which a model of counts lacks."""
    return all(block.has_typicality for block in model.density)


def class_typicality(model: Model, batch: Batch) -> Array:
    """Return the (rows, classes) chance that a row of each class would look at least this odd.

    It is 0 for a class without rows.
    """
    p_values = by_rows(model, batch, model.class_typicality(batch), len(model.classes))
    return np.where(model.weights > 0, p_values, 0.0)


def typicality(model: Model, batch: Batch) -> Array:
    """Return each row's largest `class_typicality` among the classes whose prior is not 0."""
    in_play = model.in_play
    p_values = model.class_typicality(batch, in_play)
    return by_rows(model, batch, lambda span: p_values(span)[in_play].max(axis=0))


def by_rows(model: Model, batch: Batch, score: Scorer, width: int | None = None) -> Array:
    """Gather a scorer's (width, rows) results as (rows, width), or its (rows,) ones as they are."""
    out = np.empty(len(batch) if width is None else (width, len(batch)))
    _each_span(model, batch, lambda span: np.copyto(out[..., span], score(span)))
    return out.T


def _apply_rule(
    model: Model, batch: Batch | Array, rule: Callable[[Array, Array, Array], None], out: Array
) -> Array:
    """Return `out`, filled by `rule(scores, log_priors, out)` for each span of the rows."""
    if not isinstance(batch, Batch):
        assert model.plain is not None
        try:
            rule(model.plain.discriminants(batch), model.log_priors, out)
        except NotFiniteError:
            raise explain_not_finite(model.schema, read_batch(batch, model.schema)) from None
        return out
    score = model.scorer(batch, relative=True)
    log_priors = model.log_priors
    _each_span(model, batch, lambda span: rule(score(span), log_priors, out[span]))
    return out


def _each_span(model: Model, batch: Batch, work: Callable[[slice], Any]) -> None:
    """Do the work on every span of the rows, in parallel, and explain any infinite cell."""
    try:
        in_parallel(work, spans(len(batch), model.span))
    except NotFiniteError:
        raise explain_not_finite(model.schema, batch) from None
