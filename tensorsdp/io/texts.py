"""Arrow tables as lines of CSV, TSV or JSON.

pyarrow has no JSON writer, and its CSV writer quotes every string or none. So the lines are joined from its
string kernels.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

JSON_TEXT = {b"tensorsdp": b"json"}
"""The metadata of a field that holds JSON as text, because no one Arrow type fits its values."""

_TEXT = pa.large_string()

# A spreadsheet runs a cell that matches the first as a formula, unless it is a number or a lone sign.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"(?i)^ *[+\-]([0-9.,]*[0-9][.,]?(e[+\-]?[0-9]+)?%?|inf)? *$"


def delimited_header(names: list[str], delimiter: str) -> bytes:
    """The first line."""
    return (delimiter.join(_escaped(pa.array(names, _TEXT), delimiter).to_pylist()) + "\n").encode()


def delimited_lines(table: Any, delimiter: str) -> Any:
    """A buffer with a line for each row. A number keeps every digit, and text is quoted only where needed."""
    parts = []
    for field, column in zip(table.schema, table.columns, strict=True):
        cells = as_text(plain(field, column))
        parts.append(cells if _is_literal(field.type) else _escaped(cells, delimiter))
    parts[-1] = _joined(parts[-1].fill_null(""), "\n")
    return _bytes(pc.binary_join_element_wise(*parts, pa.scalar(delimiter, _TEXT), null_handling="replace"))


def json_lines(table: Any) -> Any:
    """A buffer with an object for each row."""
    parts: list[Any] = []
    for field, column in zip(table.schema, table.columns, strict=True):
        parts += [("," if parts else "{") + to_json(field.name) + ":", as_json(field, column)]
    return _bytes(_joined(*parts, "}\n", null_handling="replace", null_replacement="null"))


def plain(field: Any, column: Any) -> Any:
    """A column for any format but JSON: where it holds JSON as text, its strings lose their quotes."""
    if field.metadata != JSON_TEXT:
        return column
    texts = column.to_pylist()
    return pa.chunked_array([[json.loads(t) if t and t[0] == '"' else t for t in texts]], pa.string())


def as_text(column: Any) -> Any:
    """A chunked array of any type as one array of strings. Nulls stay null."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    try:
        text = column.cast(_TEXT).combine_chunks()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Nested values, and bytes that are not text.
        return pa.array(map(_spelt, column.to_pylist()), _TEXT)
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy()
        # Readers guess a column's type from its first cells, so 1.0 must not look like an integer.
        if (numbers == np.trunc(numbers)).any():
            text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _joined(text, ".0"), text)
        if np.isnan(numbers).any():
            text = pc.replace_substring(text, "nan", "NaN")
    return text


def _spelt(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return to_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def _is_literal(kind: Any) -> bool:
    """Whether cells of this type are written bare, in CSV and JSON alike."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def as_json(field: Any, column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    text = as_text(column)
    if pa.types.is_floating(column.type):
        return pc.if_else(np.isfinite(column.to_numpy()), text, pa.scalar(None, _TEXT))
    if _is_literal(column.type) or pa.types.is_nested(column.type) or field.metadata == JSON_TEXT:
        return text
    if _holds(text, bytes(range(32)) + b'"\\'):
        return pa.array([None if each is None else to_json(each) for each in text.to_pylist()], _TEXT)
    return _joined('"', text, '"')


def _escaped(cells: Any, delimiter: str) -> Any:
    if _holds(cells, b"=+-@\t\r"):
        runs = pc.and_not(
            pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS)
        )
        cells = pc.if_else(runs, _joined("'", cells), cells)
    # A spreadsheet may split at any of these, whatever our delimiter is, and run the rest as a formula.
    breaking = f'"\r\n\t;{delimiter}'
    if _holds(cells, breaking.encode()):
        quoted = _joined('"', pc.replace_substring(cells, '"', '""'), '"')
        cells = pc.if_else(pc.match_substring_regex(cells, f"[{breaking}]"), quoted, cells)
    return cells


def _holds(cells: Any, characters: bytes) -> bool:
    """Whether any cell has one of these characters. It is far quicker than matching cell by cell."""
    data = _bytes(cells).to_pybytes()
    return any(character in data for character in characters)


def _joined(*parts: Any, **options: str) -> Any:
    return pc.binary_join_element_wise(
        *(pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")), **options
    )


def _bytes(cells: Any) -> Any:
    """All the cells' bytes, one after another."""
    _, offsets, data = cells.buffers()
    if data is None or not len(cells):
        return pa.py_buffer(b"")
    ends = np.frombuffer(offsets, np.int64)
    return data[ends[cells.offset] : ends[cells.offset + len(cells)]]


def to_json(value: Any) -> str:
    """Any cell as valid JSON: a number that is not finite is null, and a date or the like is its text."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=str)
    except ValueError:
        return to_json(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def for_parquet(table: Any) -> Any:
    """A table in which the columns that hold JSON are plain text."""
    fields = [each.remove_metadata() if each.metadata == JSON_TEXT else each for each in table.schema]
    return pa.table(list(map(plain, table.schema, table.columns)), schema=pa.schema(fields))
