"""A tracker's state as the arrays of its file, and back. `docs/architecture.md` describes the format."""

import math
from typing import Any

import numpy as np

from tensorsdp.backends.numba import clocks, runs
from tensorsdp.backends.numba.wide import widened
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.origin import FileMark
from tensorsdp.io.readings.units import as_unit
from tensorsdp.io.state_file import Arrays, Header, opened_state, save_state
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.time import Timing
from tensorsdp.tasks.tracking.scanner import narrowed
from tensorsdp.tasks.tracking.state import Held, Known, Unit, new_unit
from tensorsdp.text import quote

_CLOCK_NAMES = ("seconds", "local", "zoned")  # As `CLOCKS`.


def save(path: Any, held: Held, spec: QuerySpec, layout: BeliefLayout) -> None:
    units = list(held.units.values())
    new = new_unit(spec, layout).known
    lines = [each.known for each in units] + [each.before for each in units if each.before is not None]
    wide = [at for at, each in enumerate(lines) if each.belief.dtype.kind == "c"]
    header = {
        "model": layout.fingerprint(),
        "axes": layout.axes,
        "clock": None if held.clock is None else _CLOCK_NAMES[held.clock],
        "units": [each.name for each in units],
        "spellings": [each.spelling for each in units],
        "time_format": held.time_format,
        "gaps": held.gaps,
        "evidence": sorted(held.evidence),
        "files": held.files,
    }
    arrays = {
        name: np.array([getattr(each, field).real for each in lines]).reshape(len(lines), *like.shape)
        for name, field, like in zip(("beliefs", *Known._fields[1:]), Known._fields, new, strict=True)
    }
    all_clocks = np.array([each.clock for each in units]).reshape(-1, clocks.CLOCK_FIELDS)
    arrays |= {
        "times": all_clocks[:, : clocks.BEFORE],
        "pace": all_clocks[:, clocks.BEFORE : clocks.FIRST],
        "jumps": all_clocks[:, clocks.FIRST :],
        "digests": np.concatenate([np.zeros(0, np.uint64), *(each.digests for each in units)]),
        "digest_counts": np.array([len(each.digests) for each in units], np.int64),
        "doubted": np.flatnonzero([each.before is not None for each in units]).astype(np.int64),
        "wide": np.array(wide, np.int64),
        "exponents": np.array([lines[at].belief.imag for at in wide]).reshape(-1, layout.entries),
    }
    save_state(path, header, arrays)


def load(path: Any, spec: QuerySpec, timing: Timing, layout: BeliefLayout) -> Held:
    with opened_state(path, spec.options.memory_limit / 2) as (name, header, arrays):
        saved_as = BeliefLayout(spec, timing, watches=False) if header["version"] == 1 else layout
        if (header["model"], header["axes"]) != (saved_as.fingerprint(), saved_as.axes):
            raise ReadingError(
                f"{name} was saved for another model: the network, the sensors, their health model, lasts and "
                "transitions must all be the same, and so must which sensors have bins, and whether there is a "
                "time and a unit"
            )
        new = new_unit(spec, layout)
        if header["version"] == 1:
            held = _from_version_1(header, arrays, saved_as, layout, new, new_unit(spec, saved_as).known)
        else:
            jumps = _jumps_of_version_2(arrays) if header["version"] == 2 else arrays["jumps"]
            held = _from_version_3(header, {**arrays, "jumps": jumps}, new.known)
    for variable in held.evidence.intersection(spec.rule.variables):
        raise ReadingError(
            f"{name} took {quote(variable)} as evidence, so a decision on it would only repeat those readings. "
            "Start a new state for this decision"
        )
    return held._replace(nbytes=sum(each.nbytes for each in held.units.values()))


def _jumps_of_version_2(arrays: Arrays) -> Any:
    """It has all the other arrays of version 3. It knows no first time, and only a jump that is still in doubt."""
    last = arrays["times"].sum(axis=1)
    before = arrays["pace"][:, :2].sum(axis=1)
    whole = np.zeros((len(last), clocks.CLOCK_FIELDS))
    whole[:, clocks.FIRST] = np.where(before == -math.inf, last, -math.inf)
    for clock, opens, closes, usual in zip(whole, before, last, arrays["pace"][:, 2], strict=True):
        if math.isfinite(opens):
            clock[clocks.HOLES : clocks.HOLES + clocks.HOLE_FIELDS] = (
                opens,
                closes,
                (closes - opens) / (usual or 1),
            )
    return whole[:, clocks.FIRST :]


