"""The rule that chooses the likeliest state of a variable."""

from dataclasses import dataclass

import numpy as np

from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import SLACK, Decision, Rule, check_size, states_of
from tensorsdp.text import quote


class _LikeliestRule(Rule):
    field = "state"

    def sentence(self, action: int, reported: float) -> str:
        return f"{self.variables[0]}={self.actions[action]}, the likeliest state, at {reported:.6g}"


@dataclass(frozen=True)
class MostProbable(Decision):
    """The decision that `most_probable` returns."""

    variable: str

    def rule(self, network: Network, options: Options) -> Rule:
        states = states_of(network, self.variable)
        check_size(options, len(states), len(states))
        identity = np.eye(len(states))
        return _LikeliestRule(
            (self.variable,),
            np.arange(len(states)),
            states,
            weights=identity,
            reported=identity,
            event=f"likeliest {self.variable}",
            description=f"the most probable state of {quote(self.variable)}",
            slack=SLACK,
            cutoff=SLACK / (1 + SLACK) if len(states) == 2 else None,
        )


def most_probable(variable: str) -> MostProbable:
    """A `decision` for `compile`: choose the likeliest state of `variable`, the first one among ties."""
    return MostProbable(variable)
