"""What kind of model is wanted: an estimator's parameters, other than priors and costs."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from posteriori.model.blocks.base import Block
from posteriori.model.rule import DecisionRule
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array
from posteriori.tables.schema import Schema

NUMBER, WHOLE, HUGE = (float, int, Real), (int, Integral), 1e300


def parameter(
    default: Any, wanted: str, *choices: Any, kind: Any = (), low: float = 0, high: float = HUGE
) -> Any:
    """A field that takes one of `choices`, or a `kind` of number from `low` to `high`."""

    def checked(name: str, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, list | tuple) and np.ndarray in kind:
            value = np.array(value, np.float64)
        if isinstance(value, str | bool | None):
            if value in choices:
                return value
        elif isinstance(value, np.ndarray):
            if np.ndarray in kind and value.ndim == 1 and ((low <= value) & (value <= high)).all():
                return value.astype(np.float64)
        elif isinstance(value, kind) and low <= value <= high:
            return value
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")

    return field(default=default, kw_only=True, metadata={"checked": checked})


@dataclass(frozen=True)
class Specification:
    name: ClassVar[str]  # For people.
    tag: ClassVar[str]  # For the model file.
    learns_priors: ClassVar[bool] = True  # If not, classes are equally likely unless told.
    half_life: float | None = parameter(
        None, "None or a positive number of rows", None, kind=NUMBER, low=1e-300
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            value = each.metadata["checked"](each.name, getattr(self, each.name))
            object.__setattr__(self, each.name, value)

    @property
    def parameters(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def keeps_rows(self) -> bool:
        """Whether a sample of rows is part of the model, in files and pickles too."""
        return False

    def with_classes(self, kept: Array) -> Self:
        """Return it for only the classes at `kept`, in that order."""
        return self

    def fading(self, n_rows: float) -> float:
        """What is left of a row's weight after this many more."""
        return float(0.5 ** (n_rows / self.half_life)) if self.half_life else 1.0

    def completed(self, rule: DecisionRule, n_classes: int) -> DecisionRule:
        """With any priors that these parameters imply, where the rule gives none."""
        return rule

    def blocks(self, schema: Schema) -> tuple[Block, ...]:
        """Those that need no tuning, without statistics."""
        return ()


@dataclass(frozen=True)
class Search(Specification):
    """A model whose blocks are chosen by tuning, within these limits."""

    covariance: str = parameter(
        "auto", '"auto", "full", "shared" or "diagonal"', "auto", *Structure
    )
    components: int | str = parameter(
        "auto", '"auto" or an integer from 1 to 1000', "auto", kind=WHOLE, low=1, high=1000
    )
    random_state: int = parameter(0, "an integer, 0 or more", kind=WHOLE)
    keep_rows: bool = parameter(False, "True or False", True, False)

    @property
    def keeps_rows(self) -> bool:
        return self.keep_rows

    @property
    def is_plain(self) -> bool:
        """Whether a plain Gaussian model of the numeric columns is asked for."""
        return self.covariance != "auto" or self.components != "auto"