def _from_version_3(header: Header, arrays: Arrays, like: Known) -> Held:
    count = len(header["units"])
    doubted = _checked(arrays, "doubted", (-1,), np.int64)
    counts = _checked(arrays, "digest_counts", (count,), np.int64)
    lines = count + len(doubted)
    others = [
        _checked(arrays, name, (lines, *each.shape))
        for name, each in zip(Known._fields[1:], like[1:], strict=True)
    ]
    known = [Known(*map(np.copy, each)) for each in zip(_beliefs(arrays, lines, like), *others, strict=True)]
    bins = arrays["runs"][..., runs.BIN]
    if (
        (bins < 0).any()
        or (bins >= like.lengths.shape[1]).any()
        or (arrays["runs"][..., runs.LENGTH] % 1).any()
    ):
        raise ValueError("a run has no bin or no length")
    if (
        (arrays["runs"][..., runs.LENGTH] < 0).any()
        or (arrays["unread"] < -1).any()
        or (arrays["unread"] % 1).any()
    ):
        raise ValueError("a count of rows is no count")
    all_clocks = np.hstack(
        [
            _checked(arrays, "times", (count, 2)),
            arrays["pace"].reshape(count, 3).astype(float),
            arrays["jumps"].reshape(count, clocks.CLOCK_FIELDS - clocks.FIRST).astype(float),
        ]
    )
    digests = np.split(_checked(arrays, "digests", (counts.sum(),), np.uint64), np.cumsum(counts))
    before = dict(zip(doubted.tolist(), known[count:], strict=True))
    units = [
        Unit(name, spelling, known[at], all_clocks[at], digests[at], before.get(at))
        for at, (name, spelling) in enumerate(zip(header["units"], header["spellings"], strict=True))
    ]
    return _held(header, units)._replace(
        time_format=header["time_format"],
        gaps=tuple(map(float, header["gaps"])),
        evidence=frozenset(header["evidence"]),
        files=tuple(FileMark(*each) for each in header["files"]),
    )


def _from_version_1(
    header: Header, arrays: Arrays, old: BeliefLayout, layout: BeliefLayout, new: Unit, like: Known
) -> Held:
    """Its beliefs have an axis for each sensor that is now watched, which starts from its chance of being stuck."""
    count = len(header["units"])
    units = []
    names = set(map(str, header["units"]))
    bases = _checked(arrays, "bases", (count, *like.bases.shape))
    times = _checked(arrays, "times", (count, 2))
    axes = {
        each.sensor: at
        for at, each in enumerate(old.lasting, len(old.linked))
        if each.sensor in layout.watched
    }
    folded = {each.sensor: at for at, each in enumerate(old.folded)}
    kept = [folded[each.sensor] for each in layout.folded]
    for name, belief, basis, time in zip(
        header["units"], _beliefs(arrays, count, like), bases, times, strict=True
    ):
        table = ExtendedFloat.of(belief.real, belief.imag).reshape(tuple(old.axes.values()))
        own_runs = new.known.runs.copy()
        for run, sensor in zip(own_runs, layout.watched, strict=True):
            shares = np.moveaxis(table.scaled(), axes[sensor], 0)
            shares = shares.reshape(len(shares), -1).sum(axis=1) / shares.sum()
            run[runs.CHANCE] = 1 - (shares @ basis[folded[sensor], :, 0] if sensor in folded else shares[0])
        if axes:
            belief = narrowed(widened(table.sum(axis=tuple(axes.values())).reshape((-1,))))
        known = new.known._replace(
            belief=belief, bases=basis[kept, :, : new.known.bases.shape[2]].copy(), runs=own_runs
        )
        # Version 1 took "7.0" for a unit of its own.
        name = name if str(as_unit(name)) in names else as_unit(name)
        units.append(new._replace(name=name, known=known, clock=np.append(time, new.clock[clocks.BEFORE :])))
    return _held(header, units)


def _held(header: Header, units: list[Unit]) -> Held:
    by_name = {str(each.name): each for each in units if isinstance(each.name, str | int | None)}
    if len(by_name) < len(units):
        raise ValueError("its units are not distinct names")
    return Held(by_name, clock=None if header["clock"] is None else _CLOCK_NAMES.index(header["clock"]))


def _beliefs(arrays: Arrays, lines: int, like: Known) -> list[Any]:
    tables = _checked(arrays, "beliefs", (lines, len(like.belief)))
    wide = _checked(arrays, "wide", (-1,), np.int64)
    if (tables < 0).any() or not tables.any(axis=1).all() or (arrays["bases"] < 0).any():
        raise ValueError("a belief is no distribution")
    beliefs = list(map(np.copy, tables))
    for at, exponents in zip(wide, _checked(arrays, "exponents", (len(wide), len(like.belief))), strict=True):
        beliefs[at] = narrowed(widened(ExtendedFloat.of(tables[at], exponents)))
    return beliefs


def _checked(arrays: Arrays, name: str, shape: tuple[int, ...], kind: type = float) -> Any:
    """An array of this shape and type. A length of -1 is any."""
    array = arrays[name]
    fits = array.shape == shape or (shape == (-1,) and array.ndim == 1)
    if not fits or array.dtype != kind or not np.isfinite(array).all():
        raise ValueError(f"{name} is not {shape} finite numbers")
    return array
