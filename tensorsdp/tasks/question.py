"""A query in words, for a notebook or a report."""

from collections.abc import Sequence

from tensorsdp.model.gaps import Missing
from tensorsdp.model.spec import QuerySpec
from tensorsdp.pages import shown
from tensorsdp.text import percent, show_bytes

_NAMED = 30


def in_words(spec: QuerySpec) -> list[str]:
    """What is decided, what might change that, and what counts as stable."""
    rule = spec.rule
    doubts = []
    if spec.hidden:
        doubts.append(f"its row’s gaps in any of these were filled: {some_of(spec.hidden)}")
    if spec.sensors:
        names = some_of([each.name for each in spec.sensors])
        doubts.append(f"we knew which of these sensors are faulty: {names}")
    sentences = [
        rule.in_words(),
        f"A decision might change if {'; or if '.join(doubts)}."
        if doubts
        else "Nothing is hidden that might change it.",
        "The same-decision probability (SDP) is the chance that it would stand.",
    ]
    if spec.levels is not None and len(set(spec.levels)) == 1:
        sentences[-1] += f" A decision is stable if its SDP is at least {percent(spec.levels[0])}."
    elif spec.levels is not None:
        pairs = zip(rule.actions, spec.levels, strict=True)
        levels = [
            f"“{name}” {f'from an SDP of {percent(level)}' if level > 1e-5 else 'at any SDP'}"
            for name, level in pairs
        ]
        sentences[-1] += f" A decision is stable if it is {some_of(levels).replace(' and “', ', or “')}."
    return sentences


def options_of(spec: QuerySpec) -> dict[str, str]:
    """The keywords of `compile` that `in_words` leaves out or rounds, where they have a value."""
    options = {
        name: getattr(spec.options, name) for name in ("method", "tolerance", "confidence", "seed", "device")
    }
    given = {
        "decision": spec.rule.description,
        "min_sdp": spec.levels
        and some_of([f"{a}={x!r}" for a, x in zip(spec.rule.actions, spec.levels, strict=True)]),
        "hidden": ", ".join(spec.hidden) if len(spec.hidden) > _NAMED else None,
        "health": spec.health if spec.sensors else None,
        "observed": spec.observed and some_of(spec.as_given(spec.observed)),
        "ignore": some_of(spec.as_given(spec.ignore)),
        "missing": some_of(_gap_codes(spec.missing)),
        **options,
        "max_work": f"{spec.options.max_work:g}",
        "memory_limit": show_bytes(spec.options.memory_limit),
    }
    return {name: str(value) for name, value in given.items() if value not in (None, "", ())}


def _gap_codes(missing: Missing) -> list[str]:
    by_column = [f"{name}={shown(code)}" for name, codes in missing.by_column.items() for code in codes]
    return [*map(shown, missing.everywhere or ()), *by_column]


def some_of(names: Sequence[str]) -> str:
    """
    >>> some_of(["a", "b", "c"])
    'a, b and c'
    """
    shown = [*names[:_NAMED], f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else list(names)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
