"""Classifier trimming (Choi and Van den Broeck 2018): the best threshold once only a part G of H is observed."""

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.model.rules.base import SLACK, Rule

TIE = 1e-12
"""Gains this close are equal, and a smaller one is none. So are costs this close in ratio, as 0.1 + 0.2 and 0.3."""


def best_threshold(rule: Rule, beliefs: Floats, yes: Floats, no: Floats) -> tuple[float, float]:
    """The most agreement with the decision on all of H, and a threshold that gives it: the rule's own if it does.

    For each outcome g, `beliefs` is Pr(d | s, g), and `yes` and `no` are the masses of its scenarios that decide so.
    """
    possible = np.flatnonzero(yes + no > 0)
    order = possible[np.argsort(beliefs[possible])]
    beliefs = beliefs[order]
    total = (yes + no).sum() or 1
    # The agreement if just the first k outcomes fall below the threshold, for each k.
    agreement = np.append(0, (no - yes)[order].cumsum()) + yes.sum()
    # Midway between two beliefs, a threshold is safest from round-off. The tie rule then says who reaches it.
    middles = (beliefs + np.append(beliefs[1:], 1)) / 2
    thresholds = np.array(
        [rule.require_threshold("rethreshold"), *middles[np.diff(beliefs, append=1) > 4 * TIE * beliefs], 0]
    )
    found = agreement[beliefs.searchsorted(thresholds * SLACK)] / total
    best = np.argmax(found >= found.max() - TIE)
    return float(found[best]), float(thresholds[best])


def trimmed(table: Floats, rule: Rule) -> Floats:
    """`(2, rows)`: `best_threshold` for each row, from a scope's table of `decided_masses`."""
    d, not_d, yes, no = table.reshape(4, -1, table.shape[-1]).transpose(0, 2, 1)
    beliefs = d / np.where(d + not_d == 0, 1, d + not_d)
    return np.array([best_threshold(rule, *each) for each in zip(beliefs, yes, no, strict=True)]).T
