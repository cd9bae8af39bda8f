"""Scoring a model on labelled rows, and refitting it and its rivals on folds."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from posteriori.analysis import jackknife
from posteriori.analysis.design import Design
from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.leave_one_out import leave_one_out
from posteriori.analysis.outcomes import Outcomes
from posteriori.analysis.splits import Splits
from posteriori.analysis.task import Fold, Task, labels_of
from posteriori.model.model import Model
from posteriori.model.specification import Search
from posteriori.model.wording import listing
from posteriori.specifications import Linear, Naive, Quadratic, Tuned
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact
from posteriori.tables.levels import locate, unite
from posteriori.tables.schema import Kind

FAMILIES = {"full": Quadratic, "shared": Linear, "naive": Naive, "tuned": Tuned}
MOST_REFITS = 1000  # For leave-one-out without a closed form. So many tunings take minutes.
# Nobody asked for the rivals, so they must not cost much time or memory.
_MOST_RIVAL_TUNINGS = 30
_MOST_RIVAL_CELLS = 2**23  # Of covariances: 64 MB.
_NOTABLE_ACCURACY = 0.05  # About the sampling error of an accuracy from 100 rows.


def score(model: Model, batch: Batch, positive: Any = None) -> Evaluation:
    """Evaluate a fitted model. Rows of a class that it does not know count as wrong."""
    if batch.weights is not None and not batch.weights.any():
        raise ValueError("There is nothing to score: every weight is zero.")
    rows = np.arange(len(batch)) if batch.weights is None else np.flatnonzero(batch.weights)
    design = Design.of(batch, rows)
    labels = labels_of(batch)
    classes, model_positions, label_positions = unite(model.classes, labels.classes)
    outcomes = Outcomes(classes, label_positions[labels.codes[rows]], with_typicality=True)
    outcomes.add(model, batch if len(rows) == len(batch) else batch.take(rows))
    costs = None
    if model.costs is not None:
        costs = 1.0 - np.eye(len(classes))
        costs[np.ix_(model_positions, model_positions)] = model.costs
    return Evaluation(
        name=model.specification.name,
        method="scored as fitted",
        n_parameters=outcomes.n_parameters,
        classes=classes,
        design=design,
        costs=costs,
        frequencies=None if batch.weights is None else design.weights,
        case=_position_of_positive(classes, positive),
        **outcomes.arrays(),
    )


def cross_validate(
    task: Task, splits: Splits, positive: Any = None, folds: Iterable[Fold] | None = None
) -> Evaluation:
    """Evaluate held-out rows under the models that did not see them: `folds`, if at hand."""
    case = _position_of_positive(task.classes, positive)
    outcomes = _blank_outcomes(task, splits, with_typicality=True)
    if _has_closed_form(task, splits):
        outcomes.add_posteriors(task.fit(), leave_one_out(task))
    else:
        _check_refits(task, splits)
        for model, held in folds or (task.fold(*pair) for pair in splits):
            outcomes.add(model, held)
    found = _evaluation(task, splits, outcomes, case)
    # A copy, since the caller may change its table before it asks for what is worked out later.
    kept = replace(task, batch=compact(task.batch))
    if _has_closed_form(task, splits):
        typicality = partial(jackknife.class_typicality, kept, MOST_REFITS)
        found = replace(found, typicality_table=typicality)
    if type(task.specification) in FAMILIES.values():
        found = replace(found, _compare=partial(_compare, kept, splits))
    return found


def uneven_folds_warning(found: Evaluation) -> str | None:
    """Return a warning if the priors of a splitter's folds cost the model much of its accuracy."""
    if found.comparable_log_posterior is None:
        return None
    as_split = found.design.mean(found.favourite == found.truth)
    comparable = found.design.mean(found.comparable_log_posterior.argmax(axis=1) == found.truth)
    if comparable - as_split < _NOTABLE_ACCURACY:
        return None
    return (
        "These folds differ in their class shares, so each is judged by priors that lean against "
        f"it: the likeliest class is right for {as_split:.0%} of the rows, and for "
        f"{comparable:.0%} under the priors of all the rows. Give cv a number of folds, which uses "
        "those."
    )


