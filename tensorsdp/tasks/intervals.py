"""When a call may estimate, and what it then tells the user."""

import numpy as np

from tensorsdp.errors import IntervalWarning, Remedy, warn
from tensorsdp.methods.columns import GUARANTEES, Columns, ends_of
from tensorsdp.methods.protocols import Method
from tensorsdp.methods.sampling.stopping import settled
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.spec import QuerySpec


def exact_if_it_fits(spec: QuerySpec) -> Method:
    """The method of a call whose result has no place for an interval. It estimates only what is past the limits."""
    return "auto" if spec.options.allows_intervals else "exact"


def cheapest_if_asked(spec: QuerySpec) -> Method:
    """The method of a call that says which rows are estimates. It draws wherever `evaluate` would."""
    asked = spec.options.method == "sampled" or (spec.options.method == "auto" and spec.levels is not None)
    return "cheapest" if asked else exact_if_it_fits(spec)


def warn_of_intervals(spec: QuerySpec, what: str, method: Method, columns: Columns) -> Columns:
    """Warn of an interval that stands in for an exact value, or that misses the tolerance; and pass the columns on."""
    if "guarantee" not in columns or not columns["guarantee"].any():
        return columns
    lower, upper = ends_of(columns)
    notes = []
    # The tolerance follows the estimate. Under the method "certified", it is that of an SDP of 1.
    levels = np.nan
    tolerances = spec.tolerance(1 if method == "certified" else columns["sdp"])
    if spec.levels is not None:  # A verdict needs no narrow interval.
        own = np.array(spec.levels)[columns["action"]] if lower.ndim == 1 else max(spec.levels)
        levels = own * SLACK if lower.ndim == 1 else np.nan
        tolerances = spec.tolerance(level=own)
    tolerances = np.broadcast_to(tolerances, lower.shape)
    widths = np.nan_to_num(upper - lower) / 2
    kinds = [GUARANTEES[at] for at in np.unique(columns["guarantee"]) if at]
    if spec.rule.inputs and lower.ndim > 1:  # The candidates of such a rule get a fixed number of draws.
        return columns
    if method == "auto" and not spec.rule.drawn:  # No method is exact for a number that was not read.
        notes.append(
            f"the exact {what} is past the limit on work or memory, so it is estimated by a {' and '.join(kinds)} "
            f"interval, to within ±{widths.max(initial=0):.2g}"
        )
        if spec.options.device == "cuda" and "certified" in kinds:
            notes.append("certified intervals were computed on the CPU")
    missed = np.where(settled(lower, upper, levels, tolerances), 0, widths)
    if missed.any():
        notes.append(
            f"the tolerance of {tolerances.flat[missed.argmax()]:g} was not met: the widest interval is "
            f"±{missed.max():.2g}, which more work may narrow unless its mass lies on a tie"
        )
    if notes:
        warn(
            IntervalWarning,
            "; ".join(notes),
            *[Remedy("use {} to wait for exact values", "method", "exact")] * (method == "auto"),
            Remedy("raise {}", "max_work"),
            Remedy("raise {}", "memory_limit"),
        )
    return columns
