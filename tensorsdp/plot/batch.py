"""The picture of a batch: each row's SDP against its probability."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tensorsdp.contraction.arrays import spans
from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import is_number
from tensorsdp.model.rules.base import Rule
from tensorsdp.plot.canvas import (
    FRAGILE,
    STABLE,
    axes_or_new,
    check_axes,
    frame,
    label,
    mark_threshold,
    results_in,
)
from tensorsdp.tasks.result import Result, levels_of, rule_of, stable_at
from tensorsdp.tasks.stability import USUAL_CUT
from tensorsdp.text import quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIDE = 250  # The grid has this many squares along each side, so a square is smaller than a dot.
_BARS = 50
_CHUNK_ROWS = 2**18
_MOST_VECTOR_DOTS = 5000


def fragile_rows(
    result: Result | Iterable[Result], *, below: float | None = None, ax: Axes | None = None
) -> Axes:
    """Each row's SDP against its probability or expected utility. The fragile rows stand out.

    Those are the rows with `sdp_lower` under `below`. By default they are the rows that are not `stable`; or
    without `min_sdp`, those under 0.9. Rows too close to tell apart share a larger dot, so any number can be drawn,
    from any number of results. Rows that are not ok are left out. Under a score or a predictor, it counts the rows at
    each SDP.
    """
    check_axes(ax)
    cloud = Cloud(below)
    for each in results_in("fragile_rows", result):
        cloud.add(each)
    return cloud.draw(axes_or_new(ax))


class Cloud:
    """Results, tallied on a grid in constant memory. A square's dot is its row with the lowest SDP."""

    def __init__(self, below: float | None) -> None:
        if below is not None and not (is_number(below) and 0 <= below <= 1):
            raise QueryError(f"below is {quote(below)}, but must be an SDP: a number in [0, 1]")
        self._below = below
        self._exact = True
        self._rule: Rule | None = None
        self._cuts: tuple[float, ...] = ()
        # The stable rows have the first grid, and the fragile ones the second.
        self._counts = np.zeros(2 * _SIDE**2, np.int64)
        self._sdp = np.full(len(self._counts), np.inf)
        self._probability = np.zeros(len(self._counts))

    def add(self, result: Result) -> None:
        self._rule = rule = rule_of(result)
        levels = levels_of(result) if self._below is None else None
        self._cuts = levels or (USUAL_CUT if self._below is None else float(self._below),)
        fragile = ~(result.stable if levels else stable_at(result, self._cuts))
        values = getattr(result, rule.quantity)
        least, most = rule.scale
        for some in spans(len(result), _CHUNK_ROWS):
            ok = result.ok[some]
            probability = values[some][ok]
            sdp = result.sdp_lower[some][ok]
            self._exact &= np.array_equal(sdp, result.sdp[some][ok])
            across, up = (
                (each * _SIDE).astype(np.intp).clip(0, _SIDE - 1)
                for each in ((probability - least) / (most - least), sdp)
            )
            squares = (fragile[some][ok] * _SIDE + across) * _SIDE + up
            self._counts += np.bincount(squares, minlength=len(self._counts))
            np.minimum.at(self._sdp, squares, sdp)
            lowest = sdp == self._sdp[squares]
            self._probability[squares[lowest]] = probability[lowest]

    def draw(self, ax: Axes) -> Axes:
        if (rule := self._rule) is None:
            raise QueryError("fragile_rows was given no result")
        cut = f"{self._cuts[0]:g}" if len(set(self._cuts)) == 1 else "its level"
        dots = np.count_nonzero(self._counts)
        least = float(np.clip(180 / np.sqrt(dots + 1), 2, 24))  # Many dots are drawn small.
        kinds = ((STABLE, 0.45, f"SDP ≥ {cut}"), (FRAGILE, 0.85, f"fragile, SDP < {cut}"))
        if rule.inputs:
            return self._draw_counts(ax, [(colour, name) for colour, _, name in kinds])
        for grid, (colour, alpha, name) in enumerate(kinds):
            squares = grid * _SIDE**2 + np.flatnonzero(self._counts.reshape(2, -1)[grid])
            counts = self._counts[squares]
            if len(squares):
                ax.scatter(
                    self._probability[squares],
                    self._sdp[squares],
                    s=least * (1 + np.log10(counts)),
                    color=colour,
                    alpha=alpha,
                    linewidths=0,
                    rasterized=dots > _MOST_VECTOR_DOTS,
                    label=f"{name}: {counts.sum():,} of {self._counts.sum():,}",
                )
        for threshold in rule.thresholds:
            mark_threshold(ax, threshold)
        lowest = min(self._sdp.min(), *self._cuts, USUAL_CUT)
        if rule.scale == (0, 1):
            ax.set_xlim(-0.02, 1.02)
        ax.set(ylim=(lowest - 0.05 * (1 - lowest), 1 + 0.04 * (1 - lowest)))
        frame(
            ax,
            label(rule.label, 70),
            "SDP" if self._exact else "SDP (lower end of its interval)",
        )
        if legend := ax.get_legend():
            for handle in legend.legend_handles:
                if handle is not None and hasattr(handle, "set_sizes"):
                    handle.set_sizes([36])
        return ax

    def _draw_counts(self, ax: Axes, kinds: list[tuple[str, str]]) -> Axes:
        """Under a score or a predictor, the probability is the SDP itself. So this counts the rows at each SDP."""
        both = self._counts.reshape(2, _SIDE, _BARS, -1).sum(axis=(1, 3))
        for (colour, name), counts, shift in zip(kinds, both, (0.5, 0), strict=True):
            starts = (np.arange(_BARS) + shift) / _BARS
            name = f"{name}: {counts.sum():,} of {both.sum():,}"
            ax.bar(starts, counts, 0.5 / _BARS, align="edge", color=colour, label=name)
        ax.set(
            yscale="log",
            ylim=(0.5, 2 * both.max() + 2),
            xlim=(min(0.5, both.any(axis=0).argmax() / _BARS) - 0.01, 1.01),
        )
        ax.yaxis.set_major_formatter("{x:,.0f}")
        frame(ax, "SDP" if self._exact else "SDP (lower end of its interval)", "rows")
        return ax