def _position_of_positive(classes: Array, positive: Any) -> int:
    """Return the position of the class to detect, which is the last unless one is named."""
    if positive is None:
        return len(classes) - 1
    position = int(locate(classes, np.array([positive], object))[0])
    if position < 0 or len(classes) != 2:
        raise ValueError(
            f"The positive class must be one of two, but it is {positive!r} and the classes are "
            f"{listing(classes)}."
        )
    return position


def _has_closed_form(task: Task, splits: Splits) -> bool:
    """A tuned model has none that is honest, since each row had a say in its settings."""
    is_plain = task.prepare is None and task.batch.weights is None and task.batch.groups is None
    return splits.is_exhaustive and is_plain and not isinstance(task.specification, Search)


def _check_refits(task: Task, splits: Splits) -> None:
    """Refuse a leave-one-out that would take too long, unless a splitter spelled it out."""
    if not splits.is_exhaustive or splits.is_given or len(splits) <= MOST_REFITS:
        return
    advice = "Use folds"
    if not task.is_sample:
        advice += ", or a textbook model with no weights, groups or earlier steps"
    raise ValueError(
        f"Leave-one-out would fit {len(splits):,} models, and its limit is {MOST_REFITS:,}. "
        f"{advice}."
    )


def _blank_outcomes(task: Task, splits: Splits, with_typicality: bool = False) -> Outcomes:
    """Return a record for the held-out rows, which knows the priors to judge them by.

    Holding rows out makes their classes rarer among the rest. With each fold's own priors, a
    model that knows nothing would thus do worse than chance.
    """
    blank = partial(
        Outcomes, task.classes, task.truth[splits.held], with_typicality=with_typicality
    )
    if not splits.is_complementary:
        return blank()
    if splits.is_given and not splits.is_exhaustive:
        # Scores stay those that scikit-learn gets from this splitter. Its AUC is taken within
        # each fold, where priors do not matter, while ours ranks the rows of all folds together.
        return blank(ranking_priors=task.estimated_priors)
    return blank(priors=task.estimated_priors)


def _evaluation(task: Task, splits: Splits, outcomes: Outcomes, case: int) -> Evaluation:
    """Return the evaluation, with the predictions in the order of their rows."""
    order = np.argsort(splits.held, kind="stable")
    design = Design.of(task.batch, splits.held[order])
    weights_are_counts = task.batch.weights is not None and not task.is_sample
    return Evaluation(
        name=task.specification.name,
        method=splits.method,
        n_parameters=outcomes.n_parameters,
        classes=task.classes,
        design=design,
        costs=task.rule.cost_matrix(task.classes),
        frequencies=design.weights if weights_are_counts else None,
        case=case,
        **outcomes.arrays(order),
    )


def _compare(task: Task, splits: Splits, own: Evaluation) -> dict[str, Evaluation]:
    """Evaluate the other families with their default settings, on the same splits."""
    rivals = {
        family: replace(task, specification=kind())
        for family, kind in FAMILIES.items()
        if kind is not type(task.specification)
    }
    if len(splits) > _MOST_RIVAL_TUNINGS:
        rivals.pop("tuned", None)
    if task.prepare is None:
        rivals = {family: rival for family, rival in rivals.items() if not _is_huge(family, task)}

    exact: dict[str, Outcomes] = {}
    refitted: dict[str, Outcomes] = {}
    for family, rival in rivals.items():
        if _has_closed_form(rival, splits):
            exact[family] = _blank_outcomes(rival, splits)
            exact[family].add_posteriors(rival.fit(), leave_one_out(rival))
        else:
            refitted[family] = _blank_outcomes(rival, splits)
    for seen, held in splits if refitted else ():
        training, rows = task.prepared(seen, held)  # Once for all the rivals.
        refitted = {key: each for key, each in refitted.items() if not _is_huge(key, training)}
        for family, outcomes in refitted.items():
            outcomes.add(replace(training, specification=FAMILIES[family]()).fit(), rows)

    found = {}
    for family, kind in FAMILIES.items():
        if kind is type(task.specification):
            found[family] = own
        elif gathered := (exact | refitted).get(family):
            found[family] = _evaluation(rivals[family], splits, gathered, own.case)
    return found


def _is_huge(family: str, task: Task) -> bool:
    """Return whether this family's covariances would be too large for a rival."""
    n_matrices = {"full": len(task.classes), "shared": 1}.get(family, 0)
    width = len(task.schema.positions(Kind.NUMERIC))
    return n_matrices * width * min(width, len(task.batch)) > _MOST_RIVAL_CELLS
