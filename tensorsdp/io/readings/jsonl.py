"""JSON Lines readings: one object a line, whose keys and types may change from line to line."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.blocks import ENCODING_HINT, count_lines, in_memory, is_text
from tensorsdp.io.readings.feed import BrokenLine
from tensorsdp.io.readings.schema import check_width
from tensorsdp.io.texts import JSON_TEXT, as_json, to_json
from tensorsdp.text import quote

Kinds = dict[str, set[str]]
"""For each key, the kinds of value that it has."""

# A table has a cell for every key in every row, so lines with few of many keys make it far larger than they are.
_MAX_CELLS = 2**21

_MOST_MATCHED_KEYS = 200

# Values that are surely of each kind.
_PATTERNS = {
    "str": r'"(?:[^"\\\n]|\\.)*"',
    "bool": "true|false",
    "int": r"-?\d{1,15}",
    "float": r"-?\d+(?:\.\d+|(?:\.\d+)?[eE][-+]?\d+)",
}

_ARROW_TYPES = {
    frozenset[str](): pa.null(),
    frozenset({"str"}): pa.string(),
    frozenset({"bool"}): pa.bool_(),
    frozenset({"int"}): pa.int64(),
    frozenset({"long"}): pa.int64(),
    frozenset({"int", "long"}): pa.int64(),
    frozenset({"float"}): pa.float64(),
    frozenset({"int", "float"}): pa.float64(),
}


def survey(blocks: Iterator[bytes]) -> Kinds:
    """The keys of these lines, in the order in which they first appear, and their kinds."""
    kinds: Kinds = {}
    for line, block in _numbered(blocks):
        _learn(kinds, _objects(block[: block.find(b"\n", 2**14) + 1], line))
        if not _has_only(kinds, block):
            _learn(kinds, _objects(block, line))
    return kinds


def _has_only(kinds: Kinds, block: bytes) -> bool:
    """Whether these lines surely have no other keys or kinds. A pattern tells that far sooner than a parser."""
    if len(kinds) <= _MOST_MATCHED_KEYS:
        members = [
            rf'"{re.escape(key)}" *: *(?:{"|".join(["null", *(_PATTERNS[each] for each in seen & _PATTERNS.keys())])})'
            for key, seen in kinds.items()
            if re.fullmatch(r"[ !#-\[\]-~]{0,200}", key)  # Other keys may be written with escapes.
        ]
        lines = rf"^(?:\{{ *(?:(?:{'|'.join(members)}) *,? *)*\}}\r?\n)*$"
        if pc.match_substring_regex(pa.scalar(block), lines).as_py():
            return True
    return count_lines(block) * len(kinds) <= _MAX_CELLS and _parse_typed(block, kinds) is not None


def read_jsonl(blocks: Iterator[bytes], kinds: Kinds | None, live: bool = False) -> Iterator[Any]:
    """One or more runs of lines, each as its readings and as a table of the same cells.

    A pipe cannot be surveyed, so with `kinds=None` the first block stands for the rest. Later tables may then
    have more columns, or other types, and a `BrokenLine` may stand between them. On a `live` feed that block may be
    one line, so no type is taken from it.
    """
    blocks = (each if each.endswith(b"\n") else each + b"\n" for each in blocks)
    first = next(blocks, b"")
    known = _survey_sound_lines(first) if kinds is None else kinds
    nulls = {key for key, seen in known.items() if live or not seen}
    for line, block in _numbered(
        part for each in chain([first], blocks) for part in _parts(each, len(known))
    ):
        table = _parse_typed(block, known) if kinds is not None or is_text(block) else None
        if table is not None:
            yield table, _cast(table, _fields(known, nulls))
            continue
        for rows in _between_broken_lines(block, line) if kinds is None else [_objects(block, line)]:
            if isinstance(rows, BrokenLine):
                yield rows
                continue
            if kinds is None:
                _learn(known, rows)
            fields = _fields(known, nulls)
            size = max(1, _MAX_CELLS // (len(known) or 1))
            for at in range(0, len(rows) or 1, size):
                yield rows[at : at + size], _table(rows[at : at + size], fields, line)


def _survey_sound_lines(block: bytes) -> Kinds:
    with suppress(ReadingError):
        return survey(iter([block]))
    kinds: Kinds = {}
    for rows in _between_broken_lines(block, 1):
        _learn(kinds, [] if isinstance(rows, BrokenLine) else rows)
    return kinds


def _between_broken_lines(block: bytes, first_line: int) -> Iterator[list[dict[str, Any]] | BrokenLine]:
    """The objects of a block's lines, in runs. It starts and ends with a run, which may be empty."""
    rows = []
    for number, line in enumerate(block.splitlines(), first_line):
        try:
            rows += _objects(line, number)
        except ReadingError as error:
            yield rows
            yield BrokenLine(str(error))
            rows = []
    yield rows


