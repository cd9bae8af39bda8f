"""Getting every kernel ready ahead of its use."""

import pkgutil
from importlib import import_module
from pathlib import Path

from posteriori.kernels.compiler import Kernel


def warm_up() -> None:
    """Compile every kernel now, and save the result, so that no later call has to.

    Run it while building an image that will be read-only. Where the kernels are saved already it
    only loads them, so a service can call it as it starts, to spare its first requests that wait.

    Warns
    -----
    UserWarning
        If a kernel had to be compiled and there is nowhere to save it.

    Examples
    --------
    >>> warm_up()
    """
    for kernel in all_kernels():
        kernel.prepare()


def all_kernels() -> list[Kernel]:
    """Return the kernels that this package's modules define."""
    found = []
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Kernel) and value.__module__ == module.name:
                found.append(value)
    return found
