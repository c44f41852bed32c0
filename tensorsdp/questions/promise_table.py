"""A promise as the table `[promise]` of a question file, and back."""

from typing import Any

from tensorsdp.model.promise import Promise
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.candidates import members
from tensorsdp.text import name_of


def table_of(promise: Promise) -> dict[str, Any]:
    """Without groups, the levels are the file's own `min-sdp`."""
    decisions = list(map(name_of, promise.miss))
    by_group = {name: dict(zip(decisions, each, strict=True)) for name, each in promise.levels.items()}
    table = {
        "confidence": promise.confidence,
        "cases": promise.cases,
        "by": promise.by,
        "costs": [{"test": list(members(test)), "cost": cost} for test, cost in promise.costs.items()],
        "known": list(promise.known),
        "gaps": promise.gaps,
        "unavailable": list(promise.unavailable),
        "groups": promise.groups,
        "cases-digest": promise.digest,
        "exhausted": promise.exhausted,
        "blanks": promise.blanks or None,
        "miss": dict(zip(decisions, promise.miss.values(), strict=True)),
        "min-sdp": None if promise.groups is None else by_group,
    }
    return {key: value for key, value in table.items() if value is not None}


def costs_in(table: dict[str, Any]) -> dict[Any, float]:
    costs = {}
    for each in table["costs"]:
        names = tuple(map(str, each["test"]))
        costs[names[0] if len(names) == 1 else names] = float(each["cost"])
    return costs


def promise_in(table: dict[str, Any], spec: QuerySpec) -> Promise:
    """A damaged table raises a LookupError, a TypeError or a ValueError; or else it fails the file's checksum."""
    actions = spec.rule.actions
    levels = {"": spec.levels or ()}
    if "groups" in table:
        levels = {
            name: tuple(float(each[at]) for at in actions) for name, each in dict(table["min-sdp"]).items()
        }
    if not levels or any(len(each) != len(actions) for each in levels.values()):
        raise ValueError("it has no levels")
    return Promise(
        dict(zip(spec.rule.decisions, (table["miss"][name] for name in actions), strict=True)),
        table["confidence"],
        costs_in(table),
        table["by"],
        tuple(table["known"]),
        table.get("gaps"),
        tuple(table["unavailable"]),
        table.get("groups"),
        table["cases"],
        levels,
        table["cases-digest"],
        table["exhausted"],
        dict(table.get("blanks", {})),
    )
