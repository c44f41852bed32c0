"""`--question`: a file whose keys are the defaults of a command's flags."""

from typing import Annotated, Any

import typer

from tensorsdp import QuestionError
from tensorsdp.files import Question
from tensorsdp.questions import spelling
from tensorsdp.text import printable, quote

_WHOLE_TABLES = ("decision", "utilities", "best-action", "score")
"""As tables, these hold more than a flag could. Only the `Question` reads them."""


def _set_defaults(context: typer.Context, path: str | None) -> Any:
    if path is None:
        return Question()
    own = flags_of(context.command)
    defaults = {}
    try:
        question = Question.read(path)
        for key, value in question.defaults().items():
            is_table = isinstance(value, dict)
            # The bins of `learn` are a table of edges, and those of every other command are a file.
            is_for_another = key == "bins" and is_table != (context.info_name == "learn")
            if key in own and not is_for_another and not (is_table and key in _WHOLE_TABLES):
                defaults[own[key].name] = _as_default(own[key], key, value)
    except QuestionError as error:
        raise typer.BadParameter(str(error)) from None
    except ValueError as error:
        raise typer.BadParameter(printable(f"{path}: {error}")) from None
    context.default_map = defaults
    return question


QuestionFile = Annotated[
    Any,
    typer.Option(
        "--question",
        metavar="FILE",
        help="A TOML file of flags. Those on the command line win.",
        is_eager=True,
        parser=str,
        callback=_set_defaults,
    ),
]
"""A command gets a `Question`, which is empty if there is no file."""


def lay_flags_over_the_file(context: Any) -> None:
    """Call this once a command's flags are parsed."""
    if "question" not in context.params:
        return
    own = flags_of(context.command)
    typed = {key: context.params[flag.name] for key, flag in own.items() if _was_typed(context, flag.name)}
    # The --confidence of `calibrate` is the promise's, but its query still takes that of intervals from the file.
    question = context.params["question"].with_flags(
        typed, (*own, *["confidence"] * ("promise-confidence" in own))
    )
    for key in context.params["question"].keys.keys() - question.keys.keys():
        if key in own:
            context.params[own[key].name] = None
    if _was_typed(context, "readings") and not _was_typed(context, "reading") and "reading" in own:
        context.params["reading"] = None
    context.params["question"] = question


def locate(context: Any, error: Any) -> None:
    """If a usage error is about a value from the question file, make it say so."""
    flag = error.param
    if flag is not None and flag.name in (context.default_map or ()) and not _was_typed(context, flag.name):
        error.param_hint = printable(f"{_key_of(flag)} in {context.params['question'].path}")


def flags_of(command: Any) -> dict[str, Any]:
    """By their keys in a file."""
    return {
        _key_of(flag): flag for flag in command.params if flag.opts[0][0] == "-" and flag.name != "question"
    }


def _key_of(flag: Any) -> str:
    return str(max(flag.opts, key=len)).removeprefix("--")


def _was_typed(context: Any, name: str) -> bool:
    return getattr(context.get_parameter_source(name), "name", None) == "COMMANDLINE"


def _as_default(flag: Any, key: str, value: Any) -> Any:
    """What would have been typed."""
    if flag.is_flag:
        if not isinstance(value, bool):
            raise ValueError(f"{key} is {quote(value)}, but must be true or false")
        return value
    if isinstance(value, list) and not flag.multiple:
        raise ValueError(f"{key} takes one value, not the list {quote(value)}")
    if isinstance(value, dict) and key in ("states", "missing"):
        value = spelling.spelt_lists(value)
    if isinstance(value, dict):
        edges = {name: ":".join(map(str, each)) for name, each in value.items() if isinstance(each, list)}
        if edges and key != "bins":
            raise ValueError(f"{key}: {quote(next(iter(edges)))} takes one value, not a list")
        value = spelling.spelt(value | edges)
    texts = [str(each) for each in value or [""]] if isinstance(value, list) else [str(value)]
    return texts if flag.multiple else texts[0]
