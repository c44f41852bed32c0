"""Asking an `OwnRule` about completed rows, and counting its answers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.protocols import Outcomes, Request
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.model.rules.own import OwnRule


@dataclass(frozen=True)
class ActionShare(SameDecision):
    """Its column "sdp" is the probability of one given outcome, and not of the likeliest."""

    action: int = 0
    gives_up: bool = True
    most_asked: float = math.inf
    """If a rough answer will do: the rule is asked about no more completions of a row than this."""

    def from_outcomes(self, request: Request, outcomes: Outcomes, evidence: Evidence) -> Columns:
        given = outcomes._replace(action=np.full_like(outcomes.action, self.action))
        return super().from_outcomes(request, given, evidence)


def own_rule(request: Request) -> OwnRule:
    assert isinstance(request.spec.rule, OwnRule)
    return request.spec.rule


class OutcomeCounter:
    """Sums the weights of completions in some tables. Each table has a line for each row.

    The first table is over the outcomes alone. The others are over the outcomes and the states of each set of inputs
    that the task names in `joint_with`. A row's lines of all the tables stand side by side, in `width` numbers.

    In every method, `owners` has the row of each completion. They count from 0 and never fall.
    """

    def __init__(self, request: Request) -> None:
        spec = request.spec
        self._rule = own_rule(request)
        self._sets = [(), *(request.task.joint_with(spec, request.pattern) or ())]
        self._states = {name: len(spec.network.states(name)) for names in self._sets for name in names}
        outcomes = len(self._rule.actions)
        self._sizes = [outcomes * math.prod(self._states[name] for name in names) for names in self._sets]
        self.width = sum(self._sizes)
        self.has_joints = len(self._sets) > 1
        spec.options.check_limits("counting the outcomes of these candidates", memory=32 * self.width)

    def outcomes(self, completed: Evidence, keys: Keys) -> Ints:
        """The rule's answer for each completion. Where a state stands for several values, the keys draw one."""
        inputs = self._rule.inputs
        return self._rule.apply(completed.read_all(inputs), completed.as_read(inputs), keys)

    def sums(self, owners: Ints, completed: Evidence, keys: Keys, weights: Floats | None = None) -> Floats:
        """`(rows, width)`."""
        rows = int(owners[-1]) + 1
        by_outcome = owners * len(self._rule.actions) + self.outcomes(completed, keys)
        tables = []
        for names, size in zip(self._sets, self._sizes, strict=True):
            places = by_outcome
            for name in names:
                # Only a strange cell has no state. It was read, so it is the same in all of a row's completions.
                places = places * self._states[name] + np.maximum(completed.read(name), 0)
            tables.append(np.bincount(places, weights, rows * size).reshape(rows, size))
        return np.hstack(tables, dtype=float)

    def sums_of_probabilities(
        self, owners: Ints, completed: Evidence, keys: Keys, weights: Any = 1
    ) -> Floats:
        """As `sums`, but each completion adds the rule's own probability of each outcome. All the sets are empty."""
        inputs = self._rule.inputs
        found = self._rule.probabilities(completed.read_all(inputs), completed.as_read(inputs), keys)
        table = np.column_stack([np.bincount(owners, each * weights) for each in found.T])
        return np.tile(table, len(self._sets))

    def as_outcomes(self, sums: Floats, draws: int = 0) -> Outcomes:
        """From such sums to probabilities. The action is the likeliest outcome."""
        total = sums[:, : self._sizes[0]].sum(axis=1, keepdims=True)
        shares, *joints = np.split(sums / total, np.cumsum(self._sizes)[:-1], axis=1)
        joints = [each.reshape(len(sums), len(self._rule.actions), -1) for each in joints]
        return Outcomes(self._rule.choose(shares.T).astype(np.int32), shares, joints, draws)
