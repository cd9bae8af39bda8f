"""What this machine is, and the least time it could take."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.timing import best_time
from posteriori.kernels.threads import thread_count


@cache
def bytes_per_second() -> float:
    """Reading a large array once, on all cores."""
    cells = np.ones(2**25)
    return cells.nbytes / best_time(lambda: cells @ cells)


@cache
def flops_per_second() -> float:
    matrix = np.ones((2048, 2048))
    return 2 * 2048**3 / best_time(lambda: matrix @ matrix)


def limit(n_bytes: float, flops: float) -> float:
    """The slower of one pass over memory and the arithmetic at the speed of BLAS."""
    return max(n_bytes / bytes_per_second(), flops / flops_per_second())


def describe() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    blas = next(each for each in threadpool_info() if each["user_api"] == "blas")
    packages = ("numpy", "numba", "scikit-learn", "pandas", "polars", "onnxruntime")
    return (
        f"{thread_count()} cores of {names[0] if names else platform.processor()}; "
        f"{blas['internal_api']} with {blas.get('architecture')} kernels at "
        f"{flops_per_second() / 1e9:.0f} GFLOP/s; "
        f"memory read at {bytes_per_second() / 1e9:.0f} GB/s. "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{package} {version(package)}" for package in packages)
        + "."
    )
