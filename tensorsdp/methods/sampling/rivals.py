"""Drawing given the rivals of a decision, so that the scenarios that turn it are no longer rare.

A decision turns only in a scenario where its *rivals*, the classes that favour another action, have at least some
share t. Let r = Pr(rivals | s), and R(h) = Pr(rivals | s, h). By Bayes' rule, Pr(h | s) = Pr(h | s, rivals) · r / R(h).
Summing that over the scenarios that turn the decision gives, for h drawn from Pr(H | s, rivals):

    1 − SDP = (r / t) · E[ t / R(h) if h turns the decision, and else 0 ]

Each term lies in [0, 1], as a confidence sequence needs, since R(h) ≥ t wherever h turns the decision. For the same
reason 1 − SDP ≤ r / t, which is Markov's bound. If a draw leaves a part of H open, its term is t times its own
chance of a turn, over its own R. By the same bound, that too is at most 1.

Where r / t is above 1 that bound says nothing, but the terms still vary less than those of plain draws do: if H tells
much, R(h) is near 1 for nearly every h that is drawn. Only where the rivals are all but certain, or r / t is large, is
h drawn from Pr(H | s) itself. That is the same formula with every class for a rival, and r = t = R = 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.methods.protocols import Draws, Inferred, Plan
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.methods.sampling.stopping import Count
from tensorsdp.model.rules.base import Rule


class Rivals(NamedTuple):
    """For each row."""

    classes: Bools
    probability: Floats
    """r."""
    share: Floats
    """t."""

    @staticmethod
    def of(rule: Rule, action: Ints, posterior: Floats, sampler: Sampler) -> "Rivals":
        """From each row's posterior of the classes. Where rivals gain nothing, every class is one."""
        classes = np.ones((len(action), rule.class_count), bool)
        share = np.ones(len(action))
        for each in np.unique(action).tolist() if sampler.takes_classes else ():
            classes[action == each], share[action == each] = rule.rivals(each)
        probability = (posterior * classes).sum(axis=1)
        most = np.maximum(share, np.minimum(tuning.LARGEST_SCALE * share, tuning.LIKELIEST_RIVALS))
        gains = (probability < most) & ~classes.all(axis=1)
        return Rivals(classes | ~gains[:, None], np.where(gains, probability, 1), np.where(gains, share, 1))

    @property
    def bound(self) -> Floats:
        """Markov's bound on 1 − SDP."""
        return self.probability / self.share

    def take(self, rows: Ints) -> "Rivals":
        return Rivals(self.classes[rows], self.probability[rows], self.share[rows])

    def terms(self, rows: Ints, posterior: Floats, turns: Bools | Floats) -> Floats:
        """For some draws of these rows: from their posteriors, `(classes, draws)`, and their chances of a turn."""
        turned = self.share[rows] * turns
        rivals = np.einsum("cn,cn->n", posterior, self.classes.T.take(rows, axis=1))
        return np.divide(turned, np.maximum(rivals, turned), out=np.zeros(len(rows)), where=turned > 0)

    def counter(
        self,
        sampler: Sampler,
        rows: Inferred,
        scorer: Plan | None,
        terms_of: Callable[[Draws], Floats],
        workers: Workers,
    ) -> Count:
        """It draws given the rivals, and sums the terms that `terms_of` gives for each row, and their squares."""

        def tally(draws: Draws) -> Floats:
            terms = terms_of(draws)
            return np.column_stack([np.add.reduceat(each, draws.firsts) for each in (terms, terms * terms)])

        confined = rows._replace(log_evidence=rows.log_evidence + np.log(self.probability))
        return sampler.counter(confined, scorer, tally, workers, 2, self.classes)
