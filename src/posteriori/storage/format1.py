"""From format 1, which spelled out the classes and fields of release 0.1.0, to format 2."""

from typing import Any

import numpy as np

from posteriori import specifications
from posteriori.model.blocks.continuous import moments_state, no_moments, triangles
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import Stored, require
from posteriori.statistics.moments import Structure
from posteriori.storage.format2 import NO_FENCE
from posteriori.storage.layout import by_label
from posteriori.tables.batch import Array

_MODELS = {each.name: each.tag for each in specifications.ALL}


def migrate(outline: Any, arrays: dict[str, Array]) -> Stored:
    """Return the outline and arrays of format 1 as a state of format 2."""
    model = _decode(outline, arrays)
    schema = model["schema"]
    blocks = [_block(block) for block in model["blocks"]]
    return {
        "model": _MODELS[model["recipe"]["name"]],
        "parameters": model["recipe"]["parameters"],
        "priors": by_label(model["rule"]["priors"]),
        "costs": by_label(model["rule"]["costs"]),
        "columns": [
            {"name": name, "kind": kind, "left_out": schema["reasons"].get(name)}
            for name, kind in zip(schema["names"], schema["kinds"], strict=True)
        ],
        "named": schema["named"],
        "target": schema["target"],
        "sites": [
            {
                "classes": model["classes"],
                "rows": model["sizes"],
                "weights": model["weights"],
                "blocks": blocks,
                "tuning": _tuning(model["tuning"], blocks) if model["tuning"] else None,
            }
        ],
        "base": None,
        "samples": [],
        "retuned": False,
    }


def _decode(node: Any, arrays: dict[str, Array]) -> Any:
    """Return what a node stands for. A scalar stood for itself, and all else was [tag, content].

    An object becomes a dict of its fields, with the name of its class under "tag".
    """
    if not isinstance(node, list):
        return node
    tag, content = node
    if tag == "array":
        return _array(arrays[content[0]], content[1])
    if tag == "dict":
        return {_decode(key, arrays): _decode(value, arrays) for key, value in content}
    if isinstance(content, list):
        items = [_decode(item, arrays) for item in content]
        return np.array(items, object) if tag == "objects" else items
    if isinstance(content, dict):
        return {"tag": tag} | {name: _decode(value, arrays) for name, value in content.items()}
    return content


def _array(stored: Array, dtype: str | None) -> Array:
    """Return a stored array, as the type that it had if that was not its stored one."""
    # The checksum left out element types. Integers that are misread as floats are all subnormal.
    if stored.dtype == float:
        largest = np.abs(stored).max(initial=0)
        require(not 0 < largest < 1e-310, "type")
    return stored.view(dtype or stored.dtype)


def _tuning(old: Stored, blocks: list[Stored]) -> Stored:
    """Return a tuned model's state, with neutral values for what format 1 did not have."""
    # The density model was the first block, and those of the others that were not mixtures.
    views = [v for v, block in enumerate(blocks) if v == 0 or block["block"] != "mixture"]
    density = []
    for view, null in zip(views, old["calibrations"], strict=True):
        if null:
            null = null | {"rows": old["rows"], "blur": 0}
        density.append({"view": view, "null": null})

    if old["reach"]:
        background = _moments(old["reach"]["moments"]) | {"radius": old["reach"]["radius"]}
    else:
        background = moments_state(no_moments(Structure.DIAGONAL)) | {"radius": 0.0}
    width = background["means"].shape[1]
    n_terms = sum(len(block["weights"]) for block in blocks)
    return {
        "rows": old["rows"],
        "background": background,
        "fences": np.outer([-1, 1, 1, 1], np.full(width, NO_FENCE)),
        "informative": np.ones(width, np.int8),
        "wild_rate": 1.0,
        "gradient": np.zeros(n_terms),
        # It was not kept. This is about its size, with views that overlap by half.
        "hessian": (np.eye(n_terms) + 1) * (1 + old["rows"] / 10),
        "density": density,
    }


def _block(old: Stored) -> Stored:
    match old["tag"]:
        case "GaussianBlock":
            return _gaussian(old)
        case "MixtureBlock":
            return _mixture(old)
        case "CategoricalBlock":
            return _categorical(old)
        case "TextBlock":
            return _text(old)
        case "BernoulliBlock":
            return old | {"block": "bernoulli", "threshold": old["binarize"]}
    return old | {"block": "multinomial"}


def _gaussian(old: Stored) -> Stored:
    settings = dict(old["smoothing"])
    if settings["shrinkage"] == "auto":
        settings["shrinkage"] = None
    return {"block": "gaussian", **settings, **_moments(old["moments"])}


def _mixture(old: Stored) -> Stored:
    warp = old["warp"]
    blend = old["blend"]
    is_diagonal = old["moments"]["structure"] == "diagonal"
    regularisation = [blend["pooling"], blend["ridge"], blend["dof"], is_diagonal]
    return {
        **old,
        **_moments(old["moments"]),
        "block": "mixture",
        "weights": np.array([old["weight"]], float),
        "transform": np.stack([warp["centres"], warp["widths"], warp["gains"]], casting="no"),
        "asinh": warp["bent"],
        "regularisations": np.array([regularisation], float),
        "columns": np.arange(len(warp["gains"])),
        "gaps": None,
        "units": None,
        "max_components": old["level"],
    }


def _categorical(old: Stored) -> Stored:
    is_tuned = old["weights"] is not None  # They were the columns' weights, now called factors.
    return {
        **old,
        "block": "categorical",
        "weights": np.array([1.0, 0.0]),
        "factors": old["weights"] if is_tuned else np.ones(len(old["columns"])),
        "pseudo_rows": 0 if is_tuned else None,
    }


def _text(old: Stored) -> Stored:
    words = Frequencies(old["words"]["levels"], old["words"]["counts"])
    require(words.counts.shape == (len(old["documents"]), len(words.levels)), "counts")
    return {
        **old,
        **words.sparse_state(),
        "block": "text",
        "weights": np.array([old["weight"]], float),
        "column": old["position"],
        "documents": np.array(old["documents"], float),
        "open": False,
    }


def _moments(old: Stored) -> Stored:
    scatter = old["scatter"]
    entries = scatter.get("values")
    if scatter["tag"] == "Dense":
        entries = triangles(entries)
    return {
        **old,
        "scatter": entries,
        "factors": [{"rows": factor} for factor in scatter.get("factors", ())],
        "rows": _as_floats(old["sizes"]),
        "complete_rows": _as_floats(old["complete"]),
    }


def _as_floats(counts: Array) -> Array:
    """Return int64 counts as floats. Any other type raises `TypeError`, as a sign of damage."""
    return counts.astype(np.int64, casting="no").astype(np.float64)
