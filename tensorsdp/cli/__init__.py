"""The `tensorsdp` command. This module imports little, so that Ctrl-C is handled from the start."""

import os
import signal

from tensorsdp import process

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit with its status."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)
    if arguments is None:
        process.take_over()
    from tensorsdp.cli.app import start

    start(arguments)


def _leave(number: int, _: object) -> None:
    """End the process at once, since an import could swallow an exception or print it.

    No file is left unfinished: while a command works, `outcome.reporting` handles the signals instead.
    """
    try:
        os.write(2, b"interrupted\n")
    finally:
        os._exit(128 + number)
