"""Writing ONNX nodes as arithmetic."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from posteriori.tables.batch import Array

# A protobuf holds 2**31 bytes. The rest is left for the names of inputs and classes.
MOST_BYTES = 2_000_000_000


class Graph:
    """Nodes in the order they run, and their constants. No name of theirs is in `reserved`."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"v{number}") not in taken)
        self._bytes = 0

    def fresh(self) -> "Value":
        return Value(self, next(self._names))

    def __call__(
        self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any
    ) -> "Value":
        """Add a node. An input that is no `Value` becomes a constant."""
        result = Value(self, output) if output else self.fresh()
        names = [self.value(each).name for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        self._spend(self.nodes[-1].ByteSize())
        return result

    def value(self, given: Any) -> "Value":
        if isinstance(given, Value):
            return given
        array, result = np.asarray(given), self.fresh()
        self._spend(array.nbytes)
        self.constants.append(numpy_helper.from_array(array, result.name))
        return result

    def _spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise ValueError(
                "This model is too large for ONNX, whose protobuf files hold at most 2 GB. "
                "Use fewer columns or classes, or a shared or diagonal covariance."
            )


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Operators broadcast as NumPy's do; types must match exactly."""

    graph: Graph
    name: str

    def __add__(self, other: Any) -> "Value":
        # Not Add or Sub: onnxruntime drops those when a lone constant is 0 once cast to float32.
        return self.graph("Sum", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph("Sub", self, other) if isinstance(other, Value) else self + -other

    def __mul__(self, other: Any) -> "Value":
        return self.graph("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph("Div", self, other)

    def __gt__(self, other: Any) -> "Value":
        return self.graph("Greater", self, other)

    def __lt__(self, other: Any) -> "Value":
        return self.graph("Less", self, other)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph(operator, self, *others, **attributes)

    def times(self, matrix: Array) -> "Value":
        """matrix @ self."""
        return self.graph("MatMul", matrix, self)

    def take(self, index: Any) -> "Value":
        return self.graph("Gather", self, index)

    def as_float(self) -> "Value":
        return self.apply("Cast", to=TensorProto.DOUBLE)

    def sum(self, axis: int = 0, keep: bool = True) -> "Value":
        return self.apply("ReduceSum", [axis], keepdims=int(keep))

    def max(self, axis: int = 0) -> "Value":
        return self.apply("ReduceMax", [axis])

    def log1p(self) -> "Value":
        """ONNX has none. The second term puts back what adding 1 rounded away."""
        rounded = self + 1.0
        return rounded.apply("Log") + (self - (rounded - 1.0)) / rounded

    def declared(self, dtype: Any, *shape: int | str | None) -> ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(self.name, element, shape)
