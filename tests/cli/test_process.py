"""What only a real process shows: imports, pipes, signals, terminals and a full disk."""

import os
import signal
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from posteriori.cli import terminal
from tests.kernels.support import python

resource = pytest.importorskip("resource")


def imported(shell, words):
    process = shell.start(words, python=["-X", "importtime"], text=True)
    lines = process.communicate()[1].splitlines()
    assert process.returncode == 0
    return {line.split("|")[-1].strip() for line in lines}


def test_only_what_is_needed_is_imported(shell, trees):
    assert not {"numpy", "numba", "pyarrow", "rich"} & imported(shell, "fit --help")
    trees.assign(colour=["red", "blue", None] * 30).to_csv("mixed.csv", index=False)
    for words in ("fit mixed.csv -t kind -o m", "predict m mixed.csv --keep kind"):
        modules = imported(shell, words)
        assert "pyarrow" in modules
        assert not {"sklearn", "pandas", "dask", "matplotlib"} & modules


def test_a_closed_pipe_ends_quietly(shell, trees):
    shell("sample trees.bayes -n 20000 -o long.csv")
    for words in ("predict trees.bayes long.csv", "show trees.bayes"):
        with shell.start(words) as process:
            process.stdout.close()
            assert process.stderr.read() == b""
        assert process.returncode == 141


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_write_leaves_the_previous_file(shell, trees, number):
    Path("out.csv").write_text("before")
    process = shell.start(
        "sample trees.bayes -n 100000000 -o out.csv",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not any(map(is_begun, Path().glob(".out.csv*"))):
        time.sleep(0.01)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1]
    assert Path("out.csv").read_text() == "before"
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert not list(Path().glob(".out.csv*"))


def is_begun(path):
    try:
        return path.stat().st_size > 0
    except FileNotFoundError:
        return False


@pytest.mark.parametrize(
    "words", ["fit trees.csv -t kind --model qda", "predict trees.bayes trees.csv"]
)
def test_no_room_leaves_the_previous_file(shell, trees, words):
    shell(f"{words} -o out")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    process = shell.start(
        f"{words} -o out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    )
    assert process.communicate()[1].splitlines()[-1].startswith(b"Error: File too large. Make room")
    assert process.returncode == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_redirected_input_is_not_overwritten(shell, trees):
    with Path("trees.csv").open() as file:
        process = shell.start("predict trees.bayes - -o trees.csv", stdin=file)
    assert b"is also an input" in process.communicate()[1]
    assert pd.read_csv("trees.csv").shape == trees.shape


def test_only_the_first_run_says_that_it_compiles(shell, trees, tmp_path):
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    words = "fit trees.csv -t kind --model naive -o m"
    said = [shell.start(words, env=fresh).communicate()[1] for _ in range(2)]
    assert [each.count(b"Compiling") for each in said] == [1, 0]


def test_after_warm_up_numba_compiles_nothing(shell, trees):
    assert b"kernels are ready in" in shell.start("warm-up").communicate()[1]
    table = trees.assign(colour=["red", "blue", None] * 30, note=["a b c", "c d e f", "g"] * 30)
    table.loc[::7, "a"] = None
    table.to_csv("mixed.csv", index=False)
    jobs = [
        "fit mixed.csv -t kind --text note -o m",
        "predict m mixed.csv -o out.csv",
        "predict trees.bayes mixed.csv -o other.csv",
        "evaluate mixed.csv -t kind --model lda --ignore note",
    ]
    code = f"""
from numba.core.event import install_recorder
from posteriori.cli.app import app
with install_recorder("numba:compile") as events:
    statuses = [app(job.split(), standalone_mode=False) for job in {jobs}]
print(statuses, len(events.buffer))
"""
    assert python(code).splitlines()[-1] == "[None, None, None, None] 0"


@pytest.mark.parametrize("words", ["warm-up", "predict trees.bayes trees.csv"])
def test_a_disabled_compiler_is_named(shell, trees, words):
    process = shell.start(words, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert process.communicate()[1].startswith(b"Error: NUMBA_DISABLE_JIT is set")
    assert process.returncode == 1


def test_warm_up_fails_when_it_cannot_save(shell):
    Path("file").touch()
    process = shell.start("warm-up", env=os.environ | {"NUMBA_CACHE_DIR": "file/cache"})
    assert b"Error: There is nowhere to save" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("is_terminal", "patience", "shown"), [(True, 0, True), (True, 1e6, False), (False, 0, False)]
)
def test_a_bar_needs_long_work_and_a_terminal(capsys, monkeypatch, is_terminal, patience, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(terminal, "_PATIENCE", patience)
    with terminal.progress("Reading") as advance:
        advance(0.5)
    assert ("50%" in capsys.readouterr().err) == shown
