"""From the values of a question's keys to those of `compile`. Each is as it would be typed, or a TOML list or table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tensorsdp.errors import QuestionError
from tensorsdp.model.faults import stuck
from tensorsdp.model.network import Network
from tensorsdp.model.notation import Notation
from tensorsdp.questions import spelling
from tensorsdp.text import quote


def text(key: str, value: Any) -> str:
    if isinstance(value, list | tuple | Mapping):
        raise QuestionError(f"{key} takes one value, not {quote(value)}")
    return str(value)


def number(key: str, value: Any, kind: type = float) -> Any:
    try:
        return kind(text(key, value))
    except ValueError:
        raise QuestionError(
            f"{key} is {quote(value)}, but must be a {'whole ' * (kind is int)}number"
        ) from None


def numbers(key: str, value: Any, form: str) -> dict[str, float]:
    if isinstance(value, Mapping):
        return {name: number(f"{key}: {quote(name)}", each) for name, each in value.items()}
    return spelling.numbers(text(key, value), f"--{key}", form)


def levels(value: Any) -> Any:
    return (
        numbers("min-sdp", value, "")
        if isinstance(value, Mapping)
        else spelling.levels(text("min-sdp", value))
    )


def names(key: str, value: Any, valid: Sequence[str], skipped: Collection[str]) -> list[str]:
    return spelling.name_list([text(key, each) for each in _listed(value)], valid, f"--{key}", skipped)


def event(value: Any, network: Network) -> tuple[str, Any]:
    if isinstance(value, Mapping) and len(value) == 1:
        ((variable, states),) = value.items()
        return variable, [text("decision", each) for each in _listed(states)]
    return spelling.decision(text("decision", value), network)


def health(value: Any) -> Any:
    if isinstance(value, Mapping) and list(value) == ["stuck"]:
        rate = value["stuck"]
        return stuck(numbers("health", rate, "") if isinstance(rate, Mapping) else number("health", rate))
    return spelling.health(text("health", value))


def gap_codes(value: Any, notation: Notation, columns: Sequence[str]) -> Any:
    if isinstance(value, Mapping):
        return value
    typed = [each for each in _listed(value) if isinstance(each, str)]
    plain = [each for each in _listed(value) if not isinstance(each, str)]
    found = spelling.gap_codes(typed, notation, columns)
    if isinstance(found, list):
        return [*plain, *found]
    return found | {"*": [*plain, *found.get("*", ())]} if plain else found


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]
