"""The command line. Commands import the library as they run, so that `--help` is instant."""

import signal
import sys


def main() -> None:
    """Run the command in `sys.argv`, as the whole of this process."""
    for name in ("SIGTERM", "SIGHUP"):
        # Unwinding removes temporary files. A signal that nohup ignores stays ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    from posteriori.cli.app import app

    app(prog_name="posteriori")
