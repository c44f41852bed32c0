"""Pictures of the SDP. They need matplotlib, which is imported on first use.

Each function draws on `ax`, or else on a new pyplot figure, and returns the axes.
"""

from tensorsdp.plot.batch import fragile_rows
from tensorsdp.plot.canvas import picture, set_title
from tensorsdp.plot.costs import cost_curve
from tensorsdp.plot.reading import actions, distribution, sdp_curve, sensitivity
from tensorsdp.plot.series import timeline

__all__ = [
    "actions",
    "cost_curve",
    "distribution",
    "fragile_rows",
    "picture",
    "sdp_curve",
    "sensitivity",
    "set_title",
    "timeline",
]
