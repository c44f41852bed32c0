"""The same-decision probability of Bayesian networks, by tensor contraction.

The names in `__all__` are the public interface. Every other module is private, and may change.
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
    from tensorsdp.model.actions import bands, best_action
    from tensorsdp.model.faults import stuck
    from tensorsdp.model.network import Network
    from tensorsdp.model.rules import most_probable
    from tensorsdp.model.time import previous
    from tensorsdp.query import Query, compile
    from tensorsdp.tasks.result import Result

__version__ = "0.2.0"

make_forks_wait()  # Now, since the first use of any name below is an import.

__all__ = [
    "DeviceError",
    "IntervalWarning",
    "Network",
    "NetworkError",
    "NetworkWarning",
    "Query",
    "QueryError",
    "ReadingError",
    "ReadingWarning",
    "Result",
    "RowWarning",
    "TensorSDPError",
    "TensorSDPWarning",
    "TooLargeError",
    "bands",
    "best_action",
    "compile",
    "examples",
    "from_pgmpy",
    "from_pyagrum",
    "from_sklearn",
    "most_probable",
    "previous",
    "read_model",
    "read_network",
    "read_readings",
    "stuck",
    "write_network",
]

# These names are imported from their modules on first use. The command can then answer Ctrl-C before NumPy
# starts to load, and a program that only reads networks never loads the engine.
_LATER = {
    "Network": "model.network",
    "Query": "query",
    "Result": "tasks.result",
    "bands": "model.actions",
    "best_action": "model.actions",
    "compile": "query",
    "examples": "examples",
    "from_pgmpy": "io.networks",
    "from_pyagrum": "io.networks",
    "from_sklearn": "integrations.naive_bayes",
    "most_probable": "model.rules",
    "previous": "model.time",
    "read_model": "io.networks",
    "read_network": "io.networks",
    "read_readings": "io.readings.whole",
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
