"""Ways to force small problems down the paths that only large ones would take."""

import contextlib

import numpy as np
import pytest

from tensorsdp import TooLargeError, tuning
from tensorsdp.contraction.planning import search
from tensorsdp.contraction.planning.cost import Goal
from tensorsdp.methods import effort
from tensorsdp.methods.exact_row import slices
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.rules.threshold import ThresholdRule
from tensorsdp.model.rules.utilities import UtilityRule


def with_effort(patch, **changes):
    patch.setattr(effort, "USUAL", effort.USUAL._replace(**changes))


def _compiled(patch, wanted=True):
    with_effort(patch, compiled=wanted)


def _tuned(patch, level=search.TUNED):
    with_effort(patch, search=level)
    patch.setattr(tuning, "TABULATING", 1e-3)  # As if rows were many.


def _sweep(patch, kind):
    def forced(goal, g, i, j, k):
        """Rewards a balanced cut, so that both halves hold something."""
        used = "tiled" if kind == "sorted" and not (goal.sortable and k == 2) else kind
        return 1000 * (i + j + g) * (1 if used == kind else 5), used

    patch.setattr(Goal, "sweep_cost", forced)
    _compiled(patch)
    _tuned(patch)


def _singly(patch, in_slices=False):
    slice_to_fit = slices.Slices._slice

    def sliced(self, entry_bytes):
        """As if only half of the peak fitted."""
        slice_to_fit(self, self._options.working_memory / (0.5 * self.program.peak))
        self.memory = entry_bytes * self._sliced.peak

    with_effort(patch, route="alone")
    if in_slices:
        patch.setattr(slices.Slices, "_slice", sliced)


def _circuit(patch):
    for name, value in {"CIRCUIT_TERM": 0, "CIRCUIT_STEP": 0, "CIRCUIT_SHARE": 1}.items():
        patch.setattr(tuning, name, value)


def _extended(patch):
    patch.setattr("tensorsdp.methods.underflow.SAFE", 10.0)


def _small_tasks(patch):
    for name, value in {"WORTH_MERGING": 0, "SWEEP_TASK": 1, "PIECE_CELLS": 1, "PIECE_HEIGHT": 1}.items():
        patch.setattr(tuning, name, value)


ROUTES = {
    "numpy": [lambda patch: _compiled(patch, False)],
    "lanes": [_compiled],
    "lanes, tuned": [_compiled, _tuned],
    "lanes, thorough": [_compiled, lambda patch: _tuned(patch, search.THOROUGH)],
    "circuit": [_compiled, _circuit],
    "circuit, tuned": [_compiled, _tuned, _circuit],
    "extended": [_compiled, _extended],
    "tiled": [lambda patch: _sweep(patch, "tiled")],
    "tiled, merging": [lambda patch: _sweep(patch, "tiled"), _small_tasks],
    "sorted": [lambda patch: _sweep(patch, "sorted")],
    "condensed": [_singly, lambda patch: _compiled(patch, False)],
    "condensed, extended": [_singly, _extended, lambda patch: _sweep(patch, "tiled")],
    "sliced": [lambda patch: _singly(patch, True), lambda patch: _sweep(patch, "sorted")],
    "sliced, not condensed": [
        lambda patch: _singly(patch, True),
        lambda patch: _sweep(patch, "sorted"),
        lambda patch: patch.setattr(tuning, "TRIAL_ENTRIES", 0),
    ],
}


@contextlib.contextmanager
def forced(route):
    with pytest.MonkeyPatch.context() as patch:
        for force in ROUTES[route]:
            force(patch)
        yield patch


def any_rule(classes, cutoff=None, seed=0):
    """A rule for cells that come from no network: a threshold, the identity (seed 0), or random weights."""
    weights = np.array([[1, 0], [cutoff, cutoff]]) if cutoff is not None else np.eye(classes)
    if cutoff is None and seed:
        weights = np.random.default_rng(seed).uniform(-1, 1, (4, classes))
    reported = weights if cutoff is None else np.array([[1.0, 0], [1, 0]])
    actions = tuple(map(str, range(len(weights))))
    ties = {"slack": SLACK} if cutoff is None and not seed else {"margin": 1e-12 * bool(seed)}
    kind = UtilityRule if cutoff is None else ThresholdRule  # They differ in their spread.
    return kind(("D",), np.arange(classes), actions, weights, reported, "", "", cutoff=cutoff, **ties)


def refuse_sweeps(patch):
    """Send expected SDPs outcome by outcome."""

    def refuse(*_):
        raise TooLargeError("forced")

    patch.setattr("tensorsdp.methods.exact_plans.SweepsPlan", refuse)
