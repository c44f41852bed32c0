"""Threads, progress and stopping, for one call. No thread outlives its call, so forking is safe."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from tensorsdp.backends.forecast import Forecast
from tensorsdp.model.spec import QuerySpec

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Progress = bool | Callable[[float], None]


class _Stopped(Exception):
    """Raised in a thread whose job was given up."""


class Workers:
    """A job's share of the threads and of the memory limit, and where it reports its progress."""

    __slots__ = ("_drawing", "_report", "_stops", "memory", "threads")

    def __init__(
        self,
        threads: int,
        memory: float,
        report: Callable[[float], None] | None = None,
        stops: tuple[threading.Event, ...] = (),
        drawing: list[float] | None = None,
    ) -> None:
        self.threads = threads
        self.memory = memory
        self._report = report
        self._stops = stops
        self._drawing = drawing or [0.0]  # One sum, which all the parts of a call share.

    def add_drawing(self, work: float) -> float:
        """Count some work on draws, and give all of it in this call so far. A search draws a little at a time."""
        self._drawing[0] += work
        return self._drawing[0]

    def advance(self, amount: float = 0) -> None:
        """Report work done. Long loops call this often, since it is also where they are stopped."""
        for stop in self._stops:
            if stop.is_set():
                raise _Stopped
        if self._report is not None and amount:
            self._report(amount)

    def scaled(self, weight: float) -> Workers:
        """The same workers, for a part whose progress counts `weight` times."""
        report = self._report
        if report is None:
            return self
        return self._with_report(lambda amount: report(amount * weight))

    def reporting(self, report: Callable[[float], None]) -> Workers:
        """The same workers, for a part that counts its progress in its own way. Threads take turns to report."""
        return self if self._report is None else self._with_report(_locked(report))

    def _with_report(self, report: Callable[[float], None]) -> Workers:
        return Workers(self.threads, self.memory, report, self._stops, self._drawing)

    def map(
        self, task: Callable[[Item, Workers], Outcome], items: Sequence[Item], memory: float = 0
    ) -> list[Outcome]:
        """`task(item, workers)` for each item, on as many threads as have `memory` each.

        The calling thread works too, so it sees Ctrl-C. Of several errors, the earliest item's is raised.
        """
        threads = int(min(self.threads, len(items), self.memory // max(memory, 1)))
        if threads <= 1:
            return [task(item, self) for item in items]
        stop = threading.Event()
        stops = (*self._stops, stop)
        each = Workers(self.threads // threads, self.memory / threads, self._report, stops, self._drawing)
        outcomes: list[Any] = [None] * len(items)
        errors: dict[int, Exception] = {}
        turns = iter(range(len(items)))
        lock = threading.Lock()

        def work() -> None:
            while not errors and not stop.is_set():
                with lock:
                    at = next(turns, None)
                if at is None:
                    return
                try:
                    outcomes[at] = task(items[at], each)
                except Exception as error:
                    errors[at] = error

        helpers = [threading.Thread(target=work, daemon=True) for _ in range(threads - 1)]
        try:
            for helper in helpers:
                helper.start()
            work()
            for helper in helpers:
                helper.join()
        finally:
            stop.set()
        if errors:
            raise errors[min(errors)]
        return outcomes


def _locked(report: Callable[[float], None]) -> Callable[[float], None]:
    lock = threading.Lock()

    def in_turn(amount: float) -> None:
        with lock:
            report(amount)

    return in_turn


def interruptibly(call: Callable[[], Outcome]) -> Outcome:
    """Make one long call that releases the GIL, on another thread, so that Ctrl-C need not wait for it."""
    future: Future[Outcome] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future.result()


class _BlasLimit:
    def __init__(self) -> None:
        from threadpoolctl import ThreadpoolController

        self.libraries = ThreadpoolController().select(user_api="blas")
        self.lock = threading.Lock()
        self.users = 0
        self.restore = contextlib.ExitStack()


_blas_limits: dict[int, _BlasLimit] = {}


@contextlib.contextmanager
def _serial_blas() -> Iterator[None]:
    """Keep BLAS to the calling thread, so that `threads` is all the threads there are.

    The setting belongs to the whole process, so the last of several callers puts it back.
    """
    limit = _blas_limits.get(os.getpid()) or _blas_limits.setdefault(os.getpid(), _BlasLimit())
    with limit.lock:
        if not limit.users:
            limit.restore.enter_context(limit.libraries.limit(limits=1))
        limit.users += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.users -= 1
            if not limit.users:
                limit.restore.close()


@contextlib.contextmanager
def reporting_to(progress: Progress, rows: int, title: str) -> Iterator[Callable[[float], None] | None]:
    """What to tell of each advance, in rows. `progress` is such a function, or True for a bar."""
    if callable(progress) or not progress:
        yield progress or None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), redirect_stdout=False) as bar:
        yield functools.partial(bar.advance, bar.add_task(title, total=rows))


@contextlib.contextmanager
def working(
    spec: QuerySpec, rows: int = 1, progress: Progress = False, helped_by: tuple[str, ...] = ()
) -> Iterator[Workers]:
    """The workers of a call. `helped_by` has the keywords that a warning of a long job may name."""
    with _serial_blas(), reporting_to(progress, rows, "Evaluating") as report:
        # The command has one forecast for all its batches.
        forecast = report if isinstance(report, Forecast) else Forecast(spec, rows, report)
        forecast.helped_by = helped_by
        yield Workers(spec.options.cores(), spec.options.working_memory, _locked(forecast))
