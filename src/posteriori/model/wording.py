"""Labels, names and counts, as summaries and messages spell them."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def listing(values: Iterable[Any], most: int = 5) -> str:
    """Return names or labels for a message: the first `most` of them, quoted."""
    items = values.tolist() if isinstance(values, np.ndarray) else list(values)
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def printable(label: Any) -> str:
    """Return a label as text, quoted if it has characters that a terminal would act on."""
    text = str(label)
    return text if text.isprintable() else repr(text)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 row" or "3 classes"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
