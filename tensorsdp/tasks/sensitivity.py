"""`sensitivity`: which table entries would overturn a decision soonest (Chan and Darwiche 2002).

As one entry moves, and the rest of its row is scaled to make room, Pr(d, s) and Pr(not-d, s) each follow a
straight line. So their two derivatives tell exactly where Pr(d | s) meets the threshold.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.engine import Engine
from tensorsdp.model.network import Network
from tensorsdp.model.table import Table
from tensorsdp.tasks.derivatives import Derivatives, Entries

_ROUND_OFF = 1e-12


class Sensitivity(Table):
    """A line for each table entry, the nearest to overturning the decision first."""

    value: Floats
    slope: Floats
    """The derivative of `probability`."""
    flips_at: Floats
    """The value at which `probability` equals the threshold; NaN if none in [0, 1] does."""

    def __init__(
        self, network: Network, entries: Entries, lines: Ints, slope: Floats, flips_at: Floats
    ) -> None:
        self.value = entries.values[lines]
        self.slope = slope
        self.flips_at = flips_at
        self._network = network
        self._names = entries.names
        self._owners = entries.starts.searchsorted(lines, side="right") - 1
        self._places = lines - entries.starts[self._owners]

    def __len__(self) -> int:
        return len(self.value)

    @cached_property
    def variable(self) -> NDArray[np.str_]:
        return np.array(self._names)[self._owners]

    @cached_property
    def state(self) -> NDArray[np.str_]:
        states = list(map(self._network.states, self._names))
        counts = np.array(list(map(len, states)))
        places = (counts.cumsum() - counts)[self._owners] + self._places % counts[self._owners]
        return np.array([state for each in states for state in each])[places]

    @cached_property
    def given(self) -> NDArray[np.object_]:
        """`{parent: state}` for each line."""
        return np.fromiter(self._parents(), object, len(self))

    @cached_property
    def entry(self) -> list[str]:
        """Such as "Pr(S=pos | X=neg)", for people to read."""
        givens = (", ".join(map("=".join, each.items())) for each in self.given)
        lines = zip(self.variable, self.state, givens, strict=True)
        return [f"Pr({variable}={state}{given and ' | '}{given})" for variable, state, given in lines]

    def _parents(self) -> Iterator[dict[str, str]]:
        rows: dict[int, list[dict[str, str]]] = {}
        for owner, place in zip(self._owners.tolist(), self._places.tolist(), strict=True):
            if owner not in rows:
                parents = self._network.parents(self._names[owner])
                count = len(self._network.states(self._names[owner]))
                configurations = product(*map(self._network.states, parents))
                rows[owner] = [
                    row for each in configurations for row in [dict(zip(parents, each, strict=True))] * count
                ]
            yield rows[owner][place].copy()

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return {
            name: getattr(self, name) for name in ("variable", "state", "given", "value", "slope", "flips_at")
        }

    def to_arrow(self) -> Any:
        import pyarrow as pa

        return pa.table(
            self.to_dict() | {"given": pa.array(self.given.tolist(), pa.map_(pa.string(), pa.string()))}
        )


def sensitivity(engine: Engine, reader: EvidenceReader, top: int | None) -> Sensitivity:
    spec = engine.spec
    threshold = spec.rule.require_threshold("sensitivity")
    reader.one_row("sensitivity")
    entries = engine.cache.get("entries", lambda: Entries(spec.given))
    columns = answer(engine, Derivatives(entries), reader)
    yes, no = columns["classes"][0]
    (own,) = columns["derivatives"]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        others = _of_the_others(entries, own)
        up, down = own - others
        sizes = own + others
        slope = up * no - down * yes
        lines = np.flatnonzero(np.abs(slope) > _ROUND_OFF * (sizes[0] * no + sizes[1] * yes))
        slope = slope[lines]
        value = entries.values[lines]
        gap = threshold * no - (1 - threshold) * yes
        rate = (1 - threshold) * up - threshold * down
        flips_at = value + gap / rate[lines]
    flips_at = np.where(np.abs(flips_at - 0.5) <= 0.5 + _ROUND_OFF, flips_at.clip(0, 1), np.nan)
    order = np.lexsort([-np.abs(slope), np.abs(flips_at - value)])[:top]
    return Sensitivity(spec.given, entries, lines[order], slope[order], flips_at[order])


def _of_the_others(entries: Entries, derivatives: Floats) -> Floats:
    """For each entry, the mean derivative of the rest of its row, weighted as that rest is scaled."""
    found = np.empty_like(derivatives)
    for states, span in entries.groups.items():
        rows = entries.values[span].reshape(-1, states)
        own = derivatives[:, span].reshape(2, -1, states)
        # The others are added up, since a total less the entry's own term would lose small ones.
        others = 1 - np.eye(states)
        rest = rows @ others
        even = own @ others / (states - 1) if states > 1 else own
        found[:, span] = np.where(rest > 0, (own * rows) @ others / rest, even).reshape(2, -1)
    return found
