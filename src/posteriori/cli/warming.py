"""The command that compiles ahead of time: warm-up."""

from posteriori.cli.terminal import notice, progress


def warm_up() -> None:
    """Compile everything now, as when building a read-only image."""
    from posteriori.kernels.warming import all_kernels

    kernels = all_kernels()
    with progress("Compiling") as advance:
        for done, kernel in enumerate(kernels, 1):
            kernel.prepare()
            if kernel.folder is None:
                raise OSError("There is nowhere to save the compiled kernels.")
            advance(done / len(kernels))
    folders = sorted({str(kernel.folder) for kernel in kernels})
    notice(f"All {len(kernels)} kernels are ready in {' and '.join(folders)}.")
