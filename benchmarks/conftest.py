"""Prints each group of benchmarks as a comparison with its first entry."""

import warnings
from collections import defaultdict

import pytest
from threadpoolctl import threadpool_limits

from tests.conftest import data  # noqa: F401

_entries = []


@pytest.fixture(autouse=True)
def _compared(benchmark):
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this job will take")
        warnings.filterwarnings("ignore", "left out, as constant")
        yield
    if benchmark.stats is not None and benchmark.stats.stats.data:
        _entries.append((benchmark.group, benchmark.stats.stats.min, dict(benchmark.extra_info)))


@pytest.fixture
def timed(benchmark):
    """Time a call that does `count` of something, such as rows, and give what it returns."""

    def run(group, name, call, count=1, rounds=5, warm=True, **notes):
        benchmark.group = group
        benchmark.extra_info.update(name=name, count=count, **notes)
        return benchmark.pedantic(call, rounds=rounds, warmup_rounds=int(warm))

    return run


def pytest_terminal_summary(terminalreporter):
    groups = defaultdict(list)
    for group, seconds, notes in _entries:
        seconds += notes.pop("more_seconds", 0)
        seconds /= notes.pop("count", 1)
        if "unit" in notes:  # The seconds of one pyAgrum inference.
            notes["inferences"] = f"{seconds / notes.pop('unit'):.3g}"
        groups[group].append((notes.pop("name"), seconds, notes))
    for group, entries in groups.items():
        terminalreporter.write_sep("-", group)
        for name, seconds, notes in entries:
            unit, scale = next((u, s) for u, s in _UNITS.items() if seconds >= s or u == "ns")
            ratio = seconds / entries[0][1]
            shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
            extra = "  ".join(f"{key} {value}" for key, value in notes.items())
            terminalreporter.write_line(f"{name:<52}{seconds / scale:>9.3g} {unit:<3}{shown:>12} x  {extra}")


_UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
