"""The keys of a question file, and its text. `docs/command.md` describes the format."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorsdp.errors import QueryError, QuestionError
from tensorsdp.io.files import naming, replacing
from tensorsdp.text import printable, quote, unknown

VERSION = 1
"""A file with no `version` is of version 1 too. Those of 0.3.0 have none."""
LARGEST = 2**23

WAYS_TO_DECIDE = ("decision", "most-probable", "utilities", "best-action", "score", "predictor")
PROMISED = (
    *WAYS_TO_DECIDE,
    *("threshold", "bands", "hidden", "sensors", "health", "observed", "min-sdp"),
    *("method", "max-work", "tolerance", "confidence", "seed", "device"),
)
"""The keys that decide which tests a case takes, and when it stops. A promise is bound to these."""
OF_THE_NETWORK = ("bins", "doubt-tables", "models")
OF_THE_QUERY = (
    *PROMISED,
    *OF_THE_NETWORK,
    "ignore",
    "titles",
    "missing",
    "variance",
    "memory-limit",
    "threads",
)
OF_READING = ("decimal", "thousands", "sheet", "header-rows", "encoding", "errors")
OF_CALIBRATING = ("costs", "by", "miss", "promise-confidence", "gaps", "groups")
OF_COMMANDS = (
    *OF_READING,
    *OF_CALIBRATING,
    *(
        "known",
        "steps",
        "budget",
        "cases",
        "ids",
        "output",
        "format",
        "keep-readings",
        "reading",
        "row",
        "below",
    ),
    *("target", "states", "unanswered", "level", "top", "workers", "scheduler"),
    *("lasts", "time", "unit", "step", "time-format", "time-zone", "only", "state", "start-from"),
    *("posteriors", "episodes", "min-rows"),
)
OF_THE_FILE = ("version", "network", "network-checksum", "question-checksum", "promise")
SWITCHES = ("titles", "variance")
"""Each may also be written with "no-" before it."""

_PATHS = (
    "network",
    "bins",
    "utilities",
    "score",
    "costs",
    "cases",
    "state",
    "start-from",
    "output",
    "episodes",
)


def read_keys(path: str) -> dict[str, Any]:
    """Its paths are as seen from the current folder."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(LARGEST + 1)
        if len(text) > LARGEST:
            raise ValueError(f"it is too long for a question, which has at most {LARGEST:,} characters")
        keys = _checked(tomllib.loads(text))
        return {key: _with_paths(key, value, Path(path).parent, str) for key, value in keys.items()}
    except (OSError, ValueError, RecursionError) as error:
        raise QuestionError(printable(f"{path}: {getattr(error, 'strerror', None) or error}")) from None


def _checked(keys: dict[str, Any]) -> dict[str, Any]:
    if not keys:
        raise ValueError('it is empty. It should hold flags, such as decision = "D=pos"')
    if (version := keys.get("version", VERSION)) != VERSION:
        raise ValueError(
            f"it has the format version {quote(version)}, and this release reads only version {VERSION}; "
            "upgrade tensorsdp"
        )
    for name in SWITCHES:
        for key in filter(keys.__contains__, (name, f"no-{name}")):
            if not isinstance(keys[key], bool):
                raise ValueError(f"{key} is {quote(keys[key])}, but must be true or false")
            keys[name] = keys.pop(key) == (key == name)
    known = sorted({*OF_THE_QUERY, *OF_COMMANDS, *OF_THE_FILE})
    for key in keys:
        if key not in known:
            raise ValueError(unknown(key, "a flag of any command", known))
    return keys


def check_name(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fsdecode(path).lower().endswith(".toml"):
        raise QueryError(f"a question file is TOML, so its name must end with .toml, unlike {quote(path)}")
    return Path(os.fsdecode(path))


def write_keys(path: Path, keys: dict[str, Any]) -> None:
    """The file appears whole or not at all. A key whose value is None is left out."""
    import tomli_w

    def relative(other: Path) -> str:
        whole = other.absolute().parent.resolve() / other.name
        try:
            return Path(os.path.relpath(whole, path.absolute().parent.resolve())).as_posix()
        except ValueError:  # It is on another drive.
            return whole.as_posix()

    kept = {
        key: _with_paths(key, value, Path(), relative) for key, value in keys.items() if value is not None
    }
    text = tomli_w.dumps({"version": VERSION} | kept)
    if len(text) > LARGEST:
        raise QueryError(
            f"{path}: this question is past the limit of {LARGEST:,} characters that can be read back"
        )
    with naming(path), replacing(path) as temporary:
        temporary.write_text(text, "utf-8")


def _with_paths(key: str, value: Any, folder: Path, changed: Callable[[Path], Any]) -> Any:
    """A value with each of its paths changed. They are relative to the folder."""
    if isinstance(value, list):
        return [_with_paths(key, each, folder, changed) for each in value]
    if key not in _PATHS or not isinstance(value, str) or value in ("", "-"):
        return value
    are_costs = key == "costs" and "=" in value and not (folder / value).is_file()
    return value if are_costs else Path(changed(folder / value)).as_posix()
