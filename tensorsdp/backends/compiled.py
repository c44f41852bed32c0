"""A program together with its factors, and with whatever the back ends have made of the two."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Factor, all_codes
from tensorsdp.contraction.program import Program
from tensorsdp.contraction.steps import run_steps
from tensorsdp.forking import cached_property

AnyProgram = TypeVar("AnyProgram", bound=Program, covariant=True)
Made = TypeVar("Made")

_SLOT_BYTES = 1500  # What Python needs for a slot, in the program and in what is made from it.


class CompiledProgram(Generic[AnyProgram]):
    """Nothing large is made before it is first used. `cost` is the estimate for one of about `rows` rows."""

    def __init__(self, program: AnyProgram, factors: Sequence[Factor], cost: float, rows: int = 1) -> None:
        self.program = program
        self.factors = factors
        self.cost = cost
        self.rows = rows
        self.share_left = 1.0
        """Of its multiply-adds, once a back end has left out the zeros and repeats."""
        self._made: dict[Hashable, Any] = {}

    @cached_property
    def work(self) -> float:
        """The operations for a row that comes alone, which shares no look-up tables. `max_work` limits this."""
        return max(self.cost, min(self.program.multiply_adds, 1e100))

    @cached_property
    def tabulated(self) -> list[Factor]:
        """The factors of `program.shortened`. They may underflow, so extended arithmetic needs the originals."""
        program = self.program
        return [self.factors[at] if at < program.inputs else self._tabulate(at) for at in program.starts]

    def made(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Something that a back end makes of the program once, such as a kernel."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    @cached_property
    def nbytes(self) -> int:
        """About the most memory that it holds between calls: the tables, their copies, and kernels' offsets."""
        program = self.program
        looked_up = sum(
            max(program.entries[at], tuning.LOOKUP_ENTRIES) for at in program.starts if at >= program.inputs
        )
        own = sum(factor.tables.size for factor in self.factors)
        return 24 * (own + looked_up) + _SLOT_BYTES * len(program.scopes)

    def _tabulate(self, slot: int) -> Factor:
        """A slot's table for every reading of the columns under it."""
        program = self.program
        below = self.program.below(slot)
        keys = tuple(
            dict.fromkeys(key for at in below if at < program.inputs for key in self.factors[at].keys)
        )
        every = Evidence(all_codes(keys, 1 + max((key.column for key in keys), default=0)))
        chunks = spans(every.rows, tuning.TABULATED_AT_ONCE / max(program.entries[at] for at in below))
        tables = [
            run_steps(program, self.factors, every.take(some), [slot], only=below)[0] for some in chunks
        ]
        return Factor(program.scopes[slot], np.concatenate(tables), keys)
