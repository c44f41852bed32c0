"""A query as the keys of a question file, with the checksums that bind its promise.

Stored files have these checksums, so what goes into them must never change.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from tensorsdp.errors import QueryError
from tensorsdp.io.networks import write_network
from tensorsdp.io.networks.bif_writer import bif_text
from tensorsdp.model.faults import Stuck
from tensorsdp.model.network import Network, labels_of
from tensorsdp.model.options import check_options
from tensorsdp.model.rules.bands import Bands
from tensorsdp.model.rules.diagram import BestInDiagram
from tensorsdp.model.rules.likeliest import MostProbable
from tensorsdp.model.rules.score import Score, points_of
from tensorsdp.model.rules.utilities import BestAction
from tensorsdp.model.spec import QuerySpec, event_of
from tensorsdp.predictors.predictor import Predictor, checksum_of_predictor
from tensorsdp.questions import spelling
from tensorsdp.questions.promise_table import table_of
from tensorsdp.questions.toml_file import PROMISED, check_name, write_keys
from tensorsdp.text import quote


def save(spec: QuerySpec, path: Any) -> None:
    """The network is written first, and never over another, so that a failure leaves any older files of use."""
    target = check_name(path)
    keys = keys_of(spec)
    text = "".join(bif_text(spec.given)).encode()
    beside = target.with_suffix(".bif")
    if os.path.lexists(beside) and not _holds(beside, text):
        beside = target.with_suffix(f".{hashlib.sha256(text).hexdigest()[:8]}.bif")
    if not _holds(beside, text):
        write_network(spec.given, beside)
    write_keys(target, {"network": str(beside)} | keys)


def _holds(path: Path, text: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(text) and path.read_bytes() == text


def keys_of(spec: QuerySpec) -> dict[str, Any]:
    """All but `network`. The checksums come early, so that a file that was cut short is known to be damaged."""
    keywords = spec.keywords()
    missing = keywords["missing"]
    usual = check_options().keywords()
    keys = {
        **_decision_keys(spec),
        "hidden": None if spec.rule.inputs else list(spec.hidden),
        "sensors": keywords["sensors"],
        "health": {"stuck": spec.health.rate} if isinstance(spec.health, Stuck) else keywords["health"],
        "observed": keywords["observed"],
        "ignore": [spelling.literal(name) for name in keywords["ignore"]] or None,
        "titles": None if spec.titles else False,
        "missing": [_code(each) for each in missing] if isinstance(missing, tuple) else missing,
        "min-sdp": keywords["min_sdp"],
        # These are written even where they are the default, which a later release may change.
        **{name: keywords[name] for name in ("method", "confidence", "seed")},
        **{
            name.replace("_", "-"): keywords[name]
            for name in ("tolerance", "max_work", "memory_limit", "variance", "device")
            if keywords[name] != usual[name]
        },
    }
    keys = {key: value for key, value in keys.items() if value is not None}
    if spec.promise is None:
        return keys
    promise = table_of(spec.promise)
    bound = {key: keys[key] for key in PROMISED if key in keys} | {"promise": promise}
    checksums = {
        "network-checksum": _checksum_of_network(spec.given),
        "question-checksum": hashlib.sha256(json.dumps(bound).encode()).hexdigest(),
    }
    return checksums | keys | {"promise": promise}


def checksum_of_rule(spec: QuerySpec) -> str:
    """Of what gives a case its full decision. An own rule needs no network for that, unless the case has gaps."""
    rule = [_decision_keys(spec), None if spec.rule.inputs else _checksum_of_network(spec.given)]
    return hashlib.sha256(json.dumps(rule).encode()).hexdigest()


def _code(code: str | float) -> str | float:
    return spelling.literal(code) if isinstance(code, str) else code


def _decision_keys(spec: QuerySpec) -> dict[str, Any]:
    rule = spec.rule
    match decision := spec.decision:
        case (variable, states):
            return {"decision": _event(spec.given, variable, states), "threshold": rule.thresholds[0]}
        case Bands():
            return {
                "decision": _event(spec.given, *event_of(rule, spec.given)),
                "bands": dict(decision.bounds),
            }
        case MostProbable():
            return {"most-probable": decision.variable}
        case BestAction():
            tables = rule.reported.reshape(-1, *rule.classes.shape).tolist()
            actions = dict(zip(rule.actions, tables, strict=True))
            return {"utilities": {"variables": list(decision.variables), "actions": actions}}
        case BestInDiagram():
            utilities = {
                name: {"parents": list(parents), "table": np.asarray(table, float).tolist()}
                for name, (parents, table) in decision.utilities.items()
            }
            node = {"node": decision.decision, "others": list(decision.others)}
            return {"best-action": node | {"utilities": utilities}}
        case Score():
            return {"score": points_of(rule, spec.given), "bands": decision.bands}
        case Predictor():
            columns = None if decision.columns is None else list(decision.columns)
            table = {"columns": columns, "threshold": decision.threshold, "fill": decision.fill}
            table["checksum"] = checksum_of_predictor(rule)  # type: ignore[assignment]
            return {"predictor": {key: value for key, value in table.items() if value is not None}}
    raise QueryError(f"a question file has no way to hold the decision {quote(decision)}")


def _event(network: Network, variable: str, states: Any) -> Any:
    """As it would be typed; or as a table, for names that would then be misread."""
    chosen = [state for state in network.states(variable) if state in states]
    text = f"{spelling.literal(variable)}={','.join(map(spelling.literal, chosen))}"
    name, read = spelling.decision(text, network)
    return (
        text
        if (name, [read] if isinstance(read, str) else read) == (variable, chosen)
        else {variable: chosen}
    )


def _checksum_of_network(network: Network) -> str:
    """Of its variables, states, parents, bins and tables."""
    digest = hashlib.sha256()
    for name in network.variables:
        bins = labels_of(network, name).bins
        edges = bins and [[float(low), float(high), *map(bool, held)] for low, high, *held in bins.intervals]
        digest.update(json.dumps([name, network.states(name), network.parents(name), edges]).encode())
        digest.update(network.table(name).astype("<f8").tobytes())
    return digest.hexdigest()
