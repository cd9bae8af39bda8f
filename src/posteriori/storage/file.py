"""The container: safetensors, holding a JSON outline and the arrays that it points to.

Loading builds a model from numbers and text, and runs nothing.
"""

import json
import os
from hashlib import sha256
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load as deserialise
from safetensors.numpy import save as serialise

from posteriori.files.atomic import replacing
from posteriori.model.learner import Learner
from posteriori.model.model import Model
from posteriori.model.state import require
from posteriori.storage import format1, format2, layout
from posteriori.tables.batch import Array

FORMAT_VERSION = 3


def save_learner(learner: Learner, path: str | os.PathLike[str]) -> None:
    content = learner_to_bytes(learner)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def learner_to_bytes(learner: Learner) -> bytes:
    arrays: dict[str, Array] = {}
    outline = json.dumps(
        layout.state_of(learner.shareable),
        separators=(",", ":"),
        default=lambda value: _encode(value, arrays),
    )
    arrays["outline"] = np.frombuffer(outline.encode(), np.uint8)
    # One entry, because safetensors writes several in any order.
    return serialise(arrays, {"posteriori": f"{FORMAT_VERSION} {_checksum(arrays)}"})


def is_model_file(path: str | os.PathLike[str]) -> bool:
    with Path(path).open("rb") as file:
        return b'{"__metadata__":{"posteriori"' in file.read(64)


def load_model(path: str | os.PathLike[str]) -> Model:
    return load_learner(path).model


def load_learner(path: str | os.PathLike[str]) -> Learner:
    name = repr(os.fspath(path))
    if not is_model_file(path):
        raise ValueError(f"{name} is not a posteriori model file.")
    return learner_from_bytes(Path(path).read_bytes(), name)


def learner_from_bytes(content: bytes, name: str) -> Learner:
    """Return what the content of a model file holds. Errors call it by `name`."""
    try:
        arrays = deserialise(content)
        # safetensors gives no metadata from bytes. It is in a JSON header, after the header's size.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        version, checksum = header["__metadata__"]["posteriori"].split()[:2]
        if int(version) <= FORMAT_VERSION:
            require(checksum == _checksum(arrays, typed=int(version) > 1), "checksum")
            outline = arrays["outline"].tobytes()
            if int(version) == 1:
                state = format1.migrate(json.loads(outline), arrays)
            else:
                state = json.loads(outline, object_hook=lambda node: _decode(node, arrays))
            return layout.restore(format2.migrate(state) if int(version) < 3 else state)
    except (
        SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ValueError(f"{name} is truncated or damaged. Copy or fit it again.") from error
    raise ValueError(
        f"{name} was saved by a newer posteriori, in format {int(version)}; this one reads up to "
        f"format {FORMAT_VERSION}. Upgrade posteriori."
    )


def _checksum(arrays: dict[str, Array], typed: bool = True) -> str:
    total = 0
    for _, array in sorted(arrays.items()):
        form = str(array.shape) + array.dtype.str * typed
        total = crc32(array.data, crc32(form.encode(), total))
    return f"{total:08x}"


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise ValueError(
            f"A model file cannot hold {value!r}. Use numbers or text as labels and levels."
        )
    if value.dtype.kind in "OT":
        return {"$objects": value.tolist()}
    array = np.ascontiguousarray(value)
    stored = array if array.dtype.kind in "fiub" else array.view(np.uint8)
    # Named by content, so that what several views hold alike is stored once.
    digest = sha256(f"{stored.shape}{stored.dtype.str}".encode())
    digest.update(stored.data)
    arrays[key := digest.hexdigest()[:32]] = stored
    return {"$array": key, "type": array.dtype.str}


def _decode(node: dict[str, Any], arrays: dict[str, Array]) -> Any:
    if "$array" in node:
        return arrays[node["$array"]].view(node["type"])
    return np.array(node["$objects"], object) if "$objects" in node else node
