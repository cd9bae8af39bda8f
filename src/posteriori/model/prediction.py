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
    """(rows, all the columns), if X is that already in float64, or a dict of a number for each."""
    names = schema.names
    if schema.missing_values or schema.grades:  # Reading a batch gives their gaps and ranks.
        return None
    if type(X) is dict and schema.named and len(X) == len(names):
        cells = X.values() if tuple(X) == names else list(map(X.get, names))
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        return np.fromiter(cells, _FLOAT64, len(names))[None]
    is_plain = type(X) is np.ndarray and X.dtype == _FLOAT64 and X.flags.aligned
    return X if is_plain and X.shape[1:] == (len(names),) and not schema.named else None


def few_numbers(model: Model, X: Any) -> Array | None:
    """X as an array that can stand for a batch in `posteriors`, `log_posteriors` and `decisions`.

    Wrapping a handful of rows in a batch and dividing it would take longer than scoring them.
    """
    rows = None if model.plain is None else as_numbers(model.schema, X)
    # A stream has a new model for each row, and need not work out its span.
    return rows if rows is not None and (len(rows) == 1 or 0 < len(rows) <= model.span) else None


def posteriors(model: Model, batch: Batch | Array) -> Array:
    """(rows, classes)."""
    return _apply_rule(model, batch, bayes.posteriors, np.empty((len(batch), len(model.classes))))


def log_posteriors(model: Model, batch: Batch | Array) -> Array:
    """(rows, classes), exact however small the probabilities."""
    out = np.empty((len(batch), len(model.classes)))
    return _apply_rule(model, batch, bayes.log_posteriors, out)


def log_likelihoods(model: Model, batch: Batch) -> Array:
    """(rows, classes). Adding `model.log_priors` gives the joint log-probabilities."""
    return by_rows(model, batch, model.scorer(batch), len(model.classes))


def decisions(model: Model, batch: Batch | Array) -> Array:
    """(rows,): the position of the class with the least expected cost."""
    out = np.empty(len(batch), np.int64)
    if model.rule.costs is None:
        return _apply_rule(model, batch, bayes.most_probable, out)

    def cheapest(scores: Array, log_priors: Array, chosen: Array) -> None:
        probabilities = np.empty(scores.shape[::-1])
        bayes.posteriors(scores, log_priors, probabilities)
        chosen[:] = decide(model, probabilities)

    return _apply_rule(model, batch, cheapest, out)


def decide(model: Model, probabilities: Array) -> Array:
    """As `decisions`, from (rows, classes) posteriors."""
    if model.costs is None:
        return probabilities.argmax(axis=1)
    expected = probabilities @ model.costs
    expected[:, model.weights == 0] = np.inf
    return expected.argmin(axis=1)


def has_typicality(model: Model) -> bool:
    """Return whether the model has a density of whole rows, which a model of counts lacks."""
    return all(block.has_typicality for block in model.density)


def class_typicality(model: Model, batch: Batch) -> Array:
    """(rows, classes): the chance that a row of each class would look at least this odd.

    It is 0 for a class without rows.
    """
    p_values = by_rows(model, batch, model.class_typicality(batch), len(model.classes))
    return p_values * (model.weights > 0)


def typicality(model: Model, batch: Batch) -> Array:
    """(rows,): the largest `class_typicality` among the classes whose prior is not 0."""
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
    if not isinstance(batch, Batch):
        assert model.plain is not None
        try:
            rule(model.plain.discriminants(batch), model.log_priors, out)
        except NotFiniteError:
            raise explain_not_finite(model.schema, read_batch(batch, model.schema)) from None
        return out
    score, log_priors = model.scorer(batch, relative=True), model.log_priors
    _each_span(model, batch, lambda span: rule(score(span), log_priors, out[span]))
    return out


def _each_span(model: Model, batch: Batch, work: Callable[[slice], Any]) -> None:
    try:
        in_parallel(work, spans(len(batch), model.span))
    except NotFiniteError:
        raise explain_not_finite(model.schema, batch) from None
