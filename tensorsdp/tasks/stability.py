"""What "stable" means, in a result, a replay, a plot and a report alike."""

from typing import Any

from tensorsdp.model.rules.base import SLACK

USUAL_CUT = 0.9
"""The level of a plot or a report, for a query that has no `min_sdp`."""


def are_stable(action: Any, sdp_lower: Any, level: Any, has_something: Any) -> Any:
    """Whether each row is ok, and its SDP reaches its level. The arrays may be on a GPU.

    A row that does not `has_something` to go by has an SDP of 1 only for want of anything to doubt.
    """
    return (action >= 0) & has_something & (sdp_lower >= level * SLACK)
