"""A question, from its file and from flags, as a query."""

import copy
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorsdp.errors import (
    NetworkError,
    QueryError,
    QuestionError,
    Remedy,
    TensorSDPError,
    TensorSDPWarning,
    warn,
)
from tensorsdp.files.bins import read_bins
from tensorsdp.files.points import read_points
from tensorsdp.files.utilities import read_utilities
from tensorsdp.io.networks import read_model
from tensorsdp.model.diagram import Model
from tensorsdp.model.network import Network
from tensorsdp.model.notation import Notation, check_notation
from tensorsdp.model.rules.bands import bands
from tensorsdp.model.rules.diagram import BestInDiagram, Utility
from tensorsdp.model.rules.likeliest import most_probable
from tensorsdp.model.rules.score import score
from tensorsdp.model.rules.utilities import best_action
from tensorsdp.predictors.predictor import checksum_of_predictor, predictor
from tensorsdp.query import Query, compile, spec_of
from tensorsdp.questions import toml_file, values
from tensorsdp.questions.promise_table import costs_in, promise_in
from tensorsdp.questions.saving import keys_of
from tensorsdp.questions.toml_file import OF_THE_NETWORK, OF_THE_QUERY, PROMISED, WAYS_TO_DECIDE
from tensorsdp.text import listing, printable, quote

PathLike = str | os.PathLike[str]

_GIVES_WAY_TO = {
    **dict.fromkeys(WAYS_TO_DECIDE, WAYS_TO_DECIDE),
    "threshold": (*WAYS_TO_DECIDE[1:], "bands"),
    "bands": ("most-probable", "utilities", "best-action", "threshold"),
    **dict.fromkeys(("hidden", "sensors", "health"), ("score",)),
}
"""A key of the file is dropped if there is a flag for one of these, which it could not go with."""
_CHECKSUMS = ("network-checksum", "question-checksum")
_NUMBERS = {"max-work": float, "tolerance": float, "confidence": float, "seed": int, "threads": int}


def read_question(
    path: PathLike,
    network: Network | Model | PathLike | None = None,
    *,
    model: Any = None,
    background: Any = None,
) -> Query:
    """The query of a question file, with any promise.

    Args:
        network: by default, the one that the file names. Under a promise, any other is refused.
        model: a predictor's, and so is `background`. They are not stored, and others are refused.
    """
    question = Question.read(path)
    whole = question.model(network)
    if whole.transitions:
        raise QueryError(
            f"{question.path}: its network is dynamic; pass read_model(...).network, and use over_time"
        )
    if not question.has_promise and (unused := [key for key in ("costs", "by") if key in question.keys]):
        warn(
            TensorSDPWarning,
            printable(
                f"{question.path}: only a promise keeps its {' and '.join(unused)}, and this file has none. Pass "
                "them to each call, or calibrate again"
            ),
        )
    try:
        return question.compile(whole, model=model, background=background)
    except QueryError as error:
        if str(error.args[0]).startswith(str(question.path)):
            raise
        raise type(error)(f"{question.path}: {error.args[0]}", *error.args[1:]) from None


