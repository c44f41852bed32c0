"""Question files: flags in TOML, with their long names as keys."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from tensorsdp import files
from tensorsdp.cli import parsing
from tensorsdp.text import printable, quote, unknown

_PATHS = ("bins", "utilities", "score", "costs", "cases", "state", "start-from", "output", "episodes")
_WAYS_TO_DECIDE = ("decision", "most_probable", "utilities", "best_action", "score")
_GIVES_WAY_TO = {
    **dict.fromkeys(_WAYS_TO_DECIDE, _WAYS_TO_DECIDE),
    "threshold": (*_WAYS_TO_DECIDE[1:], "bands"),
    "bands": ("most_probable", "utilities", "best_action", "threshold"),
    **dict.fromkeys(("hidden", "sensors", "health"), ("score",)),
    "reading": ("readings",),
}
"""A key of the file is dropped if the command line has one of these, which it could not go with."""

_LARGEST = 2**20


def _set_defaults(context: typer.Context, path: str | None) -> str | None:
    if path is None:
        return None
    assert context.parent is not None
    commands = context.parent.command.commands.values()  # type: ignore[attr-defined]
    known = {key for each in commands for key in _flags_of(each)}
    own = _flags_of(context.command)
    defaults = {}
    try:
        for key, value in _read(path).items():
            if key not in known:
                raise ValueError(unknown(key, "a flag of any command", sorted(known)))
            # The bins of `learn` are a table of edges, and those of every other command are a file.
            if key in own and (key != "bins" or isinstance(value, dict) == (context.info_name == "learn")):
                defaults[own[key].name] = _as_default(own[key], key, _moved(key, value, Path(path).parent))
    except (OSError, ValueError) as error:
        raise typer.BadParameter(printable(f"{path}: {getattr(error, 'strerror', None) or error}")) from None
    context.default_map = defaults
    return path


QuestionPath = Annotated[
    str | None,
    typer.Option(
        "--question",
        metavar="FILE",
        help="A TOML file of flags. Those on the command line win.",
        is_eager=True,
        callback=_set_defaults,
    ),
]


def drop_overruled(context: Any) -> None:
    """Call this once a command's flags are parsed."""
    typed = _with_source(context, "COMMANDLINE")
    for name in _with_source(context, "DEFAULT_MAP"):
        if typed.intersection(_GIVES_WAY_TO.get(name, ())):
            context.params[name] = None


def locate(context: Any, error: Any) -> None:
    """If a usage error is about a value from the question file, make it say so."""
    flag = error.param
    if (
        flag is not None
        and flag.name in (context.default_map or ())
        and _source(context, flag.name) != "COMMANDLINE"
    ):
        error.param_hint = printable(f"{max(flag.opts, key=len)[2:]} in {context.params['question']}")


def write_question(context: Any, target: files.Replacement, changes: dict[str, Any]) -> None:
    """Write the question that a command was given, from its file and its flags. A change to None leaves a key out."""
    import tomli_w

    question = {}
    source = context.params["question"]
    typed = _with_source(context, "COMMANDLINE")
    if source is not None:
        question = {key: _moved(key, value, Path(source).parent) for key, value in _read(source).items()}
    for key, flag in _flags_of(context.command).items():
        value = context.params[flag.name]
        if flag.name in typed and f"--{key}" in flag.opts:
            question[key] = (
                list(value) if flag.multiple and len(value) > 1 else value[0] if flag.multiple else value
            )
        elif flag.name in typed or (value is None and key != "bins"):
            question.pop(key, None)
    kept = {key: value for key, value in (question | changes).items() if value is not None}
    here = os.path.relpath(Path.cwd(), target.path.absolute().parent.resolve())
    text = tomli_w.dumps({key: _moved(key, value, Path(here)) for key, value in kept.items()})
    target.temporary.write_text(text, "utf-8")


def _read(path: str) -> dict[str, Any]:
    with open(path, encoding="utf-8-sig") as file:
        text = file.read(_LARGEST + 1)
    if len(text) > _LARGEST:
        raise ValueError(f"it is too long for a question, which has at most {_LARGEST:,} characters")
    if not (question := tomllib.loads(text)):
        raise ValueError('it is empty. It should hold flags, such as decision = "D=pos"')
    return question


def _flags_of(command: Any) -> dict[str, Any]:
    """By their long names, without the dashes."""
    return {
        name[2:]: flag
        for flag in command.params
        for name in (*flag.opts, *flag.secondary_opts)
        if name.startswith("--") and name != "--question"
    }


def _source(context: Any, name: str) -> str | None:
    return getattr(context.get_parameter_source(name), "name", None)


def _with_source(context: Any, source: str) -> set[str]:
    return {name for name in context.params if _source(context, name) == source}


def _moved(key: str, value: Any, folder: Path) -> Any:
    """A value whose paths are relative to a folder, as seen from outside that folder."""
    if isinstance(value, list):
        return [_moved(key, each, folder) for each in value]
    if key not in _PATHS or not isinstance(value, str) or value in ("", "-"):
        return value
    return (
        value if key == "costs" and "=" in value and not (folder / value).is_file() else str(folder / value)
    )


def _as_default(flag: Any, key: str, value: Any) -> Any:
    """What would have been typed."""
    if flag.is_flag:
        if not isinstance(value, bool):
            raise ValueError(f"{key} is {quote(value)}, but must be true or false")
        return value == (f"--{key}" in flag.opts)
    if isinstance(value, list) and not flag.multiple:
        raise ValueError(f"{key} takes one value, not the list {quote(value)}")
    if isinstance(value, dict) and key in ("states", "missing"):
        value = parsing.spelt_lists(value)
    if isinstance(value, dict):
        edges = {name: ":".join(map(str, each)) for name, each in value.items() if isinstance(each, list)}
        if edges and key != "bins":
            raise ValueError(f"{key}: {quote(next(iter(edges)))} takes one value, not a list")
        value = parsing.spelt(value | edges)
    texts = [str(each) for each in value or [""]] if isinstance(value, list) else [str(value)]
    return texts if flag.multiple else texts[0]
