"""Keeping the output of `run` and its saved state in step, however the run ends."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import locket

from tensorsdp import QueryError, TensorSDPError
from tensorsdp.cli.outcome import holding_signals
from tensorsdp.files import Replacement, Summary, write_results

if TYPE_CHECKING:
    from tensorsdp import Tracker  # Importing it loads Numba.

_SAVE_SECONDS = 1  # A feed's state is saved at most this often,
_SAVE_SHARE = 0.25  # and for at most this share of the time.


@contextmanager
def locked(state: str) -> Iterator[None]:
    """Hold a state file for this process alone. The lock goes with the process, however that ends.

    Its file stays. If that were removed, one process could lock it while another made and locked a new one.
    """
    target = Path(state).resolve()
    path = target.with_name(f".{target.name[:200]}.lock")
    lock = locket.lock_file(str(path), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise QueryError(f"{state} is in use by another process; give each its own state file") from None
    except OSError as error:
        raise QueryError(
            f"{state}: its folder cannot be written ({error.strerror}), so no state can be saved"
        ) from None
    try:
        yield
    finally:
        lock.release()


class Keeper:
    """The state is never ahead of the rows that have been written.

    A file's output and state are replaced together, at the end, or not at all. A feed cannot be run again. So its
    state is saved as it goes, and a signal or a bad row only ends it: what was answered is kept.
    """

    def __init__(
        self,
        summary: Summary,
        output: Replacement | None,
        is_text: bool,
        tracker: "Tracker | None",
        state: str | None,
    ) -> None:
        """`output` is None for standard output. If it `is_text`, it can be read before it is finished.

        Any other output would be lost to a kill, so a feed's rows also go to a spare file until it is whole.
        """
        self._summary = summary
        self._output = output
        self._tracker = tracker
        self._state = state
        self._spare = None if is_text or state is None else Path(f"{state}.answers.jsonl")
        if self._spare is not None and self._spare.exists():
            raise QueryError(
                f"{self._spare} holds the answers of a feed that ended before its output was whole. "
                "The state will not give them again, so move that file, or delete it"
            )
        self._is_stream = output is None or output.temporary == output.path
        self._written: Tracker | None = None
        self._saved: Tracker | None = None
        self._stop: BaseException | None = None
        self._failure: OSError | None = None
        self._until_the_end = ExitStack()

    def passing(self, tables: Iterator[Any]) -> Generator[Any, None, None]:
        """The same tables, for a writer that flushes each one before it asks for the next."""
        has_rows = False
        try:
            while (table := self._next(tables, has_rows)) is not None:
                if self._failure is not None:
                    raise self._failure
                with holding_signals(self._is_stream) if self._summary.is_feed else ExitStack():
                    yield table
                    if self._spare is not None and self._summary.is_feed:
                        with self._spare.open("ab") as spare:
                            write_results([table], spare, "jsonl")
                    self._written = self._tracker and self._tracker.copy()
                    has_rows = True
        finally:
            if self._summary.is_feed and not self._is_stream:
                self._until_the_end.enter_context(holding_signals())

    def _next(self, tables: Iterator[Any], has_rows: bool) -> Any:
        try:
            return next(tables, None)
        except (KeyboardInterrupt, TensorSDPError) as stop:
            if not (has_rows and self._summary.is_feed):
                raise
            self._stop = stop
            return None

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """For the block that writes the tables."""
        done = threading.Event()
        saver = threading.Thread(target=self._save_until, args=(done,), daemon=True)
        saver.start()
        with self._until_the_end:
            is_whole = False
            try:
                yield
                is_whole = True
            finally:
                with holding_signals():
                    done.set()
                    saver.join()
                    if is_whole or (self._summary.is_feed and self._is_stream):
                        self._save(with_output=True)
                    if is_whole and self._spare is not None:
                        self._spare.unlink(missing_ok=True)
        if self._stop is not None:
            raise self._stop

    def _save_until(self, done: threading.Event) -> None:
        pause: float = _SAVE_SECONDS
        while self._state is not None and not done.wait(pause):
            start = time.monotonic()
            try:
                if self._summary.is_feed and self._written is not self._saved:
                    self._save(with_output=self._spare is None)
            except OSError as error:
                self._failure = error
                return
            pause = max(_SAVE_SECONDS, (time.monotonic() - start) / _SAVE_SHARE)

    def _save(self, with_output: bool) -> None:
        """Both are on the disk before either is replaced, and the state is replaced last."""
        written = self._written
        with ExitStack() as stack:
            if self._state is not None and written is not None and written is not self._saved:
                temporary = stack.enter_context(Replacement(self._state)).temporary
                try:
                    written.save(temporary)
                except OSError as error:
                    error.filename = self._state
                    raise
            if with_output and self._output is not None:
                self._output.commit()
        self._saved = written
