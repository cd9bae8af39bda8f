"""Drawing new rows from a model."""

from numbers import Integral

import numpy as np

from posteriori.model.model import Model
from posteriori.tables.batch import Array


def sample(model: Model, n: int, random: np.random.Generator) -> tuple[dict[str, Array], Array]:
    """Return n random rows, as the modelled columns by name, and each row's class position."""
    if not isinstance(n, Integral) or n < 0:
        raise ValueError(f"The number of rows must be a whole number, 0 or more, not {n!r}.")
    labels = random.choice(len(model.classes), n, p=model.priors)
    drawn = model.draw(labels, random)
    return {name: drawn[name] for name in model.schema.names if name in drawn}, labels
