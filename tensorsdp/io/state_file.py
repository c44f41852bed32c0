"""The file in which a tracker's state is saved: a JSON header and some arrays, in a NumPy archive with no pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.errors import QueryError, ReadingError, Remedy, TooLargeError
from tensorsdp.io.files import naming, replacing
from tensorsdp.text import quote, show_bytes

FORMAT, VERSION = "tensorsdp tracker state", 3

Header = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

# What zipfile, NumPy and json raise at bytes that are not what they should be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save_state(path: Any, header: Header, arrays: Arrays) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION} | header)
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with naming(name := _file_name(path)), replacing(name) as temporary, open(temporary, "wb") as file:
        np.savez(file, **members)


@contextmanager
def opened_state(path: Any, most_bytes: float) -> Iterator[tuple[str, Header, Arrays]]:
    """The file's name and contents. An error in the block, such as a missing key, is taken for damage."""
    name = _file_name(path)
    try:
        with zipfile.ZipFile(name) as archive:
            if (size := sum(each.file_size for each in archive.infolist())) > most_bytes:
                raise TooLargeError(
                    f"{name} holds {show_bytes(size)}, which is too much", Remedy("raise {}", "memory_limit")
                )
            header = json.loads(_member(archive, "header.npy").tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {quote(header['format'])}")
            if header["version"] not in range(1, VERSION + 1):
                raise ReadingError(
                    f"{name} has format version {quote(header['version'])}, and this release reads up to {VERSION}; "
                    "upgrade tensorsdp"
                )
            arrays = {each.removesuffix(".npy"): _member(archive, each) for each in archive.namelist()}
        yield name, header, arrays
    except ReadingError:
        raise
    except OSError as error:
        raise ReadingError(f"{name}: cannot be read ({error.strerror or error})") from error
    except _DAMAGE as error:
        raise ReadingError(f"{name} is not a tracker's saved state, or is damaged ({error})") from None


def _file_name(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise QueryError(f"the state's path is {quote(path)}, but must be the name of a file")
    return os.fsdecode(path)


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        file.read()  # The checksum is checked at the end.
        return array
