"""Everything that `compile` was asked, once it is checked."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.errors import USE_CPU, DeviceError, QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import check_names, check_share, check_variables, is_number
from tensorsdp.model.bins import Bins
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.faults import Stuck, check_sensors
from tensorsdp.model.gaps import Missing, check_missing
from tensorsdp.model.network import Network, check_tables, labels_of, learned_table, nodes_of, spare_columns
from tensorsdp.model.notation import number_in
from tensorsdp.model.options import Options
from tensorsdp.model.promise import NEVER, Promise
from tensorsdp.model.rules.base import Decision, Rule
from tensorsdp.model.rules.threshold import threshold_rule
from tensorsdp.model.sensors import Sensor
from tensorsdp.text import listing, quote, unknown

_TIGHTEST, _LOOSEST = 1e-3, 1e-2  # The default tolerances.


@dataclass(frozen=True, eq=False)
class QuerySpec:
    """A decision, the hidden variables H that might change it, the columns to read, and how to answer."""

    given: Network
    """The user's network. Every name that they give must be in it."""
    rule: Rule
    hidden: tuple[str, ...]
    sensors: tuple[Sensor, ...]
    observed: tuple[str, ...] | None
    ignore: tuple[str, ...]
    options: Options
    levels: tuple[float, ...] | None = None
    """`min_sdp`: the SDP that the user needs, for each action."""
    titles: bool = True
    """Whether columns and cells may go by their display titles."""
    health: str | Stuck = "independent"
    missing: Missing = Missing()  # noqa: RUF009
    one_level: bool = False
    """Whether `min_sdp` is one number for all decisions."""
    joint_likelihood: str | None = None
    """A variable with one state, whose likelihoods run over the joint states of its parents, as a belief does."""
    forgives_bad_cells: bool = False
    """Whether any cell that fits no state is a gap to the network, as for `SDPClassifier`."""
    promise: Promise | None = None
    decision: Any = dataclasses.field(default=None, compare=False)
    """As `compile` was given it. The `rule` has all of it that decides a result."""
    hides_all: bool = False
    """Whether `hidden` was given as `["*"]`."""

    @property
    def is_grouped(self) -> bool:
        """Whether each row has the levels of its group. `levels` then has only the highest, for planning."""
        return self.promise is not None and self.promise.groups is not None

    def keywords(self) -> dict[str, Any]:
        """Those of `compile` that give this spec again, but for its promise."""
        levels: Any = None if self.levels is None or self.is_grouped else self.levels[0]
        if levels is not None and not self.one_level:
            levels = dict(zip(self.rule.actions, self.levels or (), strict=True))
        sensors = [each.name for each in self.sensors]
        return self.options.keywords() | {
            "network": self.given,
            "decision": self.decision,
            "threshold": None if isinstance(self.decision, Decision) else self.rule.thresholds[0],
            "hidden": None if self.rule.inputs else ["*"] if self.hides_all else list(self.hidden),
            "sensors": sensors or None,
            "health": self.health if sensors else None,
            "observed": None if self.observed is None else list(self.as_given(self.observed)),
            "ignore": list(self.as_given(self.ignore)),
            "min_sdp": levels,
            "titles": self.titles,
            "missing": dict(self.missing.by_column) or self.missing.everywhere,
        }

    @property
    def forgives_strange_cells(self) -> bool:
        """Whether a cell that a learned network never saw is a gap to it, and does not make its row invalid."""
        return self.forgives_bad_cells or self.rule.takes_any_cell

    @cached_property
    def is_learned(self) -> bool:
        """Whether the network remembers what `learn` made of some column."""
        return any(node.labels.column is not None for node in nodes_of(self.given).values())

    @cached_property
    def one_of(self) -> tuple[tuple[str, ...], ...]:
        """The sets of variables of which exactly one is in its second state."""
        table = learned_table(self.given)
        return () if table is None else table.one_of

    @cached_property
    def readable(self) -> Network:
        """The network with any nodes that the sensors' model adds. Its variables are those that columns can name."""
        nodes = {name: node for sensor in self.sensors for name, node in sensor.nodes.items()}
        return Network(self.given.to_tables() | nodes) if nodes else self.given

    @cached_property
    def network(self) -> Network:
        """The network that the engine works on, which also has any nodes that the rule adds."""
        added = self.rule.added
        return Network({**self.readable.to_tables(), **added}) if added else self.readable

    @cached_property
    def inspections(self) -> dict[str, str]:
        """For each health variable that a column may read, the engine's name for that column."""
        return _inspections(self.sensors)

    def as_given(self, observed: tuple[str, ...]) -> tuple[str, ...]:
        """The user's names for some columns."""
        if not self.inspections:
            return observed
        given = {inspection: health for health, inspection in self.inspections.items()}
        return tuple(given.get(name, name) for name in observed)

    def as_read(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The reverse: the columns that have the user's names."""
        return tuple(self.inspections.get(name, name) for name in names)

    @cached_property
    def lacks_tables(self) -> bool:
        """Whether some variable of the network has no table, so that readings must be checked for it."""
        return any(node.labels.no_table for node in nodes_of(self.given).values())

    def check_observed(self, names: Any) -> tuple[str, ...]:
        """A list of distinct columns, by the engine's names."""
        return _check_observed(self.given, self.rule, self.sensors, names)

    def tolerance(self, sdp: Any = 1.0, level: Any = None) -> Any:
        """The half-width that is sought for an interval: near this SDP, or for a verdict at this level."""
        if self.options.tolerance is not None:
            return self.options.tolerance
        if level is not None:
            return np.minimum(_LOOSEST, (1 - level) / 4)
        return np.clip((1 - sdp) / 10, _TIGHTEST, _LOOSEST)

    def with_levels(self, levels: tuple[float, ...] | None) -> "QuerySpec":
        return dataclasses.replace(self, levels=levels, one_level=False, promise=None)

    def with_promise(self, promise: Promise) -> "QuerySpec":
        highest = np.max(promise.level_table, axis=0, where=promise.level_table < NEVER, initial=0)
        levels = tuple(level or 0.5 for level in highest.tolist())  # Any will do where no group stops early.
        return dataclasses.replace(self, levels=levels, one_level=False, promise=promise)

    @cached_property
    def all_hidden(self) -> tuple[str, ...]:
        """The names of all of H: the hidden variables, then the sensors' health."""
        return (*self.hidden, *(sensor.health for sensor in self.sensors))

    def check_hidden(self, keyword: str, names: Any) -> tuple[str, ...]:
        """A list of distinct variables of H."""
        listed = check_names(keyword, [names] if names is None else names)
        for name in listed:
            if name not in self._hidden_set:
                what = "a hidden variable or the health of a sensor"
                raise QueryError(f"{keyword}: {unknown(name, what, self.all_hidden)}")
        return listed

    def with_options(self, **changes: Any) -> "QuerySpec":
        changed = dataclasses.replace(self, options=dataclasses.replace(self.options, **changes))
        vars(changed).update(readable=self.readable, network=self.network)  # They need not be made again.
        return changed

    def digest(self, *others: object) -> str:
        """A hash of all that decides the results, and of any other plain values. Pickles of equal specs differ."""
        return checksum_of((self.with_options(threads=None), others))

    @cached_property
    def _hidden_set(self) -> frozenset[str]:
        return frozenset(self.all_hidden)


def check_spec(
    network: Network,
    options: Options,
    *,
    decision: Any,
    threshold: Any,
    hidden: Any,
    sensors: Any,
    health: Any,
    observed: Any,
    ignore: Any,
    min_sdp: Any,
    titles: Any,
    missing: Any,
) -> QuerySpec:
    if not isinstance(network, Network):
        raise QueryError(f"compile takes a Network, such as read_network returns, not {quote(network)}")
    if isinstance(decision, Decision):
        network = decision.with_inputs(network)
    rule = _check_rule(network, decision, threshold, options)
    if options.method in ("bound", "certified"):
        rule.require_threshold(f"method={options.method!r}")
    if rule.inputs:
        _check_for_own_rule(rule, options, hidden=hidden, sensors=sensors, health=health)
        hidden = rule.inputs
    if hidden is None and sensors is None:
        raise QueryError("give hidden or sensors: what might change the decision (hidden=[] for nothing)")
    hides_all = isinstance(hidden, list | tuple) and list(hidden) == ["*"] and "*" not in network
    if hides_all:
        taken = {*rule.variables, *rule.unknowable}
        hidden = [name for name in network.variables if name not in taken and not name.startswith("_")]
    hidden = check_names("hidden", hidden)
    observed = None if observed is None else check_names("observed", observed)
    if not set(rule.contested).isdisjoint((*hidden, *(observed or ()))):
        rule = rule.on_copies(network)
    hidden = _check_known(network, rule, "hidden", hidden)
    sensors = _check_known(network, rule, "sensors", sensors)
    parents_of_added = [name for _, parents, _ in rule.added.values() for name in parents]
    check_tables(network, [*rule.variables, *parents_of_added, *hidden, *sensors], QueryError)
    models = check_sensors(network, sensors, health)
    if observed is not None:
        observed = _check_observed(network, rule, models, observed)
    inspections = _inspections(models)
    ignore = tuple(inspections.get(name, name) for name in check_names("ignore", ignore))
    for name in observed or ():
        if name in ignore:
            raise QueryError(f"{quote(name)} is in both observed and ignore; leave it out of one")
    for name in rule.required:
        if name in (*hidden, *sensors, *ignore) or name not in (observed if observed is not None else [name]):
            raise QueryError(
                f"{quote(name)} is another decision, which each row must give as a reading. It cannot be hidden, "
                "a sensor or ignored, or be left out of observed"
            )
    if not isinstance(titles, bool | np.bool_):
        raise QueryError(f"titles is {quote(titles)}, but must be True or False")
    return QuerySpec(
        network,
        rule,
        hidden,
        models,
        observed,
        ignore,
        options,
        None if min_sdp is None else for_each_decision(rule, "min_sdp", min_sdp),
        bool(titles),
        health or "independent",
        _check_gap_codes(network, missing),
        one_level=min_sdp is not None and not isinstance(min_sdp, Mapping),
        decision=decision if isinstance(decision, Decision) else event_of(rule, network),
        hides_all=hides_all,
    )


def event_of(rule: Rule, network: Network) -> tuple[str, list[str]]:
    (variable,) = rule.variables
    return variable, [
        state for state, other in zip(network.states(variable), rule.classes, strict=True) if not other
    ]


def _check_gap_codes(network: Network, given: Any) -> Missing:
    """A code that is named for a column is held against its states now, and any other once the column is read."""
    is_by_column = isinstance(given, Mapping)
    missing = check_missing(
        given, dict.fromkeys((*network.variables, *spare_columns(network))) if is_by_column else ()
    )
    for name in given if is_by_column else ():
        if name in network:
            CellMeanings(network.states(name), missing=missing.of(name)).check_gap_codes(name)
    return missing


def _check_rule(network: Network, decision: Any, threshold: Any, options: Options) -> Rule:
    """The rule that the `decision` and `threshold` of `compile` describe."""
    if isinstance(decision, Decision):
        rule = decision.rule(network, options)
        if threshold is not None:
            raise QueryError(f"the decision is {rule.description}, which takes no threshold; leave it out")
        return rule
    if not (isinstance(decision, tuple | list) and len(decision) == 2):
        raise QueryError(
            f"decision is {quote(decision)}, but must be (variable, state), (variable, [states]), "
            "or a rule such as most_probable(...), bands(...) or score(...)"
        )
    return threshold_rule(network, decision, threshold)


def _check_for_own_rule(rule: Rule, options: Options, **keywords: Any) -> None:
    for keyword, given in keywords.items():
        if given is not None:
            raise QueryError(
                f"{rule.description} hides its own inputs, so it takes no {keyword}; leave that out"
            )
    if options.method not in ("auto", "exact", "sampled"):
        rule.require_matrix(f"method={options.method!r}")
    if options.device != "cpu":
        raise DeviceError(f"{rule.description} runs only on the CPU", USE_CPU)


def _inspections(sensors: tuple[Sensor, ...]) -> dict[str, str]:
    return {sensor.health: sensor.inspection for sensor in sensors if sensor.inspection}


def _check_observed(network: Network, rule: Rule, sensors: tuple[Sensor, ...], names: Any) -> tuple[str, ...]:
    listed = check_names("observed", names)
    inspections = _inspections(sensors)
    _check_known(network, rule, "observed", [name for name in listed if name not in inspections])
    return tuple(inspections.get(name, name) for name in listed)


def _check_known(network: Network, rule: Rule, keyword: str, names: Any) -> tuple[str, ...]:
    listed = check_variables(network.variables, keyword, names, rule.variables)
    for name in listed:
        if name in rule.unknowable:
            raise QueryError(f"{keyword}: {rule.unknowable[name]}; leave it out")
    return listed


def for_each_decision(
    rule: Rule, keyword: str, given: Any, check: Callable[[str, Any], float] = check_share
) -> tuple[float, ...]:
    """A number for each action, from one for all or from `{decision: number}`."""
    if not isinstance(given, Mapping):
        return (check(keyword, given),) * len(rule.actions)
    shown = rule.decisions
    action_of = dict(zip(shown, rule.actions, strict=True))
    numbers: dict[Any, float] = {}
    for key, number in given.items():
        action = action_of[key] if isinstance(key, bool | np.bool_) and key in action_of else str(key)
        if action not in rule.actions and is_number(key):  # The label 1.0 is the label 1.
            action = next((each for each in rule.actions if number_in(each) == key), action)
        if action not in rule.actions:
            raise QueryError(f"{keyword}: {quote(key)} is not a decision. Valid: {listing(shown)}")
        if action in numbers:
            raise QueryError(f"{keyword} gives the decision {quote(action)} twice")
        numbers[action] = check(f"{keyword}[{quote(key)}]", number)
    if missing := [key for key, action in zip(shown, rule.actions, strict=True) if action not in numbers]:
        what = "level" if keyword in ("min_sdp", "level") else "number"
        raise QueryError(f"{keyword} has no {what} for {listing(missing)}; every decision needs one")
    return tuple(numbers[action] for action in rule.actions)


def checksum_of(value: object) -> str:
    """SHA-256 of a network, a spec or plain values, by their contents."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, Network):
        value = {name: (node, labels_of(value, name)) for name, node in value.to_tables().items()}
    elif isinstance(value, Bins):
        value = value.intervals, value.exact
    elif dataclasses.is_dataclass(value):
        value = {
            field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare
        }
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, tuple | list):
        yield f"[{len(value)}]".encode()
        for each in value:
            yield from _pieces(each)
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    else:
        yield ascii(value).encode()
