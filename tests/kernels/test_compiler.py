"""Compiling, and the cache on disk."""

import os
import sys
from pathlib import Path

import pytest

from posteriori import kernels
from tests.kernels.support import python

IMPORT = """
import warnings
from copied.compiler import on_first_compile
from copied.double import double
from copied.warming import warm_up
on_first_compile(lambda: print("compiling"))
warnings.showwarning = lambda message, *_: print("unsaved" if "saved" in str(message) else message)
"""
DOUBLE = """
from copied.compiler import kernel
from copied.factor import factor
@kernel
def double(x: int) -> int: return factor() * x
"""
FACTOR = "from copied.compiler import step\n@step\ndef factor(): return {}"
HALVE = "from copied.compiler import kernel\n@kernel\ndef halve(x: int) -> int: return x // 2"
# Root overrides permissions. A program that starts without that capability of Linux does not.
WITHOUT_OVERRIDE = """
import ctypes, os, sys
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) == 0
os.execv(sys.executable, [sys.executable, "-c", {!r}])
"""


@pytest.fixture
def package(tmp_path):
    """The compiler in a package of its own, beside a kernel and a step that it calls."""
    folder = tmp_path / "copied"
    folder.mkdir()
    for name in ("cache.py", "compiler.py", "pipeline.py", "warming.py"):
        source = Path(kernels.__file__).with_name(name).read_text()
        (folder / name).write_text(source.replace("posteriori.kernels", "copied"))
    (folder / "double.py").write_text(DOUBLE)
    (folder / "factor.py").write_text(FACTOR.format(2))
    return folder


def run(package, between="", **environment):
    """The words printed by a new process that runs some code, and then doubles 4."""
    home = str(package.parent / "home")
    usual = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": ""}
    usual |= {"HOME": home, "XDG_CACHE_HOME": home}
    code = f"{IMPORT}{between}\nprint(double(4))"
    if sys.platform == "linux" and os.geteuid() == 0:
        code = WITHOUT_OVERRIDE.format(code)
    return python(code, **usual | environment).split()


def make_read_only(folder):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o555)


def test_import_loads_nothing_heavy():
    code = "import posteriori, sys; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert python(code) == "set()\n"


def test_a_kernel_is_cached_and_a_damaged_cache_is_replaced(package):
    assert run(package) == ["compiling", "8"]
    (file,) = package.rglob("*.nbc")
    for content in (file.read_bytes()[:-100], b"rubbish"):
        file.write_bytes(content)
        assert run(package) == ["compiling", "8"]
    assert run(package) == ["8"]


def test_each_processor_has_code_of_its_own(package):
    assert run(package) == ["compiling", "8"]
    assert run(package, NUMBA_CPU_NAME="generic") == ["compiling", "8"]
    assert run(package) == ["8"]


def test_old_code_is_not_cached_as_new_after_an_upgrade(package):
    upgrade = f"open({str(package / 'factor.py')!r}, 'w').write({FACTOR.format(10)!r})"
    assert run(package, upgrade) == ["compiling", "unsaved", "8"]
    assert run(package) == ["compiling", "40"]


def test_an_install_with_nowhere_to_cache_works_and_says_so(package):
    make_read_only(package.parent)
    assert run(package) == ["compiling", "unsaved", "8"]


def test_a_read_only_install_caches_in_the_users_folder(package):
    make_read_only(package)
    assert run(package) == ["compiling", "8"]
    assert run(package) == ["8"]


def test_a_read_only_install_uses_all_that_warm_up_found(package):
    (package / "halve.py").write_text(HALVE)
    assert run(package, "warm_up()") == ["compiling", "8"]
    for path in package.rglob("*"):
        os.utime(path, (0, 0))  # Images do not always keep the times of files.
    make_read_only(package)
    halve = "from copied.halve import halve; print(halve(4))"
    assert run(package, halve) == ["2", "8"]
    assert run(package, halve, NUMBA_CACHE_DIR=str(package.parent / "empty")) == ["2", "8"]


def test_a_chosen_folder_is_used_once_it_is_read_only(package):
    chosen = package.parent / "chosen"
    assert run(package, NUMBA_CACHE_DIR=str(chosen)) == ["compiling", "8"]
    make_read_only(package.parent)
    assert run(package, NUMBA_CACHE_DIR=str(chosen)) == ["8"]
