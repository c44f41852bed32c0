"""A network with awkward state names, and an encoder too plain to share a fault with the fast ones."""

from unittest import mock

import numpy as np

import tensorsdp as ts
from tensorsdp.files import batches
from tensorsdp.io.readings.in_memory import open_readings
from tensorsdp.io.readings.schema import Schema
from tensorsdp.model.network import Network

STATES = {
    "D": ["yes", "no"],
    "CVP": ["LOW", "NORMAL", "HIGH"],
    "Pain": ["None", "NA", "<5", "12+", "01"],
    "Flag": ["TRUE", "FALSE"],
    "Count": ["3", "1", "0", "0.1"],
}


def network_of(states):
    return Network.from_tables({v: (s, [], np.full(len(s), 1 / len(s))) for v, s in states.items()})


def schema_of(observed=None, ignore=(), states=STATES):
    return Schema(network_of(states), ("D",), None if observed is None else tuple(observed), tuple(ignore))


def coded(readings, schema=None, errors="raise"):
    """`{variable: codes}` for some readings."""
    opened = open_readings(readings, schema or schema_of(), errors)
    codes = opened.codes(0, opened.rows)
    assert codes.dtype == np.int32 and codes.flags.c_contiguous
    return dict(zip(opened.observed, codes.tolist(), strict=True))


def slow_codes(cells, states):
    """The codes of ASCII cells, for states that differ in more than case."""
    lowered = [state.lower() for state in states]
    texts = ["" if cell is None else cell.strip().lower() for cell in cells]
    return [
        lowered.index(t) if t in lowered else -1 if t in ("", "na", "n/a", "?", "*") else -2 for t in texts
    ]


def batches_of(path, schema=None, batch_bytes=2**26, **options):
    """The batches that a query with this schema would get."""
    schema = schema or schema_of()
    name = schema.network.variables[0]
    query = ts.compile(schema.network, decision=ts.most_probable(name), hidden=[])
    query._schema = schema
    with mock.patch.object(batches, "batch_bytes_for", lambda _: batch_bytes):
        yield from batches.read_batches(path, query, notation=schema.notation, **options)
