"""How much work may go into making a plan."""

import functools
import math
from typing import NamedTuple

from tensorsdp.contraction.steps import Arithmetic

_MOST_ROWS = 2**30


class Effort(NamedTuple):
    """A plan that will serve many rows is worth a longer search, and compiled kernels. No exact result depends on it.

    Numbers of rows are rounded, so that similar calls share their plans.
    """

    rows: int = 1
    """The rows that the plan is expected to serve, in this call and in others."""
    call_rows: int = 1
    """Those of this call. Only a long call earns the longest search, which would stall a stream of short ones."""
    calls: int = 1
    """How many calls those rows come in."""
    ceiling: float = math.inf
    """A plan that takes more operations than this for a row would not be used, so no long search is spent on it."""
    reach: float = 0
    """A program that is at most this many times `max_work` gets a longer search before it is refused."""
    arithmetic: Arithmetic = Arithmetic.PLAIN

    # These overrule what the rows would justify. Tests send small networks down every path with them.

    search: int | None = None
    """The level of search: `QUICK`, `TUNED` or `THOROUGH`."""
    compiled: bool | None = None
    """Whether kernels run the plan, and not NumPy."""
    route: str | None = None
    """The name of a route, which then serves every row that it can."""

    def for_rows(self, rows: float) -> "Effort":
        """The effort for a plan that suits only these rows of this call."""
        return self._replace(rows=rounded(rows), call_rows=rounded(rows), ceiling=math.inf, reach=0)

    def for_share(self, rows: float) -> "Effort":
        """The effort for a plan that serves so many rows in this call, and in proportion in other calls."""
        return self.for_rows(rows)._replace(rows=rounded(rows * max(1, self.rows / self.call_rows)))


USUAL = Effort()
"""What every call starts from."""


@functools.lru_cache(256)
def rounded(rows: float) -> int:
    """Rounded up to four binary digits."""
    whole = math.ceil(min(max(rows, 1), _MOST_ROWS))
    dropped = max(0, whole.bit_length() - 4)
    return -(-whole >> dropped) << dropped
