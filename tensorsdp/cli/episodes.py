"""The file of `run --episodes`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Annotated, Any

import pyarrow as pa
import typer

import tensorsdp
from tensorsdp import QueryError, files
from tensorsdp.cli.outputs import BINARY

EpisodesPath = Annotated[
    str | None,
    typer.Option(
        "--episodes", metavar="FILE", help="A .csv, .tsv or .jsonl file for the episodes of a tracked log."
    ),
]
MinRows = Annotated[
    int, typer.Option("--min-rows", metavar="N", min=1, help="Leave out episodes of fewer rows.")
]


class EpisodeFile:
    """For a `with` block. A feed appends each episode as it ends. A file's episodes appear whole, or not at all."""

    def __init__(self, path: str, min_rows: int, is_feed: bool) -> None:
        self._format = files.format_of(path)
        if self._format is None or self._format in BINARY:
            raise QueryError(f"{path}: episodes are written as they end, so use .csv, .tsv or .jsonl")
        self._path = path
        self._is_feed = is_feed
        self._log = tensorsdp.EpisodeLog(min_rows)
        self._has_rows = False

    def __enter__(self) -> "EpisodeFile":
        with ExitStack() as stack:
            path = (
                self._path if self._is_feed else stack.enter_context(files.Replacement(self._path)).temporary
            )
            self._file: IO[bytes] = stack.enter_context(open(path, "ab"))
            self._closing = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if error is not None and not self._is_feed:
            self._closing.__exit__(kind, error, traceback)
            return
        with self._closing:
            if self._has_rows:
                self._write(self._log.ongoing(), ongoing=True)

    def noting(self, results: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        """The same pairs of a result and its table."""
        for result, table in results:
            ended = self._log.add(result)
            if len(ended) or not self._has_rows:
                self._write(ended, ongoing=False)
            self._has_rows = True
            yield result, table

    def _write(self, episodes: Any, ongoing: bool) -> None:
        table = episodes.to_arrow()
        if table["start"].type == pa.int64():  # With no times, they are rows, which the output counts from 1.
            for name in ("start", "end"):
                table = table.set_column(
                    table.column_names.index(name), name, pa.array(table[name].to_numpy() + 1)
                )
        table = table.append_column("ongoing", pa.array([ongoing] * len(table), pa.bool_()))
        files.write_results([table], self._file, self._format)
