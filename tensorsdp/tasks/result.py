"""What `evaluate` returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.forking import cached_property
from tensorsdp.methods.columns import GUARANTEES, UNANSWERED, Columns, ends_of
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.table import Table
from tensorsdp.tasks.stability import are_stable

_STATUSES = ("ok", *UNANSWERED)
_COMMON_FIELDS = (
    "sdp",
    "sdp_lower",
    "sdp_upper",
    "guarantee",
    "variance",
    "chebyshev_bound",
    "log_evidence",
    "n_observed",
    "n_hidden",
    "status",
    "ok",
)


class Result(Table):
    """The answers for some readings. Every field is a NumPy array with one entry for each reading."""

    observed: tuple[str, ...]
    """The columns that were taken as evidence."""

    def __init__(
        self,
        rule: Rule,
        observed: tuple[str, ...],
        columns: Columns,
        index: Any = None,
        levels: tuple[float, ...] | None = None,
    ) -> None:
        self._levels = levels
        self.observed = observed
        self._rule = rule
        self._columns = columns
        self._index = index

    def __len__(self) -> int:
        return len(self._columns["action"])

    @property
    def probability(self) -> Floats:
        """Pr(d | s); NaN with utilities."""
        return self._report("probability")

    @property
    def sdp(self) -> Floats:
        """The probability that the decision would be the same if H were known."""
        return self._columns["sdp"]

    @property
    def variance(self) -> Floats:
        """Var[Q(H)], where Q(h) = Pr(d | s, h); NaN where it was not computed."""
        return self._report("variance")

    @property
    def log_evidence(self) -> Floats:
        """ln Pr(s)."""
        return self._columns["log_evidence"]

    @property
    def n_observed(self) -> Ints:
        """How many variables the row read."""
        return self._columns["n_observed"]

    @property
    def n_hidden(self) -> Ints:
        """How many variables of H the row left open."""
        return self._columns["n_hidden"]

    # The other fields follow from those above, and are made on first use.

    @cached_property
    def outcome(self) -> NDArray[Any]:
        """What was decided: whichever of `decision`, `state` and `action` the rule has."""
        return self._rule.outcomes(self._columns["action"])

    @property
    def decision(self) -> Bools:
        """Under a threshold, whether `probability` reaches it."""
        return self._outcome_as("decision")

    @property
    def state(self) -> NDArray[np.str_]:
        """Under `most_probable`, the state chosen; "" for a row that is not ok."""
        return self._outcome_as("state")

    @property
    def action(self) -> NDArray[np.str_]:
        """Under `bands` or `best_action`, the action chosen; "" for a row that is not ok."""
        return self._outcome_as("action")

    @cached_property
    def sdp_lower(self) -> Floats:
        """The lower end of an interval for the SDP: what a stopping rule should use."""
        return ends_of(self._columns)[0]

    @cached_property
    def sdp_upper(self) -> Floats:
        """The upper end of an interval for the SDP."""
        return ends_of(self._columns)[1]

    @cached_property
    def stable(self) -> Bools:
        """With `min_sdp`: whether `sdp_lower` reaches the level of the row's decision.

        A row that reads nothing and leaves nothing open has an SDP of 1 only for want of anything to doubt.
        """
        if self._levels is None:
            raise AttributeError("only a query with min_sdp says which rows are stable")
        if "level" in self._columns:  # Each row has that of its group.
            return are_stable(action_of(self), self.sdp_lower, self._columns["level"], self._has_something())
        return stable_at(self, self._levels)

    def _has_something(self) -> Bools:
        """As for `are_stable`."""
        return self.n_observed + self.n_hidden > 0

    @cached_property
    def draws(self) -> Ints:
        """How many draws were made for the row."""
        return self._columns.get("draws", np.zeros(len(self), np.int64))

    @cached_property
    def chebyshev_bound(self) -> Floats:
        """The lower bound on the SDP that `variance` gives."""
        return self._report("chebyshev_bound")

    @cached_property
    def ok(self) -> Bools:
        """Whether `status` is "ok"."""
        return self._columns["action"] >= 0

    @cached_property
    def guarantee(self) -> NDArray[np.str_]:
        """ "exact", "certified" (the interval is proven), "sampled" (a confidence interval) or "none"."""
        return self._text("guarantee")

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """ "ok", "impossible" (Pr(s) = 0) or "invalid" (a bad cell); from a tracker, also "late" or "repeated"."""
        return self._text("status")

    @property
    def expected_utility(self) -> Floats:
        """Under `best_action`, that of the action chosen."""
        return self._report_if_any("expected_utility")

    @cached_property
    def regret(self) -> Floats:
        """Under `best_action`, what knowing H would be worth. It is an estimate where the SDP is sampled."""
        return self._report_if_any("regret")

    def _outcome_as(self, field: str) -> NDArray[Any]:
        if field != self._rule.field:
            raise AttributeError(
                f"the decision is {self._rule.description}, so there is no `{field}`; use `{self._rule.field}`"
            )
        return self.outcome

    def _report(self, field: str) -> Floats:
        return self._rule.report(field, self._columns["reported"], self._columns.get("spread"))

    def _report_if_any(self, field: str) -> Floats:
        if field not in self._rule.more_fields:
            raise AttributeError(f"the decision is {self._rule.description}, so there is no `{field}`")
        return self._report(field)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in self._fields()}

    def _undecided(self) -> dict[str, Bools]:
        return {"decision": ~self.ok} if self._rule.field == "decision" else {}

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow

        columns = {}
        for name in self._fields():
            if name in ("guarantee", "status", "state", "action"):
                words, codes = self._coded(name)
                columns[name] = pyarrow.array(words, pyarrow.string()).take(codes)
            else:
                columns[name] = getattr(self, name)
        return columns

    def _fields(self) -> tuple[str, ...]:
        rule = self._rule
        first = ("probability", "decision") if rule.field == "decision" else (rule.field, "probability")
        last = () if self._levels is None else ("stable", "draws")
        return (*first, *_COMMON_FIELDS, *rule.more_fields, *last)

    def _text(self, name: str) -> NDArray[np.str_]:
        words, codes = self._coded(name)
        return np.array(words).take(codes)

    def _coded(self, name: str) -> tuple[tuple[str, ...], Ints]:
        """A text field, as its words and the position of each row's word."""
        if name == "status":
            return _STATUSES, (~self.ok).astype(np.int8) + self._columns.get("invalid", False)
        words = (*self._rule.actions, "")
        codes = self._columns["action"]
        if name == "guarantee":
            words = (*GUARANTEES, "none")
            codes = self._columns.get("guarantee", np.zeros((), int))
        return words, np.where(self.ok, codes, len(words) - 1).astype(np.int32)


def stable_at(result: Result, levels: float | tuple[float, ...]) -> Bools:
    """What `stable` would be at this level, or at these levels for the actions; for the package's own use."""
    each_action = np.full(len(result._rule.actions), levels)
    return are_stable(
        action_of(result), result.sdp_lower, each_action[action_of(result)], result._has_something()
    )


def rule_of(result: Result) -> Rule:
    """The rule that a result was decided by, for the package's own use."""
    return result._rule


def levels_of(result: Result) -> tuple[float, ...] | None:
    """Its `min_sdp` for each action; likewise."""
    return result._levels


def action_of(result: Result) -> Ints:
    """The position of each row's action among the rule's, or -1; likewise."""
    return result._columns["action"]
