"""With two classes, a rule's action follows from Q alone. Two comparisons then tell whether a cell keeps it."""

import itertools
from fractions import Fraction

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.model.rules.base import Rule

_MOST_ACTIONS = 12  # Finding the ranges takes time with the cube of their number.


def ranges_of(rule: Rule) -> Floats | None:
    """A line for each action that is ever chosen, by rising Q; or None if the rule is not of that form.

    A line holds the range [low, high) of Q, the action, its score at Q = 0 and the score's slope, and the
    number that it reports at Q = 1 and at Q = 0.
    """
    if rule.cutoff is not None:  # Such a rule has no regret, so its scores are not needed.
        return np.array(
            [(0, rule.cutoff, 1, 0, 0, *rule.reported[1]), (rule.cutoff, 2, 0, 0, 0, *rule.reported[0])]
        )
    if rule.class_count != 2 or len(rule.actions) > _MOST_ACTIONS or rule.slack != 1:
        return None
    # Exact fractions, since the tie rule makes ranges that are only 1e-12 wide.
    lines = [(Fraction(no), Fraction(yes) - Fraction(no)) for yes, no in rule.weights.tolist()]
    margin = Fraction(rule.margin)
    ties = {(b - a - margin) / (c - d) for (a, c), (b, d) in itertools.permutations(lines, 2) if c != d}

    def chosen(q: Fraction) -> int:
        scores = [base + slope * q for base, slope in lines]
        needed = max(scores) - margin
        return next(at for at, score in enumerate(scores) if score >= needed)

    starts: dict[int, Fraction] = {}
    edges = sorted({Fraction(0), Fraction(1), *(q for q in ties if 0 < q < 1)})
    last = None
    for low, high in itertools.pairwise(edges):
        if (action := chosen((low + high) / 2)) != last and starts.setdefault(action, low) != low:
            return None
        last = action
    if (chosen(edges[0]), chosen(edges[-1])) != (next(iter(starts)), last):  # Q is often exactly 0 or 1.
        return None
    ends = [*list(starts.values())[1:], 2]
    return np.array(
        [
            (low, high, at, *lines[at], *rule.reported[at])
            for (at, low), high in zip(starts.items(), ends, strict=True)
        ],
        float,
    )
