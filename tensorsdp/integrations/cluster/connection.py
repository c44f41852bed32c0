"""Connecting to a new local cluster or to the user's own, and one-line errors for when a cluster fails."""

import gc
import logging
import signal
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from tempfile import TemporaryDirectory
from typing import Any

from tensorsdp.errors import TensorSDPError
from tensorsdp.io.extras import require
from tensorsdp.text import quote

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10

_LOCAL_SETTINGS: dict[str, Any] = {
    # Even with no dashboard, each process runs a web server. These leave it nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's default makes malloc return memory to the system after each batch, which slows the next one.
    "distributed.nanny.pre-spawn-environ": {},
}


class ClusterError(TensorSDPError):
    """A cluster cannot be reached or used."""


@contextmanager
def local_client(workers: int) -> Iterator[Any]:
    """A client of new worker processes, each of which runs one task at a time.

    Whoever can talk to a scheduler or a worker can run code through it, and every user of a machine can reach
    its loopback address. So both ends of each connection must show a certificate, which is made for this run.
    """
    distributed = require("distributed", "dask")
    dask = require("dask", "dask")
    require("cryptography", "dask")
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
        # Workers import from their scratch folder, and Dask's usual one is shared among all users.
        scratch = stack.enter_context(TemporaryDirectory(prefix="tensorsdp-", ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set(temporary_directory=scratch))
        try:
            with _deaf_to_ctrl_c():
                cluster = distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host=_LOOPBACK,
                    security=distributed.Security.temporary(),
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                    # The query has its own limit, and Dask's would pause or kill a worker that is within it.
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
                stack.enter_context(cluster)
        except (OSError, RuntimeError) as error:
            raise ClusterError(f"the local workers did not start: {_gist(error)}") from None
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False))


@contextmanager
def remote_client(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address."""
    distributed = require("distributed", "dask")
    dask = require("dask", "dask")
    if not address.strip():  # Given no address, a client starts a cluster of its own, with an open dashboard.
        raise ClusterError("the scheduler's address is empty; give one such as tcp://host:8786")
    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    # A client that failed to connect closes itself when it is collected. It deadlocks if another is starting then.
    gc.collect()
    with _quiet():
        try:
            client = distributed.Client(
                address, timeout=min(patience, _CONNECT_SECONDS), set_as_default=False
            )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise ClusterError(f"cannot reach a Dask scheduler at {quote(address)}: {_gist(error)}") from None
        with client:
            with watching():
                _check_release(client)
            yield client


@contextmanager
def watching() -> Iterator[None]:
    """Turn the loss of a scheduler, or of one worker after another, into a `ClusterError`."""
    distributed = require("distributed", "dask")
    try:
        yield
    except distributed.KilledWorker:
        raise ClusterError(
            "several workers died on the same partition, perhaps out of memory; lower the memory limit"
        ) from None
    except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
        raise ClusterError(
            "the scheduler was lost, or it cancelled the run; run it again to resume"
        ) from None


def _check_release(client: Any) -> None:
    """The scheduler unpickles the tasks too, so it needs tensorsdp as much as the workers do."""
    found = client.get_versions(packages=["tensorsdp"])
    ours = found["client"]["packages"]["tensorsdp"]
    others = {
        "the scheduler": found["scheduler"],
        **{f"the worker {a}": v for a, v in found["workers"].items()},
    }
    for who, versions in others.items():
        theirs = versions["packages"].get("tensorsdp")
        if theirs != ours:
            raise ClusterError(
                f"{who} has {f'tensorsdp {theirs}' if theirs else 'no tensorsdp'}; install {ours} there"
            )


def _gist(error: BaseException) -> str:
    return " ".join(str(error.__cause__ or error).split()) or type(error).__name__


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Block Ctrl-C for the threads and processes that are started in this block.

    A terminal sends it to every worker, and each would print a traceback. The command stops them instead.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for much that it recovers from, and for what is reported here in one line."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)
