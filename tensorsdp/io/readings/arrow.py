"""Codes for Arrow arrays: numbers go to their bins, and each other distinct value is matched once."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensorsdp.io.readings.states import StateCodes, encode_numbers
from tensorsdp.model.notation import Notation
from tensorsdp.model.states import BLANK

# Each chunk costs some calls into pyarrow, so chunks shorter than this are joined first.
_SHORT_CHUNK = 1024
_TEXTS = (pa.string(), pa.large_string())
_NUMBER = r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?$"


def encode_arrow(cells: Any, codes: StateCodes, out: NDArray[np.int32]) -> None:
    """Write the code of each cell of an array, chunked or not, to `out`."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    if len(chunks) > 2 + len(cells) // _SHORT_CHUNK and not pa.types.is_dictionary(cells.type):
        chunks = [pa.concat_arrays(chunks)]
    start = 0
    for chunk in filter(len, chunks):
        _encode_chunk(chunk, codes, out[start : start + len(chunk)])
        start += len(chunk)


def _encode_chunk(cells: Any, codes: StateCodes, out: NDArray[np.int32]) -> None:
    if pa.types.is_run_end_encoded(cells.type):
        cells = pc.run_end_decode(cells)
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary) > max(len(cells), _SHORT_CHUNK):
        cells = cells.dictionary_decode()  # Matching the values that are not used would cost more.
    if pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.large_string())
    if codes.binned and (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        encode_numbers(cells.to_numpy(zero_copy_only=False), codes, out)
    elif (
        codes.binned
        and cells.type in _TEXTS
        and (numbers := _numbers_in(cells, codes.meanings.notation)) is not None
    ):
        out[:] = codes.meanings.codes(numbers)
        # What is no number, or is in no bin, is matched by its text.
        rest = (out < 0) & (np.diff(_offsets(cells)) > 0)
        if count := np.count_nonzero(rest):
            _encode_texts(cells.filter(rest), codes, found := np.empty(count, np.int32))
            out[rest] = found
    else:
        _encode_texts(cells, codes, out)


def arrow_numbers(cells: Any, codes: StateCodes) -> NDArray[np.float64]:
    """The number in each cell of an array, chunked or not, or NaN."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells.to_numpy(zero_copy_only=False).astype(float)
    numbers = _numbers_in(cells, codes.meanings.notation) if cells.type in _TEXTS else None
    numbers = np.full(len(cells), np.nan) if numbers is None else numbers.copy()
    if (rest := np.isnan(numbers)).any():
        others = cells.to_pylist() if rest.all() else cells.filter(rest).to_pylist()
        known = {cell: codes.meanings.number(cell) for cell in set(map(str, others))}
        numbers[rest] = [known[str(cell)] for cell in others]
    return numbers


def _numbers_in(cells: Any, notation: Notation) -> NDArray[np.float64] | None:
    """The plain numbers that some texts spell, and NaN for the others; None if none ends in a digit."""
    ends = _offsets(cells)
    data = cells.buffers()[2]
    if data is None or not data.size:
        return None
    # Most cells that end in a digit are numbers, and Arrow's parser passes over cells that are null.
    last = np.frombuffer(data, np.uint8).take(ends[1:] - 1, mode="clip") - np.uint8(ord("0"))
    likely = (last < 10) & (ends[1:] > ends[:-1])
    if not likely.any():
        return None
    if cells.null_count:
        likely &= cells.is_valid().to_numpy(zero_copy_only=False)
    if notation.thousands:
        grouped = pc.match_substring_regex(cells, f"^{notation.grouped}$")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, notation.grouping, ""), cells)
    if notation.decimal == ",":  # A point is then no decimal mark, so it must not parse.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    try:
        return _parsed(cells, likely)
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
        return _parsed(cells, pc.match_substring_regex(cells, _NUMBER).fill_null(False).to_numpy(False))


def _parsed(cells: Any, chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
    bits = pa.py_buffer(np.packbits(chosen, bitorder="little"))
    masked = pa.Array.from_buffers(
        cells.type, len(cells), [bits, pa.py_buffer(_offsets(cells)), cells.buffers()[2]]
    )
    return masked.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _offsets(cells: Any) -> NDArray[Any]:
    width = np.int32 if cells.type == pa.string() else np.int64
    return np.frombuffer(cells.buffers()[1], width, cells.offset + len(cells) + 1)[cells.offset :]


def _encode_texts(cells: Any, codes: StateCodes, out: NDArray[np.int32]) -> None:
    """For cells with few distinct values."""
    if not pa.types.is_dictionary(cells.type):
        try:
            cells = pc.dictionary_encode(cells, null_encoding="encode")
        except pa.ArrowNotImplementedError:  # Lists and other types that Arrow cannot hash.
            out[:] = _match(cells, codes)
            return
    distinct = np.array(_match(cells.dictionary, codes) or [BLANK], np.int32)
    positions = cells.indices
    # The positions under nulls are arbitrary, hence "clip". Masking afterwards is quicker than `fill_null`.
    bare = pa.Array.from_buffers(
        positions.type, len(out), [None, positions.buffers()[1]], offset=positions.offset
    )
    np.take(distinct, bare.to_numpy(), out=out, mode="clip")
    if positions.null_count:
        out -= BLANK
        out *= positions.is_valid().to_numpy(zero_copy_only=False)
        out += BLANK


def _match(values: Any, codes: StateCodes) -> list[int]:
    if pa.types.is_floating(values.type):  # NumPy's scalars keep their precision.
        return list(map(codes.of, values.to_numpy(zero_copy_only=False)))
    return list(map(codes.of, values.to_pylist()))
