"""The file in which a tracker's beliefs are saved. `docs/time.md` describes the format."""

import json
import os
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import QueryError, ReadingError, Remedy, TooLargeError
from tensorsdp.io.files import naming, replacing
from tensorsdp.text import quote, show_bytes

FORMAT, VERSION = "tensorsdp tracker state", 1

_CLOCK_NAMES = ("seconds", "local", "zoned")  # As `CLOCKS`.


class Identity(NamedTuple):
    """What a file must share with a tracker."""

    model: str
    axes: dict[str, int]
    bases: tuple[int, ...]


class State(NamedTuple):
    """Each array but the last has a line for each unit."""

    units: list[Any]
    clock: int | None
    times: Floats
    beliefs: Floats
    bases: Floats
    wide: Ints
    """The units whose beliefs are to be multiplied by 2 to the power of a line of `exponents`."""
    exponents: Floats


def save_state(path: Any, identity: Identity, state: State) -> None:
    clock = None if state.clock is None else _CLOCK_NAMES[state.clock]
    header = {"format": FORMAT, "version": VERSION, "model": identity.model, "axes": identity.axes}
    text = json.dumps(header | {"clock": clock, "units": state.units})
    arrays = {name: getattr(state, name) for name in State._fields[2:]}
    with naming(name := _file_name(path)), replacing(name) as temporary, open(temporary, "wb") as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_state(path: Any, identity: Identity, most_bytes: float) -> State:
    name = _file_name(path)
    try:
        with zipfile.ZipFile(name) as archive:
            if (size := sum(each.file_size for each in archive.infolist())) > most_bytes:
                raise TooLargeError(
                    f"{name} holds {show_bytes(size)}, which is too much", Remedy("raise {}", "memory_limit")
                )
            header = json.loads(_member(archive, "header").tobytes())
            _check_header(name, header, identity)
            clock = None if header["clock"] is None else _CLOCK_NAMES.index(header["clock"])
            state = State(header["units"], clock, *(_member(archive, each) for each in State._fields[2:]))
            _check_arrays(state, identity)
            return state
    except ReadingError:
        raise
    except OSError as error:
        raise ReadingError(f"{name}: cannot be read ({error.strerror or error})") from error
    except _DAMAGE as error:
        raise ReadingError(f"{name} is not a tracker's saved state, or is damaged ({error})") from None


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


def _file_name(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise QueryError(f"the state's path is {quote(path)}, but must be the name of a file")
    return os.fsdecode(path)


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        file.read()  # The checksum is checked at the end.
        return array


def _check_header(name: str, header: Any, identity: Identity) -> None:
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {quote(header['format'])}")
    if header["version"] != VERSION:
        raise ReadingError(
            f"{name} has format version {quote(header['version'])}, and this release reads {VERSION}; upgrade tensorsdp"
        )
    if (header["model"], header["axes"]) != identity[:2]:
        raise ReadingError(
            f"{name} was saved for another model: the network, the sensors, their health model, lasts and "
            "transitions must all be the same, and so must whether there is a time and a unit"
        )


def _check_arrays(state: State, identity: Identity) -> None:
    count, entries = len(state.units), int(np.prod(list(identity.axes.values())))
    shapes = (
        (count, 2),
        (count, entries),
        (count, *identity.bases),
        (len(state.wide),),
        (len(state.wide), entries),
    )
    for name, shape in zip(State._fields[2:], shapes, strict=True):
        array = getattr(state, name)
        if (
            array.shape != shape
            or array.dtype != (np.int64 if name == "wide" else float)
            or not np.isfinite(array).all()
        ):
            raise ValueError(f"{name} is not {shape} finite numbers")
    distinct = {str(unit) for unit in state.units if isinstance(unit, str | int | None)}
    if len(distinct) < count or not all(0 <= at < count for at in state.wide):
        raise ValueError("its units are not distinct names")
    if (state.beliefs < 0).any() or not state.beliefs.any(axis=1).all() or (state.bases < 0).any():
        raise ValueError("a belief is no distribution")
