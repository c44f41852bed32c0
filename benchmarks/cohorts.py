"""Cohorts on the public networks: every leaf is a test, and each row has taken some of them."""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import tensorsdp as ts
from benchmarks.peer import engine_for, to_pyagrum
from benchmarks.workloads import Workload

DECISIONS = {
    "hepar2": {"decision": ("PBC", "present"), "threshold": 0.4},
    "pathfinder": {"decision": ts.most_probable("Fault")},
    "andes": {"decision": ts.most_probable("GOAL_99")},
    "pigs": {"decision": ts.most_probable("p82140988")},
}


def leaves(network):
    parents = {parent for name in network.variables for parent in network.parents(name)}
    return [name for name in network.variables if name not in parents]


@dataclass
class Cohort(Workload):
    def inference_seconds(self, rows=30):
        """The unit of cost: one warm pyAgrum posterior of the decision's variable, with every column read."""
        decision = self.keywords["decision"]
        variable = decision[0] if isinstance(decision, tuple) else decision.variable
        engine = engine_for(to_pyagrum(self.network))
        engine.setTargets({variable})
        readings = self.readings(Workload(None, self.network, {}, self.observed, 0).codes(rows))

        def seconds():
            start = time.perf_counter()
            for reading in readings:
                engine.setEvidence(reading)
                engine.posterior(variable)
            return (time.perf_counter() - start) / rows

        return float(np.min([seconds() for _ in range(3)]))


def cohort(data, name, decision=None, blank_share=0.75):
    path = data / "networks" / "bnlearn" / f"{name}.bif.gz"
    network, keywords = ts.read_network(path), decision or DECISIONS[name]
    chosen = keywords["decision"]
    tests = [each for each in leaves(network) if each != getattr(chosen, "variable", None)]
    return Cohort(path, network, keywords | {"hidden": tests}, tests, blank_share)


class Ward(Cohort):
    def tracker(self, **options):
        lasts = {f"{name}_health": "12h" for name in self.observed} | {"LVFAILURE": "6h", "HYPOVOLEMIA": "6h"}
        return self.compile(**options).over_time(lasts, time="ts", unit="bed")

    def log(self, rows, beds=4):
        """Each row is a fresh draw with a tenth of its cells blank, so readings repeat less than real ones do."""
        table, turns = self.table(self.codes(rows)), np.arange(rows)
        return table.append_column("ts", pa.array(turns // beds * 5)).append_column(
            "bed", pa.array(turns % beds)
        )


def ward(data):
    """Beds on alarm, with nine sensors that may stay stuck."""
    network = ts.read_network(path := data / "networks/bnlearn/alarm.bif.gz")
    sensors = [name for name in leaves(network) if name not in ("HISTORY", "PAP")]
    keywords = {
        "decision": ("LVFAILURE", "TRUE"),
        "threshold": 0.1,
        "sensors": sensors,
        "health": ts.stuck(0.01),
    }
    return Ward(path, network, keywords | {"hidden": ["HYPOVOLEMIA"]}, sensors, 0.1)
