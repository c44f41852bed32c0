"""What a calibration promises, and of which procedure."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.text import counted, in_a_sentence, name_of, percent, printable

GAPS = ("unavailable", "drop")
NEVER = math.inf
"""The level of a decision that may not stop early."""
NO_GROUP = -1
"""The position of a row's group, if that is none of the promise's."""


@dataclass(frozen=True, repr=False)
class Promise:
    """Of future cases like the calibration's, few stop on another decision than all the tests would give. Print it."""

    miss: dict[Any, float]
    """`{full decision: the largest share of its cases that may be missed}`. A share of 1 promises nothing."""
    confidence: float
    """The probability, over the calibration's cases, that all the shares hold."""
    costs: dict[Any, float]
    by: str
    """The tests, and the measure that orders them."""
    known: tuple[str, ...]
    """The columns that were evidence before any test."""
    gaps: str | None
    """What `calibrate` was told of the cases that lack a test."""
    unavailable: tuple[str, ...]
    """The variables that some of the cases that counted lacked."""
    groups: str | None
    """The column within each of whose values the shares hold."""
    cases: int
    """The number that counted."""
    levels: dict[str, tuple[float, ...]]
    """For each group, the `min_sdp` of each decision. Without `groups`, the one group is ""."""
    digest: str = ""
    """Of those cases. It tells them from others."""
    exhausted: float = 0.0
    """The share of all the calibration's cases that lacked some test, and took all that they had."""
    blanks: dict[str, float] = field(default_factory=dict)
    """For each test's variable that was ever blank or "unanswered", in what share of the cases that counted."""

    @property
    def level_table(self) -> Floats:
        """`(groups + 1, actions)`. The last line is that of `NO_GROUP`."""
        return np.array([*self.levels.values(), [NEVER] * len(self.miss)])

    def sentences(self) -> list[str]:
        """For someone who has read no manual."""
        shares = {name_of(key): share for key, share in self.miss.items() if share < 1}
        if len(shares) == len(self.miss) and len(set(shares.values())) == 1:
            limits = (
                f"Whichever decision all the tests would give, at most {percent(max(shares.values()))} of such cases "
                "stop early on another."
            )
        else:
            each = in_a_sentence([f"{percent(share)} for “{name}”" for name, share in shares.items()])
            limits = (
                "Of the cases for which all the tests would give a certain decision, the share that stops early on "
                f"another is at most {each or '100%'}."
            )
        earlier = counted(self.cases, "earlier case") if self.cases else "earlier cases"
        if self.groups is not None:
            limits += (
                f" That holds within each of the {counted(len(self.levels), 'group')} of “{self.groups}”."
            )
        return [
            f"The promise: {limits}",
            f"The promise was made from {earlier}, with {percent(self.confidence)} "
            "confidence. It is for future cases of the same kind that always take the next test that the rule asks "
            "for. It does not say that the decision with all the tests is right.",
        ]

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.sentences()))
