"""The backward pass (Darwiche 2003), as ordinary steps added to a program.

The product of all the factors is linear in each slot. Its derivative with respect to a slot is the product of
everything *outside* that slot, and follows from the derivative for the step that reads the slot:

    outside(a) = Σ outside(a · b) · b

A slot times its outside is the joint probability of the slot's variables with the reading. So about three times
the work of one inference gives the marginals of all variables, and the derivatives for all table entries.
"""

from collections.abc import Sequence

from tensorsdp.contraction.program import Halves, Program, Step
from tensorsdp.contraction.tensors import Scope


def marginals(forward: Halves, carried: int, wanted: Sequence[Scope]) -> Program:
    """A program with an output Pr(carried, scope, s) for each wanted scope, which must lie within one factor.

    `carried` is the variable over the classes, or one that the forward program leaves open.
    """
    backward = _Backward(forward, carried)
    holders = _holders(forward)
    outputs = {}
    for scope in dict.fromkeys(wanted):
        rest = {v for v in scope if v != carried}
        slots = min((holders[v] for v in rest), key=len, default=[forward.left])
        slots = [at for at in slots if rest <= set(forward.scopes[at])]
        assert slots, "the variables of a marginal must all lie within one family"
        slot = min(slots, key=forward.entries.__getitem__)
        outputs[scope] = backward.add(backward.outside(slot), slot, tuple(dict.fromkeys((carried, *scope))))
    return backward.program([outputs[scope] for scope in wanted])


def derivatives(forward: Halves, factors: Sequence[int]) -> Program:
    """A program whose outputs are the derivatives of Pr(class, s) for the entries of these factors."""
    backward = _Backward(forward, forward.classes)
    return backward.program([backward.outside(slot) for slot in factors])


def _holders(program: Program) -> dict[int, list[int]]:
    """The slots that have each variable, from the last to the first, since the last are nearest the outputs."""
    holders: dict[int, list[int]] = {}
    for slot in reversed(range(len(program.scopes))):
        for v in program.scopes[slot]:
            holders.setdefault(v, []).append(slot)
    return holders


class _Backward:
    def __init__(self, forward: Halves, carried: int) -> None:
        self._forward = forward
        self._carried = carried
        self._scopes = list(forward.scopes)
        self._steps = list(forward.steps)
        self._outside = {forward.left: forward.right, forward.right: forward.left}

    def add(self, a: int, b: int, scope: Scope) -> int:
        self._steps.append(Step(a, b))
        self._scopes.append(scope)
        return len(self._scopes) - 1

    def outside(self, slot: int) -> int:
        """The slot that holds the product of all the factors that are not in `slot`."""
        forward = self._forward
        path = [slot]
        while path[-1] not in self._outside:  # Programs can be thousands of steps deep, so this is a loop.
            path.append(forward.last_uses[path[-1]])
        for child in reversed(path[:-1]):
            parent = forward.last_uses[child]
            a, b = forward.steps[parent - forward.inputs]
            sibling = a + b - child
            above = self._outside[parent]
            present = {*self._scopes[above], *self._scopes[sibling]}
            scope = tuple(v for v in dict.fromkeys((self._carried, *self._scopes[child])) if v in present)
            self._outside[child] = self.add(above, sibling, scope)
        return self._outside[slot]

    def program(self, outputs: Sequence[int]) -> Program:
        forward = self._forward
        return Program(
            forward.sizes, tuple(self._scopes), tuple(self._steps), tuple(outputs), forward.lookups
        )
