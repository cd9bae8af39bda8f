"""The packages within `tables` import one way, in the order that a table goes through them."""

import re
from pathlib import Path

import pytest

from posteriori import tables

STEPS = ["columns", "inputs", "kinds", "reading", "memory", "revision"]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_imports_no_later_one(step):
    root = Path(tables.__file__).parent
    paths = [*root.glob(f"{step}/*.py"), *root.glob(f"{step}.py")]
    assert paths
    source = "\n".join(path.read_text("utf-8") for path in paths)
    imported = set(re.findall(r"from posteriori\.tables\.(\w+)", source))
    assert imported.isdisjoint(STEPS[STEPS.index(step) + 1 :])
