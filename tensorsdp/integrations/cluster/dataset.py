"""A Parquet file or folder of readings, and its division into partitions.

The folder is searched here, because `pyarrow.dataset` would lose or change readings without a word. It skips
a broken link and a folder such as `_id=3`, reads a folder that links to itself many times, and takes the key
in `ward=007` for the number 7.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings import Schema, open_readings
from tensorsdp.io.readings.guards import refuse_repeats
from tensorsdp.io.readings.parquet import ParquetReader, refusing_damage
from tensorsdp.text import listing

MOST_ROWS = 2**20
"""The rows in a partition, where they are cheap. It is pyarrow's default for a row group, so those stay whole."""

# A small input is still divided into about this many partitions, unless they would have fewer rows than this.
_SPREAD = 32
_FEWEST_ROWS = 2**12
# Past this number, partitions get longer instead of more numerous, which bounds the client's memory.
_MOST_PARTITIONS = 10_000
# To reach a piece of a row group, a worker decodes all the rows before it. So a group is cut into few pieces.
_MOST_PIECES = 8
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class Stamp(NamedTuple):
    """The size and times of a file, which show whether it has changed. A program cannot set `changed` back."""

    size: int
    modified: int
    changed: int

    @staticmethod
    def of(path: str) -> "Stamp":
        status = os.stat(path)
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class File(NamedTuple):
    name: str
    """The path as the user gave it, for messages."""
    path: str
    """The absolute path, since workers have working folders of their own."""
    stamp: Stamp
    keys: dict[str, str | None]
    """The columns that its folders' names give, as in `ward=3/`."""
    groups: tuple[int, ...]
    """The rows of each row group."""


class Partition(NamedTuple):
    """Rows `start` to `stop` of a file, with `offset` rows before them in the whole input."""

    name: str
    path: str
    keys: dict[str, str | None]
    start: int
    stop: int
    offset: int


@dataclass(frozen=True)
class Dataset:
    name: str
    files: tuple[File, ...]
    observed: tuple[str, ...]
    kept: Any
    """The Arrow schema of the columns to pass through, wide enough for every file."""

    @property
    def rows(self) -> int:
        return sum(sum(file.groups) for file in self.files)

    def partitions(self, most: int) -> list[Partition]:
        """One or more partitions of up to about `most` rows. They do not depend on the number of workers."""
        most = max(most, self.rows // _MOST_PARTITIONS)
        enough = min(most, max(self.rows // _SPREAD, _FEWEST_ROWS))
        found = []
        offset = 0
        for file in self.files:
            for start, stop in pairwise(_cuts(file.groups, enough, most)):
                found.append(Partition(file.name, file.path, file.keys, start, stop, offset + start))
            offset += sum(file.groups)
        first = self.files[0]
        return found or [Partition(first.name, first.path, first.keys, 0, 0, 0)]

    def check_unchanged(self) -> None:
        """Raise an error if the input has changed, since the results could then mix two versions of it."""
        before = {file.name: file.stamp for file in self.files}
        now = {name: Stamp.of(name) for name in _file_names(self.name)}
        for name in before | now:
            if before.get(name) != now.get(name):
                raise ReadingError(f"{name} was changed, added or removed during the run; run it again")


def open_dataset(name: str, schema: Schema, keep_readings: bool) -> Dataset:
    """Read the footers, and check that all files have the same columns."""
    files: list[File] = []
    kept = pa.schema([])
    columns = set[str]()
    observed = tuple[str, ...]()
    for each in _file_names(name):
        with reading(each):
            file, fields = _open_file(each, name)
            passed = pa.schema(map(fields.field, schema.passed_through(fields.names, keep_readings)))
            if not files:
                kept = passed
                columns = set(fields.names)
                observed = open_readings(fields.empty_table(), schema).observed
            elif odd := columns ^ set(fields.names):
                raise ReadingError(f"it and {files[0].name} do not both have {listing(sorted(odd))}")
            try:
                kept = pa.unify_schemas([kept, passed], promote_options="permissive")
            except pa.ArrowException as error:
                raise ReadingError(f"its types do not fit those of the files before it: {error}") from None
            files.append(file)
    return Dataset(name, tuple(files), observed, kept)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in any error about its contents."""
    try:
        with refusing_damage():
            yield
    except ReadingError as error:
        raise ReadingError(f"{name}: {error}") from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None


def _open_file(name: str, root: str) -> tuple[File, Any]:
    stamp = Stamp.of(name)
    with open(name, "rb") as handle:
        footer = ParquetReader(handle)
    fields = footer.fields
    keys = {}
    refuse_repeats(footer.names)
    for folder in Path(name).relative_to(root).parent.parts:
        key, is_pair, value = map(unquote, folder.partition("="))
        if is_pair and key not in fields.names:
            keys[key] = None if value == _NULL_KEY else value
            fields = fields.append(pa.field(key, pa.string()))
    return File(name, os.path.realpath(name), stamp, keys, footer.group_rows), fields


def _file_names(name: str) -> list[str]:
    if stat.S_ISREG(os.stat(name).st_mode):
        return [name]
    if not os.path.isdir(name):
        raise ReadingError(f"{name}: workers read a Parquet file or folder, not a pipe or a device")
    found = list(_walk(name, {}))
    if not found:
        raise ReadingError(f"{name}: the folder has no Parquet files")
    return found


def _walk(folder: str, seen: dict[str, str]) -> Iterator[str]:
    # As other readers do, pass over `_SUCCESS`, `.crc` files and the like, but not a key such as `_id=3`.
    names = [each for each in os.listdir(folder) if each[0] != "." and (each[0] != "_" or "=" in each)]
    for each in sorted(names, key=_natural):
        name = os.path.join(folder, each)
        first = seen.setdefault(os.path.realpath(name), name)
        if first != name:
            raise ReadingError(f"{name} and {first} lead to the same readings; remove one")
        yield from _walk(name, seen) if os.path.isdir(name) else _file_names(name)


def _natural(name: str) -> tuple[list[str | int], str]:
    """
    >>> sorted(["part.10.parquet", "part.2.parquet"], key=_natural)
    ['part.2.parquet', 'part.10.parquet']
    """
    return [int(each) if at % 2 else each for at, each in enumerate(re.split("([0-9]+)", name))], name


def _cuts(groups: tuple[int, ...], enough: int, most: int) -> list[int]:
    """Where to divide a file: row groups are joined up to `enough` rows, and cut if past `most`.

    >>> _cuts((2, 2, 3, 0, 12, 1), 4, 6)
    [0, 4, 7, 13, 19, 20]
    """
    cuts = {0, sum(groups)}
    last = 0
    for start, stop in pairwise([0, *accumulate(groups)]):
        if stop - last > enough:
            last = start
            pieces = min(-(-(stop - start) // most), max(1, _MOST_PIECES * MOST_ROWS // most))
            cuts.update(start + (stop - start) * at // pieces for at in range(pieces))
    return sorted(cuts)
