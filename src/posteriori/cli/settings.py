"""From the options of a command to a specification, priors and costs."""

import re
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from posteriori.analysis.stepwise import Stepwise
from posteriori.cli.options import Family
from posteriori.files.table import Files
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.specifications import Linear, Naive, Quadratic, Tuned
from posteriori.tables.joining import concatenate
from posteriori.tables.schema import Kind, Schema

_SPECIFICATIONS: dict[Family, type[Specification]] = {
    Family.AUTO: Tuned,
    Family.QDA: Quadratic,
    Family.LDA: Linear,
    Family.NAIVE: Naive,
}
# A label may hold commas and equals signs, so a pair ends only after a number.
_PRIOR = re.compile(r"(.+?)=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|\Z)", re.DOTALL)


def specification_of(family: Family, **options: Any) -> Specification:
    """Return the specification for these options, by their names on the command line.

    An option that is None or False was not given.
    """
    parameters = {}
    for option, value in options.items():
        if value is None or value is False:
            continue
        name = "random_state" if option == "seed" else option
        families_with_it = [each for each in Family if hasattr(_SPECIFICATIONS[each], name)]
        if family not in families_with_it:
            flag = option.replace("_", "-")
            needed = " or ".join(families_with_it)
            raise ValueError(f"--{flag} needs --model {needed}, not {family}.")
        parameters[name] = value.value if isinstance(value, Enum) else value
    if "shrinkage" in parameters:
        with suppress(ValueError):  # A word is left for the specification to judge.
            parameters["shrinkage"] = float(parameters["shrinkage"])
    return _SPECIFICATIONS[family](**parameters)


def with_memory(model: Model, half_life: float | None, keep_rows: bool | None) -> Model:
    """Return the model with --half-life and --keep-rows, where given, in place of its own."""
    given: dict[str, Any] = {} if half_life is None else {"half_life": half_life}
    if keep_rows is not None and isinstance(model.specification, Tuned):
        given["keep_rows"] = keep_rows
    elif keep_rows:
        raise ValueError(
            f"--keep-rows needs --model auto. A {model.specification.name} keeps none."
        )
    if not given:
        return model
    return model.respecified(replace(model.specification, **given), model.rule)


def stepwise_of(select: bool, max_columns: int | None) -> Stepwise | None:
    """Return the selection that --select or --max-columns asks for, if any."""
    return Stepwise(max_columns=max_columns) if select or max_columns else None


def rule_of(priors: str | None, costs: str | None) -> DecisionRule:
    """Return the rule that --priors and --costs give."""
    return DecisionRule.of(
        None if priors is None else _read_priors(priors),
        None if costs is None else _read_costs(costs),
    )


def rule_over(rule: DecisionRule, priors: str | None, costs: str | None) -> DecisionRule:
    """Return the rule, with whichever of --priors and --costs was given in place of its own."""
    given = rule_of(priors, costs)
    return DecisionRule(given.priors or rule.priors, given.costs or rule.costs)


def with_rule(model: Model, priors: str | None, costs: str | None) -> Model:
    """Return the model, with whichever of --priors and --costs was given in place of its own."""
    rule = rule_over(model.rule, priors, costs)
    return model if rule == model.rule else model.with_rule(rule)


def _read_priors(text: str) -> dict[str, float]:
    """Return the priors in a text such as a=0.2,b=0.8."""
    pairs = _PRIOR.findall(text)
    if not pairs or _PRIOR.sub("", text).strip():
        raise ValueError(
            f"--priors takes a probability for each class, as in a=0.2,b=0.8: {text!r}"
        )
    labels = _distinct_labels([label for label, _ in pairs], "--priors")
    return dict(zip(labels, (float(value) for _, value in pairs), strict=True))


def _read_costs(path: str) -> dict[str, dict[str, float]]:
    """Return the costs in a file, by true class (its first column) and predicted (its header)."""
    with Files(path) as files:
        first, *predicted = files.columns
        schema = Schema(tuple(predicted), (Kind.NUMERIC,) * len(predicted), target=first)
        table = concatenate(files.batches(schema, labelled=True))
        n_rows = sum(map(len, files.batches(schema, labelled=False)))
    costs = np.asarray(table.numeric)
    if not predicted or len(costs) < n_rows or np.isnan(costs).any():
        raise ValueError(
            f"{path}: each row needs a true class and then its costs, with no cell empty. "
            "The header names the predicted classes."
        )
    assert table.labels is not None
    true = _distinct_labels(table.labels.classes[table.labels.codes].tolist(), path)
    lines = [dict(zip(predicted, row, strict=True)) for row in costs.tolist()]
    return dict(zip(true, lines, strict=True))


def _distinct_labels(given: list[str], where: str) -> list[str]:
    """Return labels without outer spaces, unless one is there twice."""
    labels = [label.strip() for label in given]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"{where} names class {repeated[0]!r} twice.")
    return labels
