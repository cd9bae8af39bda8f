"""Writing ONNX nodes as arithmetic.

A `Value` stands for a tensor that will exist when the graph runs. Its operators and methods compute
nothing: each adds nodes to the `Graph`, and returns the `Value` of their result.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from posteriori.tables.batch import Array

# A protobuf holds 2**31 bytes. The rest is left for the names of inputs and classes.
MOST_BYTES = 2_000_000_000
LOWEST = float(np.finfo(np.float64).min)
_ENDLESS = np.iinfo(np.int64).max  # As the end of a slice, or the number of turns of a loop.


class Graph:
    """Nodes in the order they run, and their constants. No name of theirs is in `reserved`."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._reserved = set(reserved)
        self._numbers = count()
        self._bytes = 0
        self._constant_by_content: dict[Any, Value] = {}

    def fresh(self) -> "Value":
        """Return a value with a new name, which a node or `define` must still give a meaning."""
        names = (f"v{number}" for number in self._numbers)
        return Value(self, next(name for name in names if name not in self._reserved))

    def __call__(
        self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any
    ) -> "Value":
        """Add a node, and return its result. An input that is no `Value` becomes a constant."""
        result = Value(self, output) if output else self.fresh()
        names = [self.value(each).name for each in inputs]
        node = helper.make_node(operator, names, [result.name], **attributes)
        self.nodes.append(node)
        self._spend(node.ByteSize())
        return result

    def value(self, given: Any) -> "Value":
        """Return a `Value` as it is, and anything else as a constant. Equal ones are kept once."""
        if isinstance(given, Value):
            return given
        array = np.asarray(given, order="C")
        contents = tuple(array.flat) if array.dtype == object else sha256(array.data).digest()
        key = (array.dtype, array.shape, contents)
        if key not in self._constant_by_content:
            self._constant_by_content[key] = self.define(self.fresh(), array)
        return self._constant_by_content[key]

    def define(self, value: "Value", array: Array) -> "Value":
        """Make a `fresh` value a constant. Nodes may have used it already."""
        self._spend(array.nbytes)
        self.constants.append(numpy_helper.from_array(array, value.name))
        return value

    def transposed(self, matrices: Array) -> "Value":
        """Return a constant with its last two axes swapped.

        The file holds one copy for both forms, and runtimes transpose it when they load it.
        """
        *stack, lines, columns = range(matrices.ndim)
        return self("Transpose", matrices, perm=[*stack, columns, lines])

    def concatenate(self, parts: Iterable[Any], axis: int = 0) -> "Value":
        return self("Concat", *parts, axis=axis)

    def stack(self, parts: Iterable["Value"], axis: int = 0) -> "Value":
        """Return the parts joined along a new axis."""
        return self.concatenate([part.unsqueeze(axis) for part in parts], axis)

    def loop(
        self,
        step: Callable[..., Sequence["Value"]],
        *state: Any,
        turns: Any = _ENDLESS,
        while_any: bool = False,
    ) -> list["Value"]:
        """Repeat `state = step(turn, *state)`, and return the last state.

        The state is float64 tensors, whose shapes may change. With `while_any`, the loop also ends
        once the first of them holds nothing above 0. Any further results of `step` are matrices of
        a fixed shape, and come back stacked.
        """
        body = self._loop_body(step, len(state), while_any)
        results = [self.fresh() for _ in body.output[1:]]
        starts = self._any_positive(state[0]) if while_any else True
        inputs = [self.value(each).name for each in (turns, starts, *state)]
        outputs = [result.name for result in results]
        self.nodes.append(helper.make_node("Loop", inputs, outputs, body=body))
        return results

    def _loop_body(
        self, step: Callable[..., Sequence["Value"]], n_states: int, while_any: bool
    ) -> GraphProto:
        """Return the graph from (turn, go on, *state) to (go on, *state, *further results)."""
        # While `step` runs, the nodes that it adds are collected apart from the outer ones.
        outer_nodes = self.nodes
        self.nodes = []
        turn = self.fresh()
        goes_on = self.fresh()
        state = [self.fresh() for _ in range(n_states)]
        results = [each.apply("Identity") for each in step(turn, *state)]
        still_goes_on = self._any_positive(results[0]) if while_any else goes_on.apply("Identity")

        inputs = [turn.declared(np.int64), goes_on.declared(bool), *map(_of_any_shape, state)]
        outputs = [still_goes_on.declared(bool), *map(_of_any_shape, results[:n_states])]
        outputs += [each.declared(np.float64, None, None) for each in results[n_states:]]
        body = helper.make_graph(self.nodes, step.__name__, inputs, outputs)
        self.nodes = outer_nodes
        return body

    def _any_positive(self, values: Any) -> "Value":
        return self("ReduceMax", values, keepdims=0) > 0.0

    def _spend(self, size: int) -> None:
        """Count more bytes of the file, and raise as soon as it is sure to be too large."""
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise ValueError(
                "This model is too large for ONNX, whose protobuf files hold at most 2 GB. "
                "Use fewer columns or classes, or a shared or diagonal covariance."
            )


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Operators broadcast as NumPy's do, but types must match exactly.

    `+` and `-` are only for floats. Add integers with `apply("Add", ...)`.
    """

    graph: Graph
    name: str
    __array_ufunc__ = None  # So that an array on the left leaves the operation to this.

    def __add__(self, other: Any) -> "Value":
        # Not Add or Sub: onnxruntime drops those when a lone constant is 0 once cast to float32.
        return self.graph("Sum", self, other)

    def __sub__(self, other: Any) -> "Value":
        if isinstance(other, Value):
            return self.graph("Sub", self, other)
        return self.graph("Sum", self, -other)

    def __rsub__(self, other: Any) -> "Value":
        return self.graph("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.graph("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph("Div", self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self.graph("Div", other, self)

    def __matmul__(self, other: Any) -> "Value":
        return self.graph("MatMul", self, other)

    def __gt__(self, other: Any) -> "Value":
        return self.graph("Greater", self, other)

    def __lt__(self, other: Any) -> "Value":
        return self.graph("Less", self, other)

    def __and__(self, other: Any) -> "Value":
        return self.graph("And", self, other)

    def __or__(self, other: Any) -> "Value":
        return self.graph("Or", self, other)

    def __invert__(self) -> "Value":
        return self.graph("Not", self)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """Return the result of any ONNX operator, with this as its first input."""
        return self.graph(operator, self, *others, **attributes)

    def times(self, matrix: Array) -> "Value":
        """Return `matrix @ self`."""
        return self.graph("MatMul", matrix, self)

    # Each element by itself.

    def abs(self) -> "Value":
        return self.apply("Abs")

    def sqrt(self) -> "Value":
        return self.apply("Sqrt")

    def exp(self) -> "Value":
        return self.apply("Exp")

    def log(self) -> "Value":
        return self.apply("Log")

    def log1p(self) -> "Value":
        """Return log(1 + self), which ONNX lacks."""
        rounded = self + 1.0
        # The second term puts back, to first order, what adding 1 rounded away.
        return rounded.log() + (self - (rounded - 1.0)) / rounded

    def is_nan(self) -> "Value":
        return self.apply("IsNaN")

    def is_inf(self) -> "Value":
        return self.apply("IsInf")

    def at_least(self, bound: Any) -> "Value":
        return self.apply("Max", bound)

    def at_most(self, bound: Any) -> "Value":
        return self.apply("Min", bound)

    def clip(self, low: float, high: float) -> "Value":
        return self.apply("Clip", low, high)

    def where(self, chosen: Any, otherwise: Any) -> "Value":
        """Return `np.where(self, chosen, otherwise)`."""
        return self.apply("Where", chosen, otherwise)

    def as_int(self) -> "Value":
        return self.apply("Cast", to=TensorProto.INT64)

    def as_float(self) -> "Value":
        return self.apply("Cast", to=TensorProto.DOUBLE)

    # Shapes and indexing.

    @property
    def T(self) -> "Value":
        return self.apply("Transpose")

    def unsqueeze(self, *axes: int) -> "Value":
        """Return it with new axes of length 1, at these positions of the result."""
        return self.apply("Unsqueeze", list(axes))

    def squeeze(self, *axes: int) -> "Value":
        return self.apply("Squeeze", list(axes))

    def take(self, index: Any, axis: int = 0) -> "Value":
        return self.graph("Gather", self, index, axis=axis)

    def part(self, start: int, end: "Value | int | None", axis: int = 0) -> "Value":
        """Return the slice `start:end` along an axis. An `end` that is a `Value` has shape (1,)."""
        if isinstance(end, Value):
            return self.apply("Slice", [start], end, [axis])
        return self.apply("Slice", [start], [_ENDLESS if end is None else end], [axis])

    # Reductions. Unlike NumPy's, they keep their axis, with length 1.

    def sum(self, axis: int = 0, keep: bool = True) -> "Value":
        return self.apply("ReduceSum", [axis], keepdims=int(keep))

    def max(self, axis: int = 0) -> "Value":
        return self.apply("ReduceMax", [axis])

    def min(self, axis: int = 0) -> "Value":
        return self.apply("ReduceMin", [axis])

    def log_sum_exp(self, axis: int = 0) -> "Value":
        largest = self.max(axis).at_least(LOWEST)  # Finite even if every term is log(0).
        return largest + (self - largest).exp().sum(axis).log()

    def declared(self, dtype: Any, *shape: int | str | None) -> ValueInfoProto:
        """Return its declaration as an input or an output of a graph."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(self.name, element, shape)


def _of_any_shape(value: Value) -> ValueInfoProto:
    return helper.make_tensor_value_info(value.name, TensorProto.DOUBLE, None)
