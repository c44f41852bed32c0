"""The sentences and tables of a report."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorsdp.model.spec import QuerySpec
from tensorsdp.pages import Grid, Part, shown
from tensorsdp.reporting.rows import Row
from tensorsdp.reporting.tally import Tally
from tensorsdp.tasks.observing.candidates import members
from tensorsdp.tasks.reasons.reasons import USUAL_LEVEL, Reasons
from tensorsdp.text import as_read, counted, in_a_sentence, percent

_COMMONEST, _MOST_DECISIONS, _LONGEST_CELL = 8, 25, 400
_HIGHEST_LEVEL = 0.995  # Past this, showing that some findings are enough takes very many draws.
_NOT_OK = {
    "impossible": "findings that the network says cannot occur together",
    "invalid": "a cell that could not be read",
    "late": "a time that was already past",
    "repeated": "the time and the readings of an earlier row",
}


def levels_for_reasons(spec: QuerySpec) -> dict[str, float]:
    """No lower than `min_sdp`. Otherwise the usual decision on a rare condition would never need a reason."""
    levels = np.clip(spec.levels or [0] * len(spec.rule.actions), USUAL_LEVEL, _HIGHEST_LEVEL)
    return dict(zip(spec.rule.actions, levels.tolist(), strict=True))


def decisions(spec: QuerySpec, tally: Tally) -> Iterator[Part]:
    decided = int(tally.decided.sum())
    stable = int(tally.stable.sum())
    if decided:
        yield (
            f"Of {counted(decided, 'decision')}, {stable:,} ({percent(stable / decided)}) "
            f"{'is' if stable == 1 else 'are'} stable and {decided - stable:,} fragile."
        )
        lines = sorted(
            zip(spec.rule.actions, tally.decided, tally.stable, strict=True), key=lambda line: -line[1]
        )
        rows = [
            (name, f"{count:,}", f"{sure:,}", f"{count - sure:,}") for name, count, sure in lines if count
        ]
        yield Grid(["Decision", "Rows", "Stable", "Fragile"], rows[:_MOST_DECISIONS], (1, 2, 3))
        if len(rows) > _MOST_DECISIONS:
            yield f"{counted(len(rows) - _MOST_DECISIONS, 'rarer decision')} are not listed."
    for status, count in tally.not_ok.items():
        yield (
            f"No decision was made on {counted(count, 'row')} with {_NOT_OK[status]}. "
            f"{'It' if count == 1 else 'The first'} is row {tally.first_rows[status]:,}."
        )
    if spec.promise is not None:
        yield (
            "The promise is only for rows that always took the next test that the rule asked for. A row that "
            "took others may be stable here, and yet not be covered."
        )
    if tally.unread:
        yield f"That includes {counted(tally.unread, 'row')} with no findings, which the lists below leave out."
    if tally.sampled:
        yield (
            f"For {counted(tally.sampled, 'row')} the SDP was estimated by random draws. Such a decision counts as "
            f"stable only if its whole {percent(spec.options.confidence)} confidence interval is high enough."
        )


def fragile_rows(spec: QuerySpec, rows: Sequence[Row], reasons: Reasons | None, tests: Sequence[Any]) -> Grid:
    """A tracked log has no `reasons`, since its decisions rest on the earlier rows too."""
    rule = spec.rule
    is_probability = spec.rule.quantity == "probability"
    ids = dict.fromkeys(name for row in rows for name in row.ids)
    words = {
        "Decision": [rule.actions[row.action] for row in rows],
        "Least trusted sensor": [row.doubted for row in rows],
        "Because": [_because(spec, reasons, at, row) for at, row in enumerate(rows)] if reasons else [],
        "Overturned by": list(map(_findings, reasons.overturn)) if reasons else [],
        "Next test": [" + ".join(members(test)) if test else "" for test in tests],
    }
    reported = [percent(row.reported) if is_probability else shown(row.reported) for row in rows]
    numbers = {} if rule.inputs else {"Probability" if is_probability else "Expected utility": reported}
    numbers["SDP"] = [percent(row.sdp) for row in rows]
    first = [
        ("Row", [f"{row.number:,}" for row in rows]),
        *((name, [row.ids.get(name, "") for row in rows]) for name in ids),
    ]
    decision, *others = words.items()
    columns = [*first, decision, *numbers.items(), *(each for each in others if any(each[1]))]
    lines = zip(*(map(_cut, cells) for _, cells in columns), strict=True)
    return Grid(
        [_cut(name) for name, _ in columns], list(lines), range(len(first) + 1, len(first) + 1 + len(numbers))
    )


def commonest_reasons(spec: QuerySpec, rows: Sequence[Row], reasons: Reasons, total: int) -> Iterator[Part]:
    which = "each row" if len(rows) == total else f"a random {len(rows):,} of the {total:,} rows"
    level = min(levels_for_reasons(spec).values())
    yield (
        "A row’s reasons are a few of its findings that are enough for its decision. Of all the cases that "
        f"share them, the network expects at least {percent(level)} to get the same decision, whatever their "
        f"other findings. Reasons were found for {which}."
    )
    actions = np.array([row.action for row in rows])
    for action, count in Counter(actions.tolist()).most_common(_COMMONEST // 2):
        own = reasons.reading[(actions == action) & reasons.sufficient]
        sets = Counter(frozenset(each.items()) for each in own)
        single = Counter(pair for each in own for pair in each.items())
        spelt = {frozenset(each.items()): _findings(each) or _USUAL for each in own}
        lines = [
            (_cut(spelt[key]), f"{times:,}", percent(times / count))
            for key, times in sets.most_common(_COMMONEST)
        ]
        title = f"“{spec.rule.actions[action]}”, in {counted(count, 'row')}"
        yield Grid(["Reasons", "Rows", "Share"], lines, (1, 2), title)
        if len(sets) > 2 * _COMMONEST:
            common = [
                f"{_findings(dict([pair]))} ({percent(times / count)})"
                for pair, times in single.most_common(5)
            ]
            yield _cut(
                f"Among all {len(sets):,} sets of reasons, the findings that come up most are {in_a_sentence(common)}."
            )
        if len(own) < count:
            yield f"In {counted(count - len(own), 'row')}, too much is missing for any findings to be enough."


_USUAL = "No finding stands out, as nearly all cases get this decision"


def _because(spec: QuerySpec, reasons: Reasons, at: int, row: Row) -> str:
    if not reasons.sufficient[at]:
        return "Too much is missing for any findings to be enough"
    numbers = {
        name: number
        for name, number in row.numbers.items()
        if spec.network.bins(name) and not np.isnan(number)
    }
    return _findings(reasons.reading[at], numbers) or _USUAL


def _findings(states: dict[str, str] | None, numbers: Mapping[str, float] = {}) -> str:
    read = ((name, as_read(state, numbers.get(name))) for name, state in (states or {}).items())
    return "; ".join(f"{name}:\N{NO-BREAK SPACE}{value}" for name, value in read)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
