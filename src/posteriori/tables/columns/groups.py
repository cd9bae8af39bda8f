"""Keys for rows that belong together, such as the visits of one patient."""

import re
from hashlib import blake2b
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import factorise
from posteriori.tables.columns.spelling import CellError

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0+)?")


def group_keys(column: Any, name: str = "groups") -> Array:
    """Return an int64 for each row that depends only on its value, in any batch or process.

    7, 7.0 and "7" are one group. A missing value raises `CellError`.
    """
    codes, levels = factorise(column)
    if len(codes) and codes.min() < 0:
        raise CellError(name, int(codes.argmin()), "the group is missing. Give every row one.")
    if levels.dtype.kind == "i":
        return levels.astype(np.int64)[codes]
    return np.array([_key(level) for level in levels.tolist()], np.int64)[codes]


def _key(value: Any) -> int:
    """Return a whole number itself if it fits in an int64, and otherwise a hash of its text."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    whole = _WHOLE.fullmatch(text)
    if whole and -(2**63) <= int(whole[1]) < 2**63:
        return int(whole[1])
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
