"""What the pictures share: matplotlib itself, the colours, and the frame."""

from __future__ import annotations

import importlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from tensorsdp.errors import QueryError, TensorSDPError
from tensorsdp.io.files import naming, replacing
from tensorsdp.tasks.result import Result
from tensorsdp.text import quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Blue and vermilion differ under every common colour blindness.
STABLE, FRAGILE, INK = "#3f7fb5", "#d5500a", "#222222"

SIZE = (6.4, 4.0)

_LONGEST, _LONGEST_TITLE = 60, 100
_DPI, _CHARACTERS_AN_INCH = 150, 11


def matplotlib(module: str) -> Any:
    """A module of matplotlib, or an error that says how to get it."""
    try:
        return importlib.import_module(f"matplotlib.{module}")
    except ImportError:
        raise TensorSDPError(
            'plots need matplotlib: pip install matplotlib, or pip install ".[plot]" in a clone of tensorsdp'
        ) from None


@contextmanager
def picture(path: str | os.PathLike[str]) -> Iterator[Figure]:
    """A figure to draw on, which is then saved as PNG, SVG or PDF. The file appears whole or not at all.

    It is made without pyplot, so it needs no display and leaves no global state.
    """
    format = PurePath(path).suffix.lower().removeprefix(".")
    if format not in ("png", "svg", "pdf"):
        raise QueryError(f"{path}: its ending names no picture format; use .png, .svg or .pdf")
    figure = matplotlib("figure").Figure(figsize=SIZE, layout="constrained")
    with naming(path), replacing(path) as temporary:
        yield figure
        # matplotlib's PDF writer fails with errors of its own after a failed write, so it gets no real file.
        drawn = io.BytesIO()
        figure.savefig(drawn, format=format, dpi=_DPI)
        temporary.write_bytes(drawn.getvalue())


def as_png(draw: Callable[[Axes], object], size: tuple[float, float]) -> bytes:
    """A picture for a page, sharp enough to print. Its size in bytes does not grow with what it shows."""
    figure = matplotlib("figure").Figure(figsize=size, layout="constrained")
    drawn = io.BytesIO()
    draw(figure.subplots())
    figure.savefig(drawn, format="png", dpi=_DPI * 1.2, metadata={"Software": None})
    return drawn.getvalue()


def set_title(figure: Figure, text: str) -> None:
    """Give a figure a title that may hold any names: it is cut to one line, and never read as mathematics."""
    figure.suptitle(label(text, _LONGEST_TITLE), parse_math=False, usetex=False)


def results_in(call: str, given: Any, kind: str = "Result") -> Iterator[Any]:
    """One result, or the results of several batches."""
    for each in given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]:
        if not isinstance(each, Result) or (kind == "TrackedResult" and not hasattr(each, "health")):
            source = "Tracker.update" if kind == "TrackedResult" else "evaluate"
            raise QueryError(
                f"{call} takes a {kind}, such as {source} returns, or several; not {quote(each)}"
            )
        yield each


def check_axes(ax: object) -> None:
    """Refuse a wrong `ax` before the numbers are computed, since that may be expensive."""
    if not isinstance(ax, matplotlib("axes").Axes | None):
        raise QueryError(f"ax is {quote(ax)}, but must be one matplotlib Axes, or None")


def axes_or_new(ax: Axes | None) -> Axes:
    return matplotlib("pyplot").subplots(figsize=SIZE, layout="constrained")[1] if ax is None else ax


def mark_threshold(ax: Axes, threshold: float) -> None:
    ax.axvline(threshold, color=INK, linestyle="--", linewidth=1, label=f"T = {threshold:.6g}")


def frame(ax: Axes, across: str, up: str) -> None:
    """Label the axes, and put the legend below them, where it hides no data and no title."""
    # A user's names are not mathtext or TeX.
    ax.set_xlabel(across, parse_math=False, usetex=False)
    ax.set_ylabel(up, parse_math=False, usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    if names := ax.get_legend_handles_labels()[1]:
        fit_side_by_side = (
            2 * max(map(len, names)) < _CHARACTERS_AN_INCH * ax.figure.bbox.width / ax.figure.dpi
        )
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=1 + fit_side_by_side,
            frameon=False,
            borderaxespad=3.6,
        )
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)


def label(text: str, longest: int = _LONGEST) -> str:
    r"""Users' text on one short line. Control characters are spelt out, since SVG cannot hold them.

    >>> print(label("a\x1b$b$"), label("abcdefgh", 5))
    a\x1b$b$ abcd…
    """
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"
