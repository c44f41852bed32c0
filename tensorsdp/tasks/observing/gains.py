"""What observing one variable X would bring. It follows from Pr(class, X | s), which one backward pass gives."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.marginals import MarginalTask
from tensorsdp.methods.protocols import Request
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.sensors import Sensor
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.candidates import Test, members

FIELDS = ("information", "flip_probability", "value")
_LEAST = np.finfo(float).tiny


@dataclass(frozen=True)
class Gains(MarginalTask):
    """Its columns are `FIELDS`, each `(rows, candidates)`, and the row's own "reported" and "action"."""

    candidates: tuple[Test, ...]
    name = "ranking the candidates"
    with_classes = only_ranks = True

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        columns: Columns = {name: np.zeros((len(self.candidates), rows)).T for name in FIELDS}
        return columns | {"reported": np.zeros(rows), "action": np.zeros(rows, np.int32)}

    def smallest(self, columns: Columns) -> Floats:
        return np.abs(columns["reported"])

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        # Given its parents and its reading, a sensor's health is independent of everything else.
        # An unread sensor has no health, and no table that would join its parents.
        read = pattern.may_read()
        parents = {
            sensor.health: spec.network.parents(sensor.name) if sensor.name in read else ()
            for sensor in spec.sensors
        }
        return [(), *(parents.get(members(each)[0], members(each)) for each in self.candidates)]

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        spec = request.spec
        columns = self.zeros(spec, evidence.rows)
        posterior = marginals[0].T
        _, action, columns["reported"] = spec.rule.decide(posterior)
        sensors = {sensor.health: sensor for sensor in spec.sensors}
        alike = defaultdict(list)
        firsts = [members(each)[0] for each in self.candidates]

        def put(rows: slice | Ints, places: int | list[int], joint: Floats) -> None:
            for name, found in _gains(spec.rule, joint, posterior[:, rows], action[rows]).items():
                columns[name].T[places, rows] = found

        for at, (name, table) in enumerate(zip(firsts, marginals[1:], strict=True)):
            if name not in sensors:
                marginals[1 + at] = table = table.reshape(*table.shape[:2], -1)
                alike[table.shape[2]].append(at)
            else:
                for rows, joint in _by_mechanism(sensors[name], table, evidence.read(sensors[name].name)):
                    put(rows, at, joint)
        for places in alike.values():
            put(
                slice(None), places, np.stack([marginals[1 + at].transpose(1, 2, 0) for at in places], axis=2)
            )
        return columns | {"action": action}


def _by_mechanism(sensor: Sensor, table: Floats, readings: Ints) -> Iterator[tuple[Ints, Floats]]:
    """From Pr(class, parents | s) to Pr(class, mechanism | s), a few rows at a time: mechanisms can be many."""
    table = table.reshape(*table.shape[:2], -1)
    for reading in np.unique(readings[readings >= 0]).tolist():
        rows = np.flatnonzero(readings == reading)
        shares = sensor.given_parents(reading)
        for some in spans(len(rows), tuning.CHUNK_BYTES / (8 * len(shares) * table.shape[1])):
            yield rows[some], (shares @ table[rows[some]].transpose(1, 2, 0))[:, :, None]


def _gains(rule: Rule, joint: Floats, posterior: Floats, action: Ints) -> Columns:
    """From Pr(class, x | s), shaped `(classes, outcomes, candidates, rows)`, to `FIELDS`: `(candidates, rows)`."""
    mass = joint.sum(axis=0)
    flips = rule.choose(joint) != action
    # The information is the entropy of the classes now, less what is to be expected once X is known.
    logs = joint / np.maximum(mass, _LEAST)
    np.log2(np.maximum(logs, _LEAST, out=logs), out=logs)
    entropy = -(posterior * np.log2(np.maximum(posterior, _LEAST))).sum(axis=0)
    information = np.maximum(entropy + np.einsum("cxnr,cxnr->nr", joint, logs), 0)
    return {
        "information": information if "information" in rule.measures else np.full_like(information, np.nan),
        "flip_probability": np.einsum("xnr,xnr->nr", mass, flips),
        "value": rule.value(joint, action),
    }
