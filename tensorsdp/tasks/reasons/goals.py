"""What the two searches look for: findings that are enough, and changes that overturn."""

from dataclasses import dataclass, replace

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.forking import cached_property
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.rules.base import SLACK, Rule
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.reasons.search import Edited, Edits
from tensorsdp.tasks.reasons.sufficiency import Asker, Sufficiency, Trials


@dataclass
class Rows:
    """Some possible rows and their actions, with what it takes to ask about edited copies of them."""

    asker: Asker
    evidence: Evidence
    action: Ints

    @property
    def rule(self) -> Rule:
        return self.asker.engine.spec.rule

    def as_evidence(self, edited: Edited) -> Evidence:
        """A cell that was edited is now only a state."""
        whole = self.evidence.take(edited.rows)
        if whole.verbatim is None:
            return replace(whole, codes=edited.codes)
        is_kept = dict(zip(self.asker.pattern.observed, edited.codes == whole.codes, strict=False))
        kept = [is_kept.get(name, np.zeros(whole.rows, bool)) for name in self.rule.inputs]
        verbatim = whole.verbatim._replace(places=np.where(kept, whole.verbatim.places, -1))
        return replace(whole, codes=edited.codes, verbatim=verbatim)

    def lead(self, edited: Edited) -> Floats:
        """By how much the row's action is ahead of the next best, as a share of the most that it can be."""
        rule = self.rule
        own = (self.action[edited.rows], np.arange(len(edited.rows)))
        posterior = self.asker.run(Classes(), self.as_evidence(edited))["classes"]
        scores = np.array(rule.scores(posterior.T)) / (np.ptp(rule.weights) or 1)
        ahead = scores[own]
        scores[own] = scores.min(axis=0)
        return ahead - scores.max(axis=0)


class Enough:
    """The copy's findings are sufficient."""

    def __init__(self, rows: Rows, levels: Floats) -> None:
        self._rows = rows
        self._levels = levels
        self.sufficiency = Sufficiency(rows.asker, levels)

    def trials(self, edited: Edited) -> Trials:
        rows = self._rows
        others = edited.codes != rows.evidence.codes[:, edited.rows]
        return Trials(rows.as_evidence(edited), others, rows.action[edited.rows])

    def promise(self, edited: Edited) -> Floats:
        if self._rows.rule.inputs:  # It has no score to lead by.
            return self.sufficiency.roughly(self.trials(edited))
        return self._rows.lead(edited)

    def nearness(self, edited: Edited) -> Floats:
        """As `promise`, but from all the draws that `is_met` has made."""
        if self._rows.rule.inputs:
            return self.sufficiency.against_the_levels(self.trials(edited))[:, 0]
        return self._rows.lead(edited)

    def is_met(self, edited: Edited) -> Bools:
        lower = self.sufficiency.against_the_levels(self.trials(edited))[:, 1]
        return lower >= self._levels[self._rows.action[edited.rows]] * SLACK


@dataclass
class Overturned:
    """The copy is possible, and has another decision. Among such copies, the likeliest is the most promising."""

    rows: Rows
    edits: Edits

    def promise(self, edited: Edited) -> Floats:
        changes = np.count_nonzero(edited.codes[:, 0] != self.rows.evidence.codes[:, edited.rows[0]])
        if self.rows.rule.drawn and changes > 1:
            # A changed number must be drawn, so each copy costs many predictions. Only single changes are all tried.
            return -self._support(edited)
        is_met, logs = self._decide(edited)
        support = self._support(edited) if self.rows.rule.inputs else self.rows.lead(edited)
        return np.where(is_met, 2 + 1 / (1 + np.abs(logs)), -np.nan_to_num(support, nan=1))

    def is_met(self, edited: Edited) -> Bools:
        return self._decide(edited)[0]

    def _decide(self, edited: Edited) -> tuple[Bools, Floats]:
        rows = self.rows
        found = rows.asker.run(Inference(), rows.as_evidence(edited))
        return (found["action"] >= 0) & (found["action"] != rows.action[edited.rows]), found["log_evidence"]

    def _support(self, edited: Edited) -> Floats:
        """A score or a predictor gives no sign of being about to turn. So go by what each state alone would say."""
        columns = np.arange(len(edited.codes))[:, None]
        return self._alone[columns, edited.codes, self.rows.action[edited.rows]].mean(axis=0)

    @cached_property
    def _alone(self) -> Floats:
        """(columns, states, actions): Pr(action | that state alone). A last state stands for a blank."""
        rows = self.rows
        columns, states, _ = self.edits
        blank = rows.evidence.take(np.zeros(len(columns), int))
        blank.codes[:] = BLANK
        blank.codes[columns, np.arange(len(columns))] = states
        single = Evidence(blank.codes, tuple(map(np.zeros_like, blank.logs)))
        table = np.zeros((len(single.codes), states.max() + 2, len(rows.rule.actions)))
        table[columns, states] = rows.asker.run(Classes(), single)["classes"]
        return np.nan_to_num(table)
