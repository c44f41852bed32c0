"""The column that says when a row was read. Arrow parses a whole column where it can, and dateutil what is left."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.io.readings.columns import as_arrow_or_list, made_by
from tensorsdp.io.readings.units import is_blank
from tensorsdp.model.notation import number_in
from tensorsdp.model.time import TIME_UNITS

MISSING, UNREADABLE, SECONDS, LOCAL, ZONED, NUMBER = range(-2, 4)
"""The kinds of cell. A `NUMBER` becomes `SECONDS` once its unit is settled."""

CLOCKS = ("a number of seconds", "a date with no time zone", "a date with a time zone")
"""The kinds of time from `SECONDS` on. There is no telling the gap between two of different kinds."""

_LATEST = 2**53
_DAY = 86_400
_CALENDAR = -6e10, 2.5e11  # About the years that Python's dates have, in seconds since 1970.
_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d):([0-5]\d)(\.\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}[-/.](\d\d?)[-/.]\d\d?(?!\d)")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)
_HOUR_AND_DASH = r"[0-9a-z][T ]+\d\d?-\d\d(-\d\d)?( |$)"
_DASHES_OR_POINTS = re.compile(r"(?<=[T _])(\d\d?)([-.])([0-5]\d)\2([0-5]\d)(?![-:\d])")  # Such as 18.00.00.
_HOUR_AND_POINT = re.compile(r"[T ]\d\d?\.\d+( |$|[-+Z])")
_NAME_AND_OFFSET = re.compile(r"(?<![A-Z])(?![AP]M\b)[A-Z]{1,5} ?(?=[-+]\d)([-+]\d\d:?\d\d(?!\d))?")
_TIMESTAMPS = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]


class Times(NamedTuple):
    seconds: Floats
    """(rows, 2): whole seconds and a fraction. Dates count from 1970. A `NUMBER` stands whole in the first."""
    kinds: Ints


def read_times(cells: Any, pattern: str | None, decimal: str) -> Times:
    """Each cell's time. `pattern` is for `strptime`."""
    column = _as_arrow(cells, decimal)
    if pa.types.is_temporal(column.type):
        return _from_temporal(column)
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if is_number and not pattern:
        return _from_numbers(column)
    if is_number:
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):  # So that 20240304080000.0 keeps its digits.
            column = column.cast(pa.int64())
    texts = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    if not pattern:
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        if decimal == "." and (numbers := _cast(texts, [pa.float64()])) is not None:
            return _from_numbers(numbers)
        if (dates := _cast(texts, _TIMESTAMPS)) is None:
            dates = _cast(
                pc.replace_substring(pc.replace_substring(texts, "/", "-"), " UTC", "Z"), _TIMESTAMPS
            )
        # Arrow would take the 08-05 of such a time for an hour and an offset.
        if dates is not None and not (
            dates.type.tz and pc.any(pc.match_substring_regex(texts, _HOUR_AND_DASH)).as_py()
        ):
            return _from_temporal(dates)
    encoded = texts.fill_null("").dictionary_encode()
    distinct = np.array(
        [_one_time(text, pattern, decimal) for text in encoded.dictionary.to_pylist()]
    ).reshape(-1, 3)
    parsed = distinct[encoded.indices.to_numpy()]
    return Times(np.ascontiguousarray(parsed[:, :2]), parsed[:, 2].astype(np.int64))


def in_seconds(times: Times, unit: str) -> Times:
    """Take the cells that are numbers to count this unit."""
    seconds = times.seconds.copy()
    kinds = times.kinds.copy()
    length = TIME_UNITS[unit]
    rows = np.flatnonzero(kinds == NUMBER)
    fits = np.abs(seconds[rows, 0]) <= _LATEST / length
    numbers = np.where(fits, seconds[rows, 0], 0)
    parts = round(1 / min(length, 1))
    whole, rest = np.divmod(numbers * max(length, 1), parts)
    seconds[rows, 0] = whole
    seconds[rows, 1] = rest / parts
    kinds[rows] = np.where(fits, SECONDS, UNREADABLE)
    return Times(seconds, kinds)


