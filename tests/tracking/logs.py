"""Real sensor logs, the recipe of the monitoring guide, and the few lines of rolling code that it is compared with."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

import tensorsdp as ts


def query_for(log, sensors, labels):
    pipeline = make_pipeline(KBinsDiscretizer(4, encode="ordinal", strategy="kmeans"), CategoricalNB())
    network = ts.from_sklearn(pipeline.fit(log[sensors], labels.astype(int)))
    return ts.compile(network, decision=("class", "1"), threshold=0.5, sensors=sensors, health=ts.stuck(0.01))


def run_lengths(column):
    """For each row, how often its number has now been read in a row."""
    return column.groupby((column != column.shift()).cumsum()).cumcount().to_numpy() + 1


@dataclass
class Study:
    training: pd.DataFrame
    test: pd.DataFrame
    sensors: list
    label: str
    starts: tuple
    length: int
    decision_lasts: int

    def __post_init__(self):
        self.query = query_for(self.training, self.sensors, self.training[self.label])
        self.warm = self.tracker()

    def tracker(self, **lasts):
        tracker = self.query.over_time({f"{name}_health": 720 for name in self.sensors} | lasts)
        tracker.update(self.training)
        return tracker

    def accused(self, log):
        return self.warm.copy().update(log).health.truthful < 0.5

    def accused_by_rolling_code(self, log):
        """A flat run of one and a half times the longest in training."""
        limits = [1.5 * run_lengths(self.training[name]).max() for name in self.sensors]
        return np.column_stack([run_lengths(log[name]) for name in self.sensors]) > limits

    def freezes(self):
        """Each sensor and start, with the test log up to the end of that freeze."""
        for name in self.sensors:
            for start in self.starts:
                log = self.test[: start + self.length].copy()
                log.loc[log.index[start:], name] = log[name].iloc[start]
                yield name, start, log

    def delays(self, accused):
        """For each freeze that is named, the rows until then."""
        found = (accused(log)[start:, self.sensors.index(name)] for name, start, log in self.freezes())
        return [int(each.argmax()) for each in found if each.any()]

    def accuracies(self):
        """With no tracker, with lasting health, and with a lasting decision too."""
        calls = (
            self.query.evaluate,
            self.warm.copy().update,
            self.tracker(**{"class": self.decision_lasts}).update,
        )
        return [float((call(self.test).decision == self.test[self.label]).mean()) for call in calls]

    def promises(self, frozen):
        """In every freeze, or in the clean log: the SDP, and how often the decision stands given the truth."""
        parts = []
        for sensor, start, log in self.freezes() if frozen else [(None, 0, self.test)]:
            result = self.warm.copy().update(log)
            truth = {f"{name}_health": "stuck" if name == sensor else "truthful" for name in self.sensors}
            stands = self.query.evaluate(log[start:].assign(**truth)).decision == result.decision[start:]
            parts.append(pd.DataFrame({"sdp": result.sdp[start:], "stands": stands}))
        rows = pd.concat(parts)
        bands = rows.groupby(pd.cut(rows.sdp, [0, 0.7, 0.9, 0.99, 1.01], right=False), observed=True)
        return bands.agg(rows=("sdp", "size"), sdp=("sdp", "mean"), stands=("stands", "mean")).round(4)


def occupancy(data):
    training, test = (
        pd.read_csv(data / f"data/logs/occupancy-{name}.txt.gz") for name in ("datatraining", "datatest2")
    )
    sensors = ["Temperature", "Humidity", "Light", "CO2"]
    return Study(training, test, sensors, "Occupancy", (1500, 2700, 4300, 5600, 7100, 8200), 360, 120)


def pump(data):
    log = pd.read_csv(data / "data/logs/pump.csv.gz", sep=";")
    return Study(
        log[log.run < 8], log[log.run >= 8], list(log.columns[1:9]), "anomaly", (1000, 4000, 7000), 300, 400
    )


def air(data):
    """Three months of five gas sensors to train on, with gaps; the next two; and the question of high CO."""
    log = pd.read_csv(data / "data/logs/air.csv.gz", sep=";", decimal=",", na_values=[-200])
    log = log.rename(columns=lambda name: name[5:7] if name.startswith("PT08") else name)
    sensors = [f"S{n}" for n in range(1, 6)]
    known = log[:3000].dropna(subset=[*sensors, "CO(GT)"])
    return log[:3000], log[3000:4500].reset_index(drop=True), query_for(known, sensors, known["CO(GT)"] > 3)


def river(data):
    """With no training: the share of rows accused a day into a real freeze of `do`, and in its runs of under 8."""
    log, sensors = pd.read_csv(data / "data/logs/river.csv.gz"), ["temp", "cond", "ph", "do", "turb"]
    log["temp"] = log["temp"].replace(-9999, np.nan).ffill()
    tracker = query_for(log, sensors, log.stage > log.stage.median()).over_time(
        {f"{name}_health": 48 for name in sensors}
    )
    accused, so_far = tracker.update(log).health.truthful[:, 3] < 0.5, run_lengths(log["do"])
    whole = so_far + run_lengths(log["do"][::-1])[::-1] - 1
    return float(accused[so_far > 96].mean()), float(accused[whole < 8].mean())
