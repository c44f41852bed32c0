"""What the two searches look for: findings that are enough, and changes that overturn.

Each goal comes in two kinds. Under a rule on the network's own variables, one inference says how near a copy is to
turning. A score or a predictor gives no such sign, so its goals need other guides. `goals_for` picks the kind.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import BLANK, Evidence
from tensorsdp.forking import cached_property
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.rules.base import Rule
from tensorsdp.tasks.reasons.search import Edited, Edits
from tensorsdp.tasks.reasons.sufficiency import Asker, Sufficiency, Trials, UnderOwnRule, UnderTheNetwork


@dataclass
class Originals:
    """Some possible rows and their actions, with what it takes to ask about edited copies of them."""

    asker: Asker
    evidence: Evidence
    action: Ints

    @property
    def rule(self) -> Rule:
        return self.asker.engine.spec.rule

    def as_evidence(self, edited: Edited) -> Evidence:
        return self.evidence.take(edited.rows).with_codes(edited.codes)

    def trials(self, edited: Edited) -> Trials:
        """For copies that show some of their rows' findings."""
        others = edited.codes != self.evidence.codes[:, edited.rows]
        return Trials(self.as_evidence(edited), others, self.action[edited.rows])

    def lead(self, edited: Edited) -> Floats:
        """By how much the row's action is ahead of the next best, as a share of the most that it can be."""
        posterior = self.asker.run(Classes(), self.as_evidence(edited))["classes"]
        scores = np.array(self.rule.scores(posterior.T)) / (np.ptp(self.rule.weights) or 1)
        own = self.action[edited.rows], np.arange(len(edited.rows))
        of_its_action = scores[own]
        scores[own] = scores.min(axis=0)
        return of_its_action - scores.max(axis=0)


class Enough(ABC):
    """The goal that the findings which a copy shows are sufficient."""

    def __init__(self, rows: Originals, sufficiency: Sufficiency) -> None:
        self._rows = rows
        self.sufficiency = sufficiency

    def is_met(self, edited: Edited) -> Bools:
        return self.sufficiency.are_enough(self._rows.trials(edited))

    @abstractmethod
    def promise(self, edited: Edited) -> Floats: ...

    def nearness(self, edited: Edited) -> Floats:
        """As `promise`, but as well as is known once `is_met` has been asked."""
        return self.promise(edited)


class _EnoughByLead(Enough):
    def promise(self, edited: Edited) -> Floats:
        return self._rows.lead(edited)


class _EnoughByDraws(Enough):
    sufficiency: UnderOwnRule

    def promise(self, edited: Edited) -> Floats:
        return self.sufficiency.roughly(self._rows.trials(edited))

    def nearness(self, edited: Edited) -> Floats:
        return self.sufficiency.against_the_levels(self._rows.trials(edited))["share"]


@dataclass
class Overturned:
    """The goal that a copy is possible, and has another decision."""

    rows: Originals
    edits: Edits

    def is_met(self, edited: Edited) -> Bools:
        return self._decide(edited)[0]

    def promise(self, edited: Edited) -> Floats:
        """Copies that meet the goal lie above 2, with the likeliest highest. The others lie below, by their support."""
        is_met, log_evidence = self._decide(edited)
        return np.where(
            is_met, 2 + 1 / (1 + np.abs(log_evidence)), -np.nan_to_num(self._support(edited), nan=1)
        )

    def _support(self, edited: Edited) -> Floats:
        """From -1 to 1: how firmly each copy still has its row's action."""
        return self.rows.lead(edited)

    def _decide(self, edited: Edited) -> tuple[Bools, Floats]:
        found = self.rows.asker.run(Inference(), self.rows.as_evidence(edited))
        is_possible = found["action"] >= 0
        return is_possible & (found["action"] != self.rows.action[edited.rows]), found["log_evidence"]


class _OverturnedByStates(Overturned):
    """It goes by what each of a copy's states would say by itself."""

    def promise(self, edited: Edited) -> Floats:
        # All the copies of one round have equally many changes.
        changes = np.count_nonzero(edited.codes[:, 0] != self.rows.evidence.codes[:, edited.rows[0]])
        if self.rows.rule.drawn and changes > 1:
            # A changed number must be drawn, so each copy costs many predictions. Only single changes are all tried.
            return -self._support(edited)
        return super().promise(edited)

    def _support(self, edited: Edited) -> Floats:
        columns = np.arange(len(edited.codes))[:, None]
        return self._alone[columns, edited.codes, self.rows.action[edited.rows]].mean(axis=0)

    @cached_property
    def _alone(self) -> Floats:
        """(columns, states, actions): Pr(action | that state alone). A last state stands for a blank."""
        columns, states, _ = self.edits
        copies = self.rows.evidence.take(np.zeros(len(columns), int))
        blank = copies.without(np.ones((len(copies.codes), 1), bool))
        single = Edited(np.zeros(len(columns), int), np.full_like(blank.codes, BLANK)).setting(
            columns, states
        )
        table = np.zeros((len(blank.codes), states.max() + 2, len(self.rows.rule.actions)))
        table[columns, states] = self.rows.asker.run(Classes(), blank.with_codes(single.codes))["classes"]
        return np.nan_to_num(table)


def goals_for(rows: Originals, levels: Floats, changes: Edits) -> tuple[Enough, Overturned]:
    if rows.rule.inputs:
        return _EnoughByDraws(rows, UnderOwnRule(rows.asker, levels)), _OverturnedByStates(rows, changes)
    return _EnoughByLead(rows, UnderTheNetwork(rows.asker, levels)), Overturned(rows, changes)
