"""Run the manual's code, to renew its figures and the output that the tests do not compare.

    python docs/figures/draw.py [PAGE...]

It needs the dev extra, and Chromium on PATH for the README's picture of a report.
"""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

FOLDER = Path(__file__).resolve().parent
README = FOLDER.parents[1] / "README.md"
PAGES = [README, *sorted(FOLDER.parent.glob("*.md"))]
BLOCK = re.compile(r"^(```python\n(.*?)^```\n)(\n```text notest\n.*?^```)?", re.DOTALL | re.M)
REPORT_COMMAND = re.compile(r"^posteriori report .* -o report\.html$", re.M)

# The verdict is set beside the first figures, so that the picture fits on the README's first
# screen. The rest of the report flows into further columns, outside the window.
WINDOW = (1720, 590)
TWO_COLUMNS = """<style>
body { max-width: none; height: 100vh; padding: 24px 32px; columns: 2; column-gap: 64px;
  column-fill: auto; }
nav, #models { display: none; }
#figures { break-before: column; }
#figures h2 { margin-top: 0; padding-top: 0; border: 0; }
</style>"""


def renew(page: Path) -> None:
    """Run a page's code in a scratch folder, and keep what it prints and draws."""
    namespace = {"__name__": "__main__"}

    def run(block: re.Match) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            exec(block[2], namespace)
        return f"{block[1]}\n```text notest\n{printed.getvalue()}```" if block[3] else block[0]

    with TemporaryDirectory() as scratch, chdir(scratch):
        text = BLOCK.sub(run, page.read_text(encoding="utf-8"))
        if page == README:
            command = REPORT_COMMAND.search(text)[0]
            subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
            photograph(Path("report.html"), FOLDER / "report.png")
        for name in re.findall(r"\]\(figures/(.+?)\)", text):
            shutil.copy(name, FOLDER)
    page.write_text(text, encoding="utf-8")


def photograph(report: Path, picture: Path) -> None:
    """Save a picture of a report's verdict and first figures."""
    laid_out = Path("columns.html").resolve()
    laid_out.write_text(report.read_text(encoding="utf-8") + TWO_COLUMNS, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-lcd-text",
        "--hide-scrollbars",
        "--user-data-dir=profile",
        "--window-size={},{}".format(*WINDOW),
        "--screenshot=screenshot.png",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root without it.
    subprocess.run(["chromium", *flags, laid_out.as_uri()], check=True, capture_output=True)
    with Image.open("screenshot.png") as screenshot:
        with_palette = screenshot.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    with_palette.save(picture, optimize=True)


if __name__ == "__main__":
    matplotlib.use("Agg")
    chosen = [Path(name).resolve() for name in sys.argv[1:]]
    for page in chosen or PAGES:
        renew(page)
