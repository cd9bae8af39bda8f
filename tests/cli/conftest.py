import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from posteriori.cli.app import app
from tests.support import table


class Shell:
    """Runs commands, given as one string of words and any further literal arguments."""

    def __call__(self, words, *more, stdin=None, status=0):
        arguments = [*words.split(), *map(str, more)]
        done = CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return done

    def table(self, words, *more, **options):
        text = self(words, *more, **options).stdout
        return pd.read_csv(io.StringIO(text), keep_default_na=False)

    def error(self, words, *more):
        return self(words, *more, status=1).stderr

    def start(self, words, python=(), **options):
        """As a real process."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, *python, "-m", "posteriori", *words.split()]
        return subprocess.Popen(command, **pipes | options)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def trees(shell):
    """The table in trees.csv, whose QDA model is in trees.bayes."""
    X, y = table()
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=np.array(["oak", "elm", "ash"])[y])
    Path("trees.csv").write_text(frame.to_csv(index=False))
    shell("fit trees.csv --target kind --model qda -o trees.bayes")
    return frame
