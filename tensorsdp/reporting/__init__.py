"""One page of HTML, for someone who will not run anything. It needs matplotlib."""

from tensorsdp.reporting.page import Report, report

__all__ = ["Report", "report"]
