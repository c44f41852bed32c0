"""`tensorsdp explain`."""

from tensorsdp.cli.batches import map_batches
from tensorsdp.cli.flags import QueryFlags, ReadingPairs, without_flags
from tensorsdp.cli.inputs import Input, ReadingsPath
from tensorsdp.cli.terminal import show


@without_flags("threads")
def explain(
    flags: QueryFlags,
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
) -> None:
    """Print the plan for a query and its cost, without running it.

    The plan is for the columns of READINGS or --reading; with neither, for --observed or else the sensors.
    """
    source = None if readings is None and reading is None else Input(flags, readings, reading)
    query = flags.compile()
    observed = None
    if source is not None:
        with map_batches(query, source, lambda batch, _: batch.observed, bar=False) as columns:
            observed = next(columns)
    show(str(query.explain(observed=observed)))