def in_zone(times: Times, zone: str) -> tuple[Times, Floats]:
    """Take the dates with no time zone to be in this one. Also gives how much later each could be, if it came twice."""
    seconds = times.seconds.copy()
    kinds = times.kinds.copy()
    shifts = np.zeros(len(times.kinds))
    rows = np.flatnonzero(kinds == LOCAL)
    # The offset changes on few days, and then at a whole minute. So it is looked up once for most days.
    local = seconds[rows, 0]
    rules = ZoneInfo(zone)
    days, day_of = np.unique(local // _DAY, return_inverse=True)
    is_steady = np.array(
        [len({*_offsets(rules, day * _DAY), *_offsets(rules, (day + 1) * _DAY)}) == 1 for day in days], bool
    )
    moments, moment_of = np.unique(
        np.where(is_steady[day_of], local // _DAY * _DAY, local // 60 * 60), return_inverse=True
    )
    first, second = np.array([_offsets(rules, each) for each in moments]).reshape(-1, 2)[moment_of].T
    # The second offset is the larger for a time that the clocks skip, and the smaller for one that comes twice.
    seconds[rows, 0] = local - first
    shifts[rows] = np.maximum(first - second, 0)
    kinds[rows] = np.where(second > first, UNREADABLE, ZONED)
    return Times(seconds, kinds), shifts


def _offsets(rules: ZoneInfo, local: float) -> list[float]:
    """From UTC, in seconds: of a local time, and of the second time that the clocks show it."""
    moment = _EPOCH + timedelta(seconds=min(max(local, _CALENDAR[0]), _CALENDAR[1]))
    return [(rules.utcoffset(moment.replace(fold=fold)) or timedelta()).total_seconds() for fold in (0, 1)]


def date_and_time(dates: Any, times: Any, decimal: str) -> Any:
    """One column of text from two. A row that lacks either has neither."""
    texts = []
    for cells in (dates, times):
        column = pc.utf8_trim_whitespace(_as_clock(_as_arrow(cells, decimal)).cast(pa.large_string()))
        texts.append(pc.if_else(pc.equal(column, ""), None, column))
    # A workbook and pandas hold a date as its midnight.
    day = pc.replace_substring_regex(texts[0], r"[T ]00:00:00(\.0+)?$", "")
    return pc.binary_join_element_wise(day, texts[1], pa.scalar(" ", pa.large_string()))


def likely_format(number: float) -> tuple[str, str] | None:
    """What a log's first time may be, and the `time_format` for that; or None if it can only be seconds.

    >>> likely_format(20240304), likely_format(1.7e9), likely_format(60)
    (('a date', '%Y%m%d'), None, None)
    """
    recent = 946_684_800, 4_102_444_800  # This century, in seconds since 1970.
    if number < 10_000 or recent[0] <= number < recent[1] or number == np.inf:
        return None
    for pattern, digits in {"%Y%m%d": 8, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}.items():
        with suppress(ValueError):
            if (
                len(text := f"{number:.0f}") == digits
                and 1900 <= datetime.strptime(text, pattern).year < 2100
            ):
                return "a date", pattern
    for unit, name in {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}.items():
        if recent[0] <= number * TIME_UNITS[unit] < recent[1]:
            return f"{name} since 1970", unit
    return (
        ("a spreadsheet's date, which counts days", "days") if 25_569 <= number < 73_051 else ("seconds", "s")
    )


def _as_arrow(cells: Any, decimal: str) -> Any:
    """A list becomes text, since Arrow would take dates with and without a time zone for one kind."""
    if getattr(getattr(cells, "dtype", None), "kind", "") in ("M", "m"):
        if isinstance(cells, np.ndarray) and np.datetime_data(cells.dtype)[0] not in ("s", "ms", "us", "ns"):
            cells = cells.astype(f"{cells.dtype.kind}8[us]")
        return pa.array(cells, from_pandas=True)
    if not made_by("pyarrow", cells := as_arrow_or_list(cells)):
        return pa.array([_as_text(cell, decimal) for cell in cells], pa.large_string())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells


def _as_clock(column: Any) -> Any:
    """A duration as the time of day that long after midnight. Other columns stay as they are."""
    if not pa.types.is_duration(column.type):
        return column
    return column.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.time64("us"))


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    if is_blank(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if float(cell).is_integer() else str(float(cell)).replace(".", decimal)
    return str(cell.astype("m8[us]").item() if isinstance(cell, np.timedelta64) else cell)


def _from_numbers(column: Any) -> Times:
    numbers = column.to_numpy(zero_copy_only=False).astype(float)
    missing = np.isnan(numbers)
    return Times(
        np.column_stack([np.where(missing, 0, numbers), np.zeros(len(numbers))]),
        np.where(missing, MISSING, NUMBER),
    )


def _cast(texts: Any, kinds: list[Any]) -> Any:
    """The texts as the first of these types that takes them all, or None."""
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            texts[:16].cast(kind)  # A cast that fails still goes through every cell.
            return texts.cast(kind)
    return None


def _from_temporal(column: Any) -> Times:
    """From timestamps, dates, clock times or durations."""
    column = column.cast(pa.timestamp("s")) if pa.types.is_date(column.type) else column
    column = column.cast(pa.time64("us")) if pa.types.is_time32(column.type) else column
    kind = LOCAL + bool(column.type.tz) if pa.types.is_timestamp(column.type) else SECONDS
    parts = round(1 / TIME_UNITS[column.type.unit])
    whole, rest = np.divmod(column.cast(pa.int64()).fill_null(0).to_numpy(), parts)
    return Times(
        np.column_stack([whole, rest / parts]), np.where(column.is_valid().to_numpy(False), kind, MISSING)
    )


def _one_time(text: str, pattern: str | None, decimal: str) -> tuple[float, float, int]:
    """Whole seconds, a fraction, and the kind."""
    if not text:
        return 0, 0, MISSING
    if not pattern and (number := number_in(text, decimal)) is not None:
        return (number, 0, NUMBER) if number == number else (0, 0, MISSING)
    if not pattern and (found := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds, fraction = (float(part or 0) for part in found.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, fraction, SECONDS
    try:
        moment = datetime.strptime(text, pattern) if pattern else _unambiguous_date(text)
        since = moment - (_EPOCH if moment.utcoffset() is None else _EPOCH.replace(tzinfo=UTC))
    except (ValueError, OverflowError, re.error):
        return 0, 0, UNREADABLE
    return since // _SECOND, since.microseconds / 1e6, LOCAL if moment.utcoffset() is None else ZONED


def _unambiguous_date(text: str) -> datetime:
    """One that starts with its year or names its month, and says its year, its day, and any zone as an offset."""
    text = (
        _DASHES_OR_POINTS.sub(r"\1:\3:\4", text)
        if re.search(r"\d{4}", text.rpartition(" ")[0] or text)
        else text
    )
    if re.search(_HOUR_AND_DASH, text) or _HOUR_AND_POINT.search(text):
        raise ValueError(text)  # 08-05 may be an hour and an offset, and 18.30 half past or a fraction.
    # dateutil takes CET+01:00 for an hour behind. So does POSIX with CET+1, which is therefore in doubt.
    if found := _NAME_AND_OFFSET.search(text, len(text.partition(":")[0])):
        if found[1] is None:
            raise ValueError(text)
        text = text[: found.start()].rstrip() + found[1] + text[found.end() :]
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    year_first = _YEAR_FIRST.match(text)
    is_clear = year_first or (_MONTH_NAME.search(text) and re.search(r"(?<![\d+])\d{4}(?!\d)", text))
    if not is_clear:
        raise ValueError(text)
    moment = parser.parse(text, default=datetime(2000, 1, 1), tzinfos=_zone)
    # Without its day, a date would depend on the default.
    other = moment if year_first else parser.parse(text, default=datetime(2004, 3, 3), tzinfos=_zone)
    if moment != other or (year_first and moment.month != int(year_first[1])):
        raise ValueError(text)
    return moment


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if name is not None and offset is None:  # Such as CST, which is three different zones.
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))
