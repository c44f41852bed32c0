"""A query in words, for a notebook or a report."""

from tensorsdp.model.gaps import Missing
from tensorsdp.model.spec import QuerySpec
from tensorsdp.pages import shown
from tensorsdp.text import MOST_NAMED, in_a_sentence, level_to_type, show_bytes


def in_words(spec: QuerySpec) -> list[str]:
    """What is decided, what might change that, and what counts as stable."""
    rule = spec.rule
    doubts = []
    if spec.hidden:
        doubts.append(f"its row’s gaps in any of these were filled: {in_a_sentence(spec.hidden)}")
    if spec.sensors:
        names = in_a_sentence([each.name for each in spec.sensors])
        doubts.append(f"we knew which of these sensors are faulty: {names}")
    sentences = [
        rule.in_words(),
        f"A decision might change if {'; or if '.join(doubts)}."
        if doubts
        else "Nothing is hidden that might change it.",
        "The same-decision probability (SDP) is the chance that it would stand.",
    ]
    if spec.is_grouped:
        sentences[-1] += (
            " A decision is stable if its SDP reaches the level that was calibrated for the row’s group."
        )
    elif spec.levels is not None and len(set(spec.levels)) == 1:
        sentences[-1] += f" A decision is stable if its SDP is at least {_at_least(spec.levels[0])}."
    elif spec.levels is not None:
        pairs = zip(rule.actions, spec.levels, strict=True)
        levels = [
            f"“{name}” {f'from an SDP of {_at_least(level)}' if level > 1e-5 else 'at any SDP'}"
            for name, level in pairs
        ]
        sentences[-1] += (
            f" A decision is stable if it is {in_a_sentence(levels).replace(' and “', ', or “')}."
        )
    return sentences


def options_of(spec: QuerySpec) -> dict[str, str]:
    """The keywords of `compile` that `in_words` leaves out or rounds, where they have a value."""
    options = {
        name: getattr(spec.options, name) for name in ("method", "tolerance", "confidence", "seed", "device")
    }
    levels = zip(spec.rule.actions, () if spec.is_grouped else spec.levels or (), strict=False)
    given = {
        "decision": spec.rule.description,
        "min_sdp": in_a_sentence([f"{name}={level!r}" for name, level in levels]),
        "hidden": ", ".join(spec.hidden) if len(spec.hidden) > MOST_NAMED else None,
        "health": spec.health if spec.sensors else None,
        "observed": spec.observed and in_a_sentence(spec.as_given(spec.observed)),
        "ignore": in_a_sentence(spec.as_given(spec.ignore)),
        "missing": in_a_sentence(_gap_codes(spec.missing)),
        **options,
        "max_work": f"{spec.options.max_work:g}",
        "memory_limit": show_bytes(spec.options.memory_limit),
    }
    return {name: str(value) for name, value in given.items() if value not in (None, "", ())}


def _at_least(level: float) -> str:
    return f"{100 * float(level_to_type(level, 4)):.12g}%"


def _gap_codes(missing: Missing) -> list[str]:
    by_column = [f"{name}={shown(code)}" for name, codes in missing.by_column.items() for code in codes]
    return [*map(shown, missing.everywhere or ()), *by_column]
