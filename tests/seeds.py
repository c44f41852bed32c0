"""The seeds of the property tests. `TENSORSDP_SEEDS` makes them all longer or shorter, as `scripts/sweep` does."""

import os
import zlib

_USUAL = 60
SEEDS = range(int(os.environ.get("TENSORSDP_SEEDS", _USUAL)))


def seeds(usually, own=""):
    """So many seeds, in a usual run. Each name in `own`, such as that of a route, gets seeds of its own."""
    first = zlib.crc32(own.encode()) % 1000 * 10_000
    return range(first, first + usually * len(SEEDS) // _USUAL)
