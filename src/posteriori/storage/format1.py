"""From format 1, which spelled out the classes and fields of release 0.1.0, to format 2."""

from typing import Any

import numpy as np

from posteriori import specifications
from posteriori.model.blocks.continuous import moments_state, no_moments, triangles
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import Stored, require
from posteriori.statistics.moments import Structure
from posteriori.storage.layout import by_label
from posteriori.tables.batch import Array

_MODELS = {each.name: each.tag for each in specifications.ALL}


def migrate(outline: Any, arrays: dict[str, Array]) -> Stored:
    model = _decode(outline, arrays)
    schema, blocks = model["schema"], list(map(_block, model["blocks"]))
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
                "tuning": model["tuning"] and _tuning(model["tuning"], blocks),
            }
        ],
        "base": None,
        "samples": [],
        "retuned": False,
    }


def _decode(node: Any, arrays: dict[str, Array]) -> Any:
    """Scalars stood for themselves, and anything else was [tag, content]."""
    if not isinstance(node, list):
        return node
    tag, content = node
    if tag == "array":
        array = arrays[content[0]]
        # Its checksum left out element types. Whole numbers taken for floats are all subnormal.
        require(array.dtype != float or not 0 < np.abs(array).max(initial=0) < 1e-310, "type")
        return array.view(content[1] or array.dtype)
    if tag == "dict":
        return {_decode(key, arrays): _decode(value, arrays) for key, value in content}
    if isinstance(content, list):
        items = [_decode(item, arrays) for item in content]
        return np.array(items, object) if tag == "objects" else items
    if isinstance(content, dict):
        return {"tag": tag} | {name: _decode(value, arrays) for name, value in content.items()}
    return content


def _tuning(old: Stored, blocks: list[Stored]) -> Stored:
    """The density model was the first block, and the others that were not mixtures."""
    views = [v for v, block in enumerate(blocks) if not v or block["block"] != "mixture"]
    pairs, reach = zip(views, old["calibrations"], strict=True), old["reach"]
    if reach:
        background = _moments(reach["moments"]) | {"radius": reach["radius"]}
    else:
        background = moments_state(no_moments(Structure.DIAGONAL))
    width, anywhere = background["means"].shape[1], np.finfo(float).max
    n_terms = sum(len(block["weights"]) for block in blocks)
    return {
        "rows": old["rows"],
        "background": {"radius": 0.0} | background,
        "fences": np.outer([-1, 1, 1, 1], np.full(width, anywhere)),
        "informative": np.ones(width, np.int8),
        "wild_rate": 1.0,
        "gradient": np.zeros(n_terms),
        # It was not kept. This is about its size, with views that overlap by half.
        "hessian": (np.eye(n_terms) + 1) * (1 + old["rows"] / 10),
        "density": [
            {"view": view, "null": null and null | {"rows": old["rows"], "blur": 0}}
            for view, null in pairs
        ],
    }


def _block(old: Stored) -> Any:
    match old["tag"]:
        case "GaussianBlock":
            shrinkage = old["smoothing"]["shrinkage"]
            settings = old["smoothing"] | {"shrinkage": None if shrinkage == "auto" else shrinkage}
            return {"block": "gaussian"} | settings | _moments(old["moments"])
        case "MixtureBlock":
            warp, blend = old["warp"], old["blend"]
            diagonal = old["moments"]["structure"] == "diagonal"
            return (
                old
                | _moments(old["moments"])
                | {
                    "block": "mixture",
                    "weights": np.array([old["weight"]], float),
                    "transform": np.stack(
                        [warp["centres"], warp["widths"], warp["gains"]], casting="no"
                    ),
                    "asinh": warp["bent"],
                    "regularisations": np.array(
                        [[blend["pooling"], blend["ridge"], blend["dof"], diagonal]], float
                    ),
                    "columns": np.arange(len(warp["gains"])),
                    "gaps": None,
                    "units": None,
                    "max_components": old["level"],
                }
            )
        case "CategoricalBlock":
            tuned = old["weights"] is not None
            factors = old["weights"] if tuned else np.ones(len(old["columns"]))
            return old | {
                "block": "categorical",
                "weights": np.array([1.0, 0.0]),
                "factors": factors,
                "pseudo_rows": 0 if tuned else None,
            }
        case "TextBlock":
            words = Frequencies(old["words"]["levels"], old["words"]["counts"])
            require(words.counts.shape == (len(old["documents"]), len(words.levels)), "counts")
            return (
                old
                | words.sparse_state()
                | {
                    "block": "text",
                    "weights": np.array([old["weight"]], float),
                    "column": old["position"],
                    "documents": np.array(old["documents"], float),
                    "open": False,
                }
            )
        case "BernoulliBlock":
            return old | {"block": "bernoulli", "threshold": old["binarize"]}
    return old | {"block": "multinomial"}


def _moments(old: Stored) -> Stored:
    rows, complete = (
        old[key].astype(np.int64, casting="no") * 1.0 for key in ("sizes", "complete")
    )
    factors = [{"rows": each} for each in old["scatter"].get("factors", ())]
    values, dense = old["scatter"].get("values"), old["scatter"]["tag"] == "Dense"
    scatter = {"scatter": triangles(values) if dense else values, "factors": factors}
    return old | scatter | {"rows": rows, "complete_rows": complete}
