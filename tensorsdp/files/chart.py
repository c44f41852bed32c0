"""`read_chart`."""

import os

from tensorsdp.charts import json_file
from tensorsdp.charts.chart import Chart, with_rule
from tensorsdp.errors import QueryError
from tensorsdp.query import Query, spec_of
from tensorsdp.text import quote


def read_chart(path: str | os.PathLike[str], query: Query | None = None) -> Chart:
    """The chart in a JSON file. Its `replay` and `check` need the `query` of the full rule, and `next` does not."""
    if query is None:
        return Chart(json_file.read(path, None), None)
    if not isinstance(query, Query):
        raise QueryError(f"read_chart takes a path and then a Query, not {quote(query)}")
    spec = spec_of(query)
    contents = json_file.read(path, spec)
    try:
        return with_rule(contents, spec)
    except QueryError as error:
        raise QueryError(f"{os.fsdecode(path)}: {error}") from None