@dataclass(frozen=True)
class Question:
    """The keys of a question file, over which a command has laid its flags."""

    path: str | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    """The keys that were typed."""
    keeps_promise: bool = True

    @staticmethod
    def read(path: PathLike) -> "Question":
        if not isinstance(path, str | os.PathLike):
            raise QueryError(f"expected the path of a question file, not {quote(path)}")
        question = Question(os.fsdecode(path), toml_file.read_keys(os.fsdecode(path)))
        with question._damaged():
            if any(key in question.keys for key in ("promise", *_CHECKSUMS)):
                for key in ("promise", *_CHECKSUMS):
                    question.keys[key]
                question.defaults()
        return question

    def with_flags(self, flags: Mapping[str, Any], usable: Collection[str]) -> "Question":
        """For a command that takes the `usable` keys. Its flags win. Only the file's own levels keep a promise."""
        keeps_promise = "min-sdp" in usable and "min-sdp" not in flags
        usable = (*usable, *PROMISED) if keeps_promise and self.has_promise else (*usable, "predictor")
        kept = {
            key: value
            for key, value in self.keys.items()
            if (key in usable or key not in OF_THE_QUERY)
            and flags.keys().isdisjoint(_GIVES_WAY_TO.get(key, ()))
        }
        return replace(self, keys=kept | dict(flags), flags=tuple(flags), keeps_promise=keeps_promise)

    @property
    def has_promise(self) -> bool:
        return self.keeps_promise and "promise" in self.keys

    @property
    def has_levels(self) -> bool:
        return self.has_promise or "min-sdp" in self.keys

    @property
    def costs(self) -> dict[Any, float] | None:
        """Those that the file was calibrated with. They outlast its promise."""
        return costs_in(self.keys["promise"]) if "promise" in self.keys else None

    def defaults(self) -> dict[str, Any]:
        """The values for a command's flags: the file's keys, and what it was calibrated with."""
        if self.costs is None:
            return dict(self.keys)
        promise = self.keys["promise"]
        calibrated = {key: promise[key] for key in ("miss", "by", "gaps", "groups") if key in promise}
        return calibrated | {"promise-confidence": promise["confidence"]} | dict(self.keys)

    @property
    def files(self) -> list[str]:
        """Those that the query is read from, but for the network."""
        named = (self.keys.get(key) for key in ("bins", "utilities", "score"))
        return [each for each in (self.path, *named) if isinstance(each, str)]

    @property
    def notation(self) -> Notation:
        return check_notation(self.keys.get("decimal"), self.keys.get("thousands"))

    def check(self) -> None:
        """Refuse keys that do not state one question."""
        has = self.keys.__contains__
        faults = {
            "give one of --decision VAR=STATE, --most-probable VAR, --utilities FILE, --best-action NODE and "
            "--score FILE": sum(map(has, WAYS_TO_DECIDE)) != 1,
            "--decision needs --threshold or --bands": has("decision")
            and not has("threshold")
            and not has("bands"),
            "--score needs --bands, such as negative=0,positive=10": has("score") and not has("bands"),
            "--bands needs --decision or --score, and takes the place of --threshold": has("bands")
            and (has("threshold") or not (has("decision") or has("score"))),
            "--models needs --doubt-tables": has("models") and not has("doubt-tables"),
            "give --sensors or --hidden, or --hidden '' for nothing hidden": not any(
                map(has, ("hidden", "sensors", "doubt-tables", "score", "predictor"))
            ),
        }
        for fault in filter(faults.__getitem__, faults):
            raise QuestionError(fault if self.path is None else printable(f"{self.path}: {fault}"))

    def model(self, network: Network | Model | PathLike | None = None) -> Model:
        """The network that is given, or else the one that the file names; with any bins."""
        if isinstance(network, Network | Model):
            whole = Model(network, {}, {}, {}) if isinstance(network, Network) else copy.copy(network)
        elif network is not None:
            whole = read_model(network)
        elif "network" not in self.keys:
            raise QueryError(
                f"{self.path}: it names no network; pass one, as in read_question(path, network)"
            )
        else:
            try:
                whole = read_model(values.text("network", self.keys["network"]))
            except NetworkError as error:
                raise NetworkError(
                    f"{self.path} names the network {error}. Keep the two files together"
                ) from None
        if isinstance(self.keys.get("bins"), str):  # As a table, the key is for `learn`.
            whole.network = read_bins(self.keys["bins"], whole.network, self.notation)
        return whole

    def compile(self, whole: Model, *, model: Any = None, background: Any = None) -> Query:
        """`model` and `background` are as for `read_question`."""
        self.check()
        if ("predictor" in self.keys) != (model is not None) or (model is None) != (background is None):
            is_needed = "predictor" in self.keys
            raise QueryError(
                f"{self.path}: it is for a predictor, whose model and background are not stored. Read it in Python, "
                "with read_question(path, model=..., background=...)"
                if is_needed
                else f"{self.path}: it is for no predictor, so it takes no model and no background"
            )
        keywords = self._keywords(whole.network, self._decision(whole, model, background))
        query = compile(self._doubted(whole, keywords), **keywords)
        if model is not None and checksum_of_predictor(spec_of(query).rule) != self.keys["predictor"].get(
            "checksum"
        ):
            raise QueryError(
                f"{self.path} was saved with another model, or another background. Pass those; or, for a model that "
                "was trained anew, calibrate again"
            )
        return self._with_promise(query) if self.has_promise else query

    def write(self, query: Query, path: PathLike, network: PathLike) -> None:
        """Write a query that was calibrated from this question, for the network in a file of the user's.

        The keys that make the query's network from that file stay, and so do those of other commands.
        """
        spent = (*toml_file.OF_READING, *toml_file.OF_CALIBRATING, "output")
        stays = [*OF_THE_NETWORK, *(key for key in toml_file.OF_COMMANDS if key not in spent)]
        stays += ["best-action"] * isinstance(self.keys.get("best-action"), str)
        kept = {key: self.keys[key] for key in stays if key in self.keys}
        named = {"network": os.fsdecode(network)}
        toml_file.write_keys(toml_file.check_name(path), named | keys_of(spec_of(query)) | kept)

    def _decision(self, whole: Model, model: Any, background: Any) -> Any:
        keys = self.keys
        network = whole.network
        if isinstance(keys.get("best-action"), Mapping):
            with self._damaged():
                return _diagram(keys["best-action"], network)
        if "best-action" in keys:
            return whole.best_action(values.text("best-action", keys["best-action"]))
        if whole.decisions:
            raise QueryError(
                f"the network has the decision nodes {listing(whole.decisions)}",
                Remedy("choose one with {}", "best_action"),
            )
        if "predictor" in keys:
            with self._damaged():
                options = {key: keys["predictor"].get(key) for key in ("columns", "threshold", "fill")}
            return predictor(model, background, **options)
        if isinstance(keys.get("utilities"), Mapping):
            with self._damaged():
                return best_action(keys["utilities"]["variables"], keys["utilities"]["actions"])
        if "utilities" in keys:
            return read_utilities(values.text("utilities", keys["utilities"]), network, self.notation)
        if "score" in keys:
            points = keys["score"]
            if not isinstance(points, Mapping):
                points = read_points(values.text("score", points), network, self.notation)
            return score(points, values.numbers("bands", keys["bands"], "ACTION=TOTAL"))
        if "most-probable" in keys:
            return most_probable(values.text("most-probable", keys["most-probable"]))
        event = values.event(keys["decision"], network)
        return (
            bands(event, values.numbers("bands", keys["bands"], "ACTION=BOUND")) if "bands" in keys else event
        )

    def _keywords(self, network: Network, decision: Any) -> dict[str, Any]:
        keys = self.keys
        keywords: dict[str, Any] = {"decision": decision}
        if "threshold" in keys:
            keywords["threshold"] = values.number("threshold", keys["threshold"])
        if "memory-limit" in keys:
            keywords["memory_limit"] = values.text("memory-limit", keys["memory-limit"])
        keywords |= self._lists(network, keywords)
        keywords |= {key: values.text(key, keys[key]) for key in ("method", "device") if key in keys}
        keywords |= {key: keys[key] for key in ("titles", "variance") if key in keys}
        for key in _NUMBERS.keys() & keys.keys():
            keywords[key.replace("-", "_")] = values.number(key, keys[key], _NUMBERS[key])
        if "missing" in keys:
            keywords["missing"] = values.gap_codes(keys["missing"], self.notation, network.variables)
        if "health" in keys:
            keywords["health"] = values.health(keys["health"])
        if "min-sdp" in keys:
            keywords["min_sdp"] = values.levels(keys["min-sdp"])
        return keywords

    def _lists(self, network: Network, decision: dict[str, Any]) -> dict[str, list[str]]:
        """A glob skips what its list may not hold, so that `--hidden '*'` means every other variable."""
        is_own_rule = "score" in self.keys or "predictor" in self.keys
        bare = compile(network, hidden=None if is_own_rule else [], **decision)
        must_read = set(bare.may_read).difference(bare.may_hide)
        lists: dict[str, list[str]] = {}
        for key, allowed, earlier in (
            ("sensors", bare.may_hide, ""),
            ("hidden", bare.may_hide, "sensors"),
            ("ignore", set(network.variables) - must_read, ""),
            ("observed", bare.may_read, "ignore"),
        ):
            if key in self.keys:
                skipped = set(network.variables).difference(allowed).union(lists.get(earlier, ()))
                lists[key] = values.names(key, self.keys[key], network.variables, skipped)
        return lists

    def _doubted(self, whole: Model, keywords: dict[str, Any]) -> Network:
        """Under `doubt-tables`, a mixture of redrawn networks. The keywords come to hide and ignore its root."""
        network = whole.network
        if "doubt-tables" not in self.keys:
            return network
        fixed = {*whole.decisions, *keywords.get("sensors", ())}
        name = "model"
        while name in network:
            name += "'"
        drawn = network.resample(
            values.number("models", self.keys.get("models", 100), int),
            values.number("doubt-tables", self.keys["doubt-tables"]),
            variables=[each for each in network.variables if each not in fixed],
            seed=keywords.get("seed", 0),
        )
        for keyword in ("hidden", "ignore"):
            keywords[keyword] = [*dict.fromkeys([*keywords.get(keyword, ()), name])]
        return Network.mixture(drawn, name=name)

    def _with_promise(self, query: Query) -> Query:
        spec = spec_of(query)
        ways_out = Remedy("calibrate again"), Remedy("give up the promise by giving {} anew", "min_sdp")
        typed = [f"--{key}" for key in self.flags if key in PROMISED]
        causes = f"{' or '.join(typed)} changes it" if typed else "the file has been edited, or is damaged"
        changed = QueryError(f"{self.path}: its promise was made for another question: {causes}", *ways_out)
        try:
            spec = spec.with_promise(promise_in(self.keys["promise"], spec))
            found = keys_of(spec)
        except (LookupError, TypeError, ValueError):
            raise changed from None
        if found["network-checksum"] != self.keys["network-checksum"]:
            raise QueryError(
                f"{self.path}: its promise was made for another network, and would not hold with this one",
                Remedy("use the network that it was calibrated with"),
                *ways_out,
            )
        if found["question-checksum"] != self.keys["question-checksum"]:
            raise changed
        return Query(spec)

    @contextmanager
    def _damaged(self) -> Iterator[None]:
        """For reading the tables that only `save` writes."""
        try:
            yield
        except TensorSDPError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise QuestionError(printable(f"{self.path}: it is damaged or cut short: {cause}")) from None


def _diagram(table: Mapping[str, Any], network: Network) -> BestInDiagram:
    utilities = {}
    for name, utility in table["utilities"].items():
        parents = {parent: network.states(parent) for parent in utility["parents"]}
        utilities[name] = Utility(
            parents, np.array(utility["table"], float).reshape(tuple(map(len, parents.values())))
        )
    return BestInDiagram(table["node"], tuple(table["others"]), utilities)
