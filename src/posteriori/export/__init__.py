"""Models as ONNX graphs.

`proto.py` makes the file, and `classifier.py` the arithmetic of a whole model, from that of its
blocks. Each function mirrors one of the library's, which its docstring names and where the method
is explained. Tensors have the rows on their last axis, as scores do in the library.
"""

import os
from importlib.util import find_spec

import numpy as np
from numpy.typing import DTypeLike

from posteriori.files.atomic import replacing
from posteriori.model.model import Model


def write_onnx(
    model: Model,
    path: str | os.PathLike[str],
    typicality: bool = False,
    dtype: DTypeLike = "float64",
) -> None:
    """Write a graph with outputs `label`, `probabilities` and, if asked, `typicality`.

    Its input is `X` (rows, columns) if every column is numeric, and otherwise one (rows,) input
    for each column in use. Numbers arrive as `dtype`. A model that no graph can express raises
    `ValueError`, and `path` stays as it was.

    >>> from posteriori import GaussianNB
    >>> model = GaussianNB().fit([[1.0], [2.0], [7.0], [9.0]], list("aabb"))
    >>> write_onnx(model.model_, "model.onnx")  # doctest: +SKIP
    """
    if find_spec("onnx") is None:
        raise ModuleNotFoundError(
            'ONNX export needs the onnx extra. In a checkout, run: pip install ".[onnx]"',
            name="onnx",
        )
    from posteriori.export.proto import to_proto

    contents = to_proto(model, bool(typicality), _input_type(dtype)).SerializeToString()
    with replacing(path) as temporary:
        temporary.write_bytes(contents)


def _input_type(dtype: DTypeLike) -> np.dtype:
    """Return the type of a graph's numeric inputs, given by name or as NumPy's."""
    for allowed in map(np.dtype, ("float32", "float64")):
        if dtype in (allowed.name, allowed.type, allowed):
            return allowed
    raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
