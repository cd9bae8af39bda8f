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

# The types that a parameter may have. The built-in ones come first, as they are quick to test.
NUMBER = (float, int, Real)
WHOLE = (int, Integral)
HUGE = 1e300  # The upper bound of a parameter that has only to be finite.


@dataclass(frozen=True)
class _Allowed:
    """The values that a parameter may take. See `parameter`."""

    wanted: str
    choices: tuple[Any, ...]
    kind: tuple[type, ...]
    low: float
    high: float

    def checked(self, name: str, value: Any) -> Any:
        """Return the value as a Python scalar or a float64 array, or raise `ValueError`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, list | tuple) and np.ndarray in self.kind:
            value = np.array(value, np.float64)
        if not self._includes(value):
            raise ValueError(f"{name} must be {self.wanted}, not {value!r}.")
        return value.astype(np.float64) if isinstance(value, np.ndarray) else value

    def _includes(self, value: Any) -> bool:
        if isinstance(value, str | bool | None):
            return value in self.choices
        if not isinstance(value, self.kind):
            return False
        if isinstance(value, np.ndarray):
            return value.ndim == 1 and bool(((self.low <= value) & (value <= self.high)).all())
        return bool(self.low <= value <= self.high)  # type: ignore[operator]


def parameter(
    default: Any, wanted: str, *choices: Any, kind: Any = (), low: float = 0, high: float = HUGE
) -> Any:
    """Return a dataclass field that takes one of `choices`, or a `kind` of number in a range.

    If `kind` includes `np.ndarray`, it also takes a vector of such numbers. `wanted` says all this
    in words, for the error message.
    """
    allowed = _Allowed(wanted, choices, kind, low, high)
    return field(default=default, kw_only=True, metadata={"allowed": allowed})


@dataclass(frozen=True)
class Specification:
    """A kind of model. Each field is a `parameter`, which is checked when it is set."""

    name: ClassVar[str]  # For people.
    tag: ClassVar[str]  # For the model file.
    learns_priors: ClassVar[bool] = True  # If not, classes are equally likely unless told.
    half_life: float | None = parameter(
        None, "None or a positive number of rows", None, kind=NUMBER, low=1e-300
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            value = each.metadata["allowed"].checked(each.name, getattr(self, each.name))
            object.__setattr__(self, each.name, value)  # The class is frozen.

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
        """Return the share of a row's weight that is left after this many more rows."""
        if self.half_life is None:
            return 1.0
        return float(0.5 ** (n_rows / self.half_life))

    def completed(self, rule: DecisionRule, n_classes: int) -> DecisionRule:
        """Return the rule with any priors that these parameters imply, if it gives none."""
        return rule

    def blocks(self, schema: Schema) -> tuple[Block, ...]:
        """Return the blocks that need no tuning, as yet without statistics."""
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
