"""The same-decision probability of Bayesian networks, by tensor contraction.

The public interface is the names in `__all__`: here, and in `examples`, `files`, `plot`, `reporting`, `text`,
`integrations.dask` and `integrations.sklearn`. Every other module is private, and may change.
"""

from typing import TYPE_CHECKING

from tensorsdp.errors import (
    DeviceError,
    IntervalWarning,
    NetworkError,
    NetworkWarning,
    QueryError,
    ReadingError,
    ReadingWarning,
    RowWarning,
    TensorSDPError,
    TensorSDPWarning,
    TooLargeError,
)
from tensorsdp.forking import make_forks_wait

if TYPE_CHECKING:
    from tensorsdp import examples
    from tensorsdp.integrations.naive_bayes import from_sklearn
    from tensorsdp.io.networks import from_pgmpy, from_pyagrum, read_model, read_network, write_network
    from tensorsdp.io.readings.whole import read_readings
    from tensorsdp.learning.learn import HeldOut, held_out, learn
    from tensorsdp.model.diagram import Model
    from tensorsdp.model.faults import Stuck, stuck
    from tensorsdp.model.learned import LearnedColumn
    from tensorsdp.model.network import Network
    from tensorsdp.model.rules.bands import bands
    from tensorsdp.model.rules.base import Decision
    from tensorsdp.model.rules.likeliest import most_probable
    from tensorsdp.model.rules.score import score
    from tensorsdp.model.rules.utilities import best_action
    from tensorsdp.model.sample import Sample
    from tensorsdp.model.time import previous
    from tensorsdp.predictors.predictor import predictor
    from tensorsdp.query import Query, compile
    from tensorsdp.reporting import report
    from tensorsdp.tasks.explain import Explanation
    from tensorsdp.tasks.influence import Influence
    from tensorsdp.tasks.joint import Joint
    from tensorsdp.tasks.mechanisms import Mechanisms
    from tensorsdp.tasks.observing.calibration import Calibration
    from tensorsdp.tasks.observing.ranking import Ranking
    from tensorsdp.tasks.observing.replay import Replay
    from tensorsdp.tasks.observing.selection import Selection
    from tensorsdp.tasks.observing.summary import ReplaySummary, Share
    from tensorsdp.tasks.on_device import DeviceResult
    from tensorsdp.tasks.reasons.reasons import Reasons
    from tensorsdp.tasks.result import Result
    from tensorsdp.tasks.sensitivity import Sensitivity
    from tensorsdp.tasks.sensor_health import SensorHealth
    from tensorsdp.tasks.tracking.episode_log import EpisodeLog
    from tensorsdp.tasks.tracking.episodes import Episodes
    from tensorsdp.tasks.tracking.results import TrackedHealth, TrackedResult
    from tensorsdp.tasks.tracking.tracker import Tracker
    from tensorsdp.tasks.why_text import Why

__version__ = "0.3.0"

make_forks_wait()  # Now, since the first use of any name below is an import.

__all__ = [
    "Calibration",
    "Decision",
    "DeviceError",
    "DeviceResult",
    "EpisodeLog",
    "Episodes",
    "Explanation",
    "HeldOut",
    "Influence",
    "IntervalWarning",
    "Joint",
    "LearnedColumn",
    "Mechanisms",
    "Model",
    "Network",
    "NetworkError",
    "NetworkWarning",
    "Query",
    "QueryError",
    "Ranking",
    "ReadingError",
    "ReadingWarning",
    "Reasons",
    "Replay",
    "ReplaySummary",
    "Result",
    "RowWarning",
    "Sample",
    "Selection",
    "Sensitivity",
    "SensorHealth",
    "Share",
    "Stuck",
    "TensorSDPError",
    "TensorSDPWarning",
    "TooLargeError",
    "TrackedHealth",
    "TrackedResult",
    "Tracker",
    "Why",
    "bands",
    "best_action",
    "compile",
    "examples",
    "from_pgmpy",
    "from_pyagrum",
    "from_sklearn",
    "held_out",
    "learn",
    "most_probable",
    "predictor",
    "previous",
    "read_model",
    "read_network",
    "read_readings",
    "report",
    "score",
    "stuck",
    "write_network",
]

# These names are imported from their modules on first use. The command can then answer Ctrl-C before NumPy
# starts to load, and a program that only reads networks never loads the engine.
_LATER = {
    "Calibration": "tasks.observing.calibration",
    "Decision": "model.rules.base",
    "DeviceResult": "tasks.on_device",
    "EpisodeLog": "tasks.tracking.episode_log",
    "Episodes": "tasks.tracking.episodes",
    "Explanation": "tasks.explain",
    "HeldOut": "learning.learn",
    "Influence": "tasks.influence",
    "Joint": "tasks.joint",
    "LearnedColumn": "model.learned",
    "Mechanisms": "tasks.mechanisms",
    "Model": "model.diagram",
    "Network": "model.network",
    "Query": "query",
    "Ranking": "tasks.observing.ranking",
    "Reasons": "tasks.reasons.reasons",
    "Replay": "tasks.observing.replay",
    "ReplaySummary": "tasks.observing.summary",
    "Result": "tasks.result",
    "Sample": "model.sample",
    "Selection": "tasks.observing.selection",
    "Sensitivity": "tasks.sensitivity",
    "SensorHealth": "tasks.sensor_health",
    "Share": "tasks.observing.summary",
    "Stuck": "model.faults",
    "TrackedHealth": "tasks.tracking.results",
    "TrackedResult": "tasks.tracking.results",
    "Tracker": "tasks.tracking.tracker",
    "Why": "tasks.why_text",
    "bands": "model.rules.bands",
    "best_action": "model.rules.utilities",
    "compile": "query",
    "examples": "examples",
    "from_pgmpy": "io.networks",
    "from_pyagrum": "io.networks",
    "from_sklearn": "integrations.naive_bayes",
    "held_out": "learning.learn",
    "learn": "learning.learn",
    "most_probable": "model.rules.likeliest",
    "predictor": "predictors.predictor",
    "previous": "model.time",
    "read_model": "io.networks",
    "read_network": "io.networks",
    "read_readings": "io.readings.whole",
    "report": "reporting",
    "score": "model.rules.score",
    "stuck": "model.faults",
    "write_network": "io.networks",
}


if not TYPE_CHECKING:  # Type checkers would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        import importlib

        if name not in _LATER:
            raise AttributeError(f"module 'tensorsdp' has no attribute {name!r}")
        module = importlib.import_module(f"tensorsdp.{_LATER[name]}")
        return globals().setdefault(name, module if name == "examples" else getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
