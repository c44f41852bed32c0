"""How a command ends: its warnings, one message for a failure, and the exit status."""

import functools
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import typer

from tensorsdp import IntervalWarning, QuestionError, RowWarning, TensorSDPError, TensorSDPWarning
from tensorsdp.cli.terminal import say
from tensorsdp.text import quote

# As in a shell, a command that a signal ended has this status plus the signal's number.
_SIGNALLED = 128
_SIGPIPE = 13


# Signals belong to the process, and so does this record of them.
_received: list[int] = []
_holds: list[bool] = []
_STALL_SECONDS = 1


class _Stopped(KeyboardInterrupt):
    """A signal to stop, as an exception, so that unfinished files are removed on the way out."""


def stop_if_signalled() -> None:
    """Call this between batches: an import or a finaliser may have swallowed the signal's own exception."""
    if _received:
        raise _Stopped(_received[0])


@contextmanager
def holding_signals(may_stall: bool = False) -> Iterator[None]:
    """Let a short block finish before a signal stops the command. A second signal stops it at once.

    A block that `may_stall`, as a write to a pipe does if nobody reads, gets only a moment.
    """
    _holds.append(may_stall)
    try:
        yield
    finally:
        _holds.pop()
        if may_stall and _received and hasattr(signal, "alarm"):
            signal.alarm(0)


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """A command whose warnings are one line each, and whose failures are one message and a status."""

    @functools.wraps(command)
    def reported(**arguments: Any) -> None:
        try:
            with _warnings_once(), _stoppable():
                command(**arguments)
                sys.stdout.flush()
        except BrokenPipeError:
            _discard_output()
            raise typer.Exit(_SIGNALLED + _SIGPIPE) from None
        except KeyboardInterrupt as stop:
            with suppress(OSError):
                _discard_output()  # Its reader may have stalled.
            say("interrupted")
            raise typer.Exit(_SIGNALLED + (stop.args[0] if stop.args else signal.SIGINT)) from None
        except QuestionError as error:
            raise typer.BadParameter(error.text(as_flags=True)) from None
        except (TensorSDPError, OSError, MemoryError) as error:
            report_failure(error)
            raise typer.Exit(1) from None

    return reported


def report_failure(error: Exception) -> None:
    """Print the one message of a command that failed."""
    say(f"error: {_describe(error)}")
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; try a lower --memory-limit, or fewer --threads"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return error.text(as_flags=True) if isinstance(error, TensorSDPError) else str(error) or quote(error)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _warnings_once() -> Iterator[None]:
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        # Each batch has a widest interval of its own, and the summary gives the widest of all.
        gist = re.sub(r"±\S+", "", str(message)) if isinstance(message, IntervalWarning) else str(message)
        if gist not in shown:
            shown.add(gist)
            say(
                f"warning: {message.text(as_flags=True) if isinstance(message, TensorSDPWarning) else message}"
            )

    with warnings.catch_warnings():
        warnings.simplefilter("always", TensorSDPWarning)
        # A command counts the rows that are not ok in its whole input. This warning would come for each batch.
        warnings.simplefilter("ignore", RowWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _stoppable() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        _received.append(number)
        if not _holds or len(_received) > 1:
            stop_if_signalled()
        if _holds[-1] and hasattr(signal, "alarm"):
            handlers.setdefault(signal.SIGALRM, signal.signal(signal.SIGALRM, stop))
            signal.alarm(_STALL_SECONDS)

    def unraisable(lost: Any) -> None:
        if not _received:
            hook(lost)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Only the main thread may handle signals, and one that is ignored, as under nohup, stays so.
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {
        n: signal.signal(n, stop) for n in numbers if in_main and signal.getsignal(n) != signal.SIG_IGN
    }
    hook = sys.unraisablehook
    sys.unraisablehook = unraisable
    try:
        yield
    except Exception:
        stop_if_signalled()  # An interrupted import fails with an error of its own.
        raise
    finally:
        _received.clear()
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
