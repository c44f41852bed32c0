"""Paths to networks and back: endings, gzip, and the file's name in every message."""

import gzip
import os
import re
import warnings
import zlib
from contextlib import nullcontext
from importlib import import_module

from tensorsdp.errors import NetworkError, NetworkWarning
from tensorsdp.io.files import replacing
from tensorsdp.io.networks import agrum
from tensorsdp.io.networks.draft import Draft
from tensorsdp.io.networks.limits import MAX_BYTES, FormatError
from tensorsdp.io.networks.models import assembled
from tensorsdp.model.diagram import Model
from tensorsdp.model.network import Network
from tensorsdp.text import quote

# Each of these modules has `read(data, draft)`, and is imported on first use.
_READERS = {
    ".bif": "bif",
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xbif": "xmlbif",
    ".net": "hugin",
    ".oobn": "hugin",
    ".xdsl": "xdsl",
    ".uai": "uai",
    ".dsc": "dsc",
    ".dne": "netica",
    ".dnet": "netica",
}
_GZIP_MARK = b"\x1f\x8b"
_BLOCK = 2**20


def read_network(path: str | os.PathLike[str]) -> Network:
    """The network in a file, whose ending gives its format. Any of them may be gzipped.

    BIF (`.bif`), XMLBIF (`.xml`, `.xmlbif`, `.bifxml`, `.xbif`), Hugin (`.net`, `.oobn`), GeNIe (`.xdsl`),
    UAI (`.uai`), DSC (`.dsc`) and Netica (`.dne`, `.dnet`). Every failure is a `NetworkError`.
    """
    return _read(path, Draft()).network


def read_model(path: str | os.PathLike[str]) -> Model:
    """As `read_network`, but with an influence diagram's decisions and utilities, or a dynamic network's tables."""
    return _read(path, Draft(whole=True))


def _read(path: str | os.PathLike[str], draft: Draft) -> Model:
    file = _file_name(path)
    data = _unpacked(file)
    reader = _READERS.get(_ending(file))
    if reader is None:
        raise NetworkError(
            f"{file}: its ending names no network format. Valid: {', '.join(_READERS)}, each also with .gz"
        )
    if reader == "bif" and re.match(rb"(?:\xef\xbb\xbf)?\s*<", data):
        reader = "xmlbif"  # Weka and JavaBayes give XMLBIF this ending too.
    try:
        import_module(f"tensorsdp.io.networks.{reader}").read(data, draft)
        tables = draft.tables()
    except FormatError as error:
        advice = f". {agrum.UNQUOTED_NAMES}" if reader == "hugin" and agrum.signed(data) else ""
        raise NetworkError(f"{file}, {error}{advice}") from None
    places = {name: f"{file}, line {draft.line(name)}" for name in tables}
    model = assembled(tables, draft.parts, places)
    for name, doubt in draft.doubts.items():
        warnings.warn(f"{places[name]}: variable {quote(name)}: {doubt}", NetworkWarning, stacklevel=3)
    return model


def write_network(network: Network, path: str | os.PathLike[str]) -> None:
    """Write BIF with every digit, gzipped if `path` ends in `.gz`. The file appears whole or not at all.

    >>> import pathlib, tempfile
    >>> network = Network.from_tables({"Wet grass": (["yes", "no"], [], [1 / 3, 2 / 3])})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_network(network, pathlib.Path(folder, "lawn.bif.gz"))
    ...     read_network(pathlib.Path(folder, "lawn.bif.gz")) == network
    True
    """
    from tensorsdp.io.networks.bif_writer import bif_text

    if not isinstance(network, Network):
        raise NetworkError(f"write_network takes a Network and then a path, not {quote(network)}")
    file = _file_name(path)
    if _READERS.get(_ending(file), "bif") != "bif":
        raise NetworkError(f"{file}: only BIF is written, but {_ending(file)} names another format; use .bif")
    packed = file.lower().endswith(".gz")
    try:
        with (
            replacing(file) as temporary,
            temporary.open("wb") as raw,
            # Without a name or a time in the header, the same network gives the same bytes.
            gzip.GzipFile("", "wb", 6, raw, mtime=0) if packed else nullcontext(raw) as stream,
        ):
            size = 0
            for text in bif_text(network):
                size += stream.write(text.encode())
                if size > MAX_BYTES:
                    raise NetworkError(
                        f"{file}: as BIF this network is past the limit of 256 MiB that can be read back; "
                        "pickle it instead"
                    )
    except OSError as error:
        raise NetworkError(f"{file}: cannot be written ({error.strerror or error})") from error


def _file_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise NetworkError(f"expected the path of a network file, not {quote(path)}")
    return os.fsdecode(path)


def _ending(file: str) -> str:
    return os.path.splitext(file.lower().removesuffix(".gz"))[1]


def _unpacked(file: str) -> bytes:
    blocks: list[bytes] = []
    try:
        with open(file, "rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MARK) else raw
            while block := stream.read(_BLOCK):
                blocks.append(block)
                if len(blocks) * _BLOCK > MAX_BYTES:
                    raise NetworkError(f"{file}: it is past the limit of 256 MiB once unpacked")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise NetworkError(f"{file}: its gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise NetworkError(f"{file}: cannot be read ({error.strerror or error})") from error
    return b"".join(blocks)
