"""The container: safetensors, holding a JSON outline and the arrays that it points to.

The outline is the state that `layout.py` gives, with a reference in the place of each array. The
format's version and a checksum are in the safetensors metadata. Loading builds a model from
numbers and text, and runs nothing.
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
from posteriori.model.state import Stored, require
from posteriori.storage import format1, format2, layout
from posteriori.tables.batch import Array

FORMAT_VERSION = 3

# A safetensors file begins with the size of its JSON header, in this many bytes.
_SIZE_BYTES = 8
_HEADER_START = b'{"__metadata__":{"posteriori"'
# What reading a damaged file can raise, in safetensors, in JSON or in the checks of its state.
_DAMAGE = (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError)


def save_learner(learner: Learner, path: str | os.PathLike[str]) -> None:
    """Write a model file. One that is there already is replaced only once the new one is whole."""
    content = learner_to_bytes(learner)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def learner_to_bytes(learner: Learner) -> bytes:
    """Return the content of a model file."""
    arrays: dict[str, Array] = {}
    outline = json.dumps(
        layout.state_of(learner.shareable),
        separators=(",", ":"),
        default=lambda value: _encode(value, arrays),
    )
    arrays["outline"] = np.frombuffer(outline.encode(), np.uint8)
    # The metadata is one entry, because safetensors writes several in any order.
    checksum = _checksum(arrays, FORMAT_VERSION)
    return serialise(arrays, {"posteriori": f"{FORMAT_VERSION} {checksum}"})


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the file begins as a model file does."""
    with Path(path).open("rb") as file:
        return _HEADER_START in file.read(64)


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
        version, checksum = _version_and_checksum(content)
        if version <= FORMAT_VERSION:
            require(checksum == _checksum(arrays, version), "checksum")
            return layout.restore(_present_state(arrays, version))
    except _DAMAGE as error:
        raise ValueError(f"{name} is truncated or damaged. Copy or fit it again.") from error
    raise ValueError(
        f"{name} was saved by a newer posteriori, in format {version}; this one reads up to "
        f"format {FORMAT_VERSION}. Upgrade posteriori."
    )


def _version_and_checksum(content: bytes) -> tuple[int, str]:
    """Return them from the header itself, since safetensors gives no metadata from bytes."""
    header_size = int.from_bytes(content[:_SIZE_BYTES], "little")
    header = json.loads(content[_SIZE_BYTES : _SIZE_BYTES + header_size])
    version, checksum = header["__metadata__"]["posteriori"].split()[:2]
    return int(version), checksum


def _present_state(arrays: dict[str, Array], version: int) -> Stored:
    """Return the stored state, migrated one format at a time to the present one."""
    outline = arrays["outline"].tobytes()
    state: Stored
    if version == 1:
        state = format1.migrate(json.loads(outline), arrays)
    else:
        state = json.loads(outline, object_hook=lambda node: _decode(node, arrays))
    if version <= 2:
        state = format2.migrate(state)
    return state


def _checksum(arrays: dict[str, Array], version: int) -> str:
    """Return the CRC-32 of the arrays' shapes, contents and, after format 1, element types."""
    crc = 0
    for name in sorted(arrays):
        array = arrays[name]
        description = str(array.shape)
        if version > 1:
            description += array.dtype.str
        crc = crc32(description.encode(), crc)
        crc = crc32(array.data, crc)
    return f"{crc:08x}"


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return what stands for a NumPy value in the outline. An array is added to `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise ValueError(
            f"A model file cannot hold {value!r}. Use numbers or text as labels and levels."
        )
    if value.dtype.kind in "OT":  # Objects, and text of any length.
        return {"$objects": value.tolist()}
    array = np.ascontiguousarray(value)
    # safetensors knows only numbers, so text of a fixed length and dates are stored as bytes.
    stored = array if array.dtype.kind in "fiub" else array.view(np.uint8)
    # An array is named by its content, so that what several views hold alike is stored once.
    digest = sha256(f"{stored.shape}{stored.dtype.str}".encode())
    digest.update(stored.data)
    name = digest.hexdigest()[:32]
    arrays[name] = stored
    return {"$array": name, "type": array.dtype.str}


def _decode(node: dict[str, Any], arrays: dict[str, Array]) -> Any:
    """Return the array that a node of the outline stands for, or else the node itself."""
    if "$array" in node:
        return arrays[node["$array"]].view(node["type"])
    if "$objects" in node:
        return np.array(node["$objects"], object)
    return node