def _cast(table: Any, fields: Any) -> Any:
    pairs = zip(table.schema, table.columns, fields, strict=True)
    columns = [as_json(old, column) if new.metadata == JSON_TEXT else column for old, column, new in pairs]
    return pa.table(columns, names=fields.names).cast(fields)


def _parts(block: bytes, keys: int) -> Iterator[bytes]:
    """A block, cut between its lines where a table of them with this many keys would be too large."""
    size = max(1, _MAX_CELLS // (keys or 1))
    start = 0
    if count_lines(block) > size:
        for end in _line_ends(block)[size - 1 : -1 : size] + 1:
            yield block[start:end]
            start = end
    yield block[start:]


def _table(rows: list[dict[str, Any]], fields: Any, line: int) -> Any:
    try:
        columns = [pa.array(_values(rows, field), field.type) for field in fields]
    except UnicodeEncodeError as error:
        raise ReadingError(f"{quote(error.object)}, at or after line {line}, is not Unicode text") from None
    # A table has no rows without a column, and lines of `{}` have none.
    return pa.table(columns, schema=fields) if columns else pa.table({"": pa.nulls(len(rows))}).select([])


def _numbered(blocks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    line = 1
    for block in blocks:
        yield line, block
        line += count_lines(block)


def _line_ends(block: bytes) -> Any:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))


def _parse_typed(block: bytes, kinds: Kinds) -> Any:
    """A block as a table, by pyarrow's much faster parser; None unless each line is of the known kinds."""
    types = {key: _ARROW_TYPES.get(frozenset(seen)) for key, seen in kinds.items()}
    ends = _line_ends(block)
    lines = len(ends)
    firsts = np.frombuffer(block, np.uint8)[ends[:-1] + 1]
    # pyarrow accepts `null` as a row and several objects on a line, so each line must open one object.
    if not types or None in types.values() or not block.startswith(b"{") or (firsts != ord("{")).any():
        return None
    try:
        table = pyarrow.json.read_json(
            in_memory(block),
            pyarrow.json.ReadOptions(use_threads=pa.cpu_count() > 1),
            pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
        )
    except pa.ArrowInvalid:
        return None
    return table if len(table) == lines else None


def _objects(block: bytes, first_line: int) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(block.splitlines(), first_line):
        if not is_text(line):
            raise ReadingError(f"line {number}: {quote(line)} is not text; {ENCODING_HINT}")
        text = line.decode().strip()
        if not text:
            continue
        try:
            row = _DECODER.decode(text)
        except json.JSONDecodeError as error:
            raise ReadingError(
                f"line {number}, character {error.colno}: {quote(text)} is not valid JSON ({error.msg}); "
                "JSON Lines has one whole object on each line"
            ) from None
        except (ValueError, RecursionError) as error:
            raise ReadingError(f"line {number}: {error}") from None
        if not isinstance(row, dict):
            raise ReadingError(
                f"line {number}: {quote(text)} is not an object; JSON Lines has one on each line, "
                'such as {"variable": "state"}'
            )
        rows.append(row)
    return rows


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError(
            f"the key {quote(Counter(key for key, _ in pairs).most_common(1)[0][0])} is repeated"
        )
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _learn(kinds: Kinds, rows: list[dict[str, Any]]) -> None:
    columns = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, rows)):
        columns[key].append(value)
    check_width(len(kinds.keys() | columns), "different keys")
    for key, values in columns.items():
        seen = {kind.__name__ for kind in set(map(type, values))} - {"NoneType"}
        if "int" in seen:
            largest = max(abs(value) for value in values if type(value) is int)
            # A long id would lose digits as a float, and a huge one fits no Arrow integer.
            seen.add("huge" if largest >= 2**63 else "long" if largest > 2**53 else "int")
        kinds.setdefault(key, set()).update(seen)


def _fields(kinds: Kinds, nulls: set[str]) -> Any:
    """The columns' types. A key that was only ever null may yet hold anything."""
    types = {key: None if key in nulls else _ARROW_TYPES.get(frozenset(seen)) for key, seen in kinds.items()}
    return pa.schema(
        pa.field(key, pa.string(), metadata=JSON_TEXT) if kind is None else pa.field(key, kind)
        for key, kind in types.items()
    )


def _values(rows: list[dict[str, Any]], field: Any) -> list[Any]:
    key = field.name
    values = [row.get(key) for row in rows]
    if field.metadata != JSON_TEXT:
        return values
    return [None if value is None else to_json(value) for value in values]


def as_objects(table: Any) -> Any:
    """A column of text, with a JSON object of each row's cells that are not null; or null if all are."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for field, column in zip(table.schema, table.columns, strict=True):
        for row, cell in zip(rows, column.to_pylist(), strict=True):
            if cell is not None:
                row[field.name] = json.loads(cell) if field.metadata == JSON_TEXT else cell
    return pa.array([to_json(row) if row else None for row in rows], pa.string())
