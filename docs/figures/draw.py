"""Regenerate the tutorial's figures by running its code: python docs/figures/draw.py"""

import os
import re
from pathlib import Path

import matplotlib

FOLDER = Path(__file__).resolve().parent


def main() -> None:
    matplotlib.use("Agg")
    os.chdir(FOLDER)
    text = (FOLDER.parent / "tutorial.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)), {})


if __name__ == "__main__":
    main()
