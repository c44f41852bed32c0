"""A text file as blocks of whole lines.

pyarrow's streaming readers pull from a pipe in a thread of their own, which neither a signal nor an error can
stop. So the blocks are read here, and pyarrow parses each from memory.
"""

import codecs
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tensorsdp.errors import ReadingError
from tensorsdp.text import quote

BLOCK_BYTES = 2**22

MAX_ROW_BYTES = 2**26
"""A row must fit in memory; a longer one is taken as a sign of a broken file."""

ENCODING_HINT = "name its encoding with --encoding, such as cp1252 or utf-16"


def count_lines(block: bytes) -> int:
    """As `block.count`, but several times sooner."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def never() -> bool:
    return False


def line_blocks(
    file: IO[bytes], encoding: str, paused: Callable[[], bool] = never, is_feed: bool = False
) -> Iterator[bytes]:
    """UTF-8 blocks that each end with a line break. The first has no byte-order mark.

    `paused` says whether a short read was a live feed's pause, and not the end. After a feed's first block, bytes
    that are not text are left for its parser to find, and so is a last line with no end.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    rest = b""
    lines = 0
    first = True
    while True:
        data = file.read(BLOCK_BYTES)
        last = len(data) < BLOCK_BYTES and not paused()
        decoder.errors = "surrogateescape" if is_feed and lines else "strict"
        try:
            text = decoder.decode(data, final=last)
            block = rest + (text.removeprefix("\ufeff") if first else text).encode(errors=decoder.errors)
        except UnicodeDecodeError as error:
            line = lines + error.object.count(b"\n", 0, error.start) + 1
            seen = quote(error.object[error.start : error.end])
            raise ReadingError(f"line {line}: {seen} is not {encoding} text; {ENCODING_HINT}") from None
        except UnicodeError as error:
            raise ReadingError(f"it is not {encoding} text ({error}); {ENCODING_HINT}") from None
        if first and "\0" in text[:2]:  # UTF-16 without its mark is valid UTF-8.
            raise ReadingError(f"line 1: it holds NUL bytes, so it is not {encoding} text; {ENCODING_HINT}")
        first = first and not text
        if last:
            if block:
                yield block if block.endswith(b"\n") or (is_feed and lines) else block + b"\n"
            return
        # A last "\r" may be half of a "\r\n".
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        rest = block[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise ReadingError(f"line {lines + 1} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB")
        if end:
            lines += count_lines(block)
            yield block[:end]


def is_text(block: bytes) -> bool:
    return block.isascii() or block.decode(errors="ignore").encode() == block


def in_memory(*parts: bytes) -> Any:
    """A copy of these bytes as an Arrow file. Arrow's threads would need the GIL to release Python's bytes."""
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    writer = pa.FixedSizeBufferWriter(buffer)
    for part in parts:
        writer.write(part)
    return pa.BufferReader(buffer)
