"""A query on its way to Dask's workers, each of which unpickles it once and so keeps its plans."""

import hashlib
import pickle
import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from tensorsdp.errors import QueryError
from tensorsdp.query import Query, spec_of

_KEPT_QUERIES = 8

_opened: OrderedDict[str, Query] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True)
class PickledQuery:
    token: str
    """A digest of `data`, by which a worker recognises a query that it has already unpickled."""
    data: bytes = field(repr=False)

    @staticmethod
    def of(query: Query, threads: int = 1) -> "PickledQuery":
        """Pickle a query. If it sets no `threads` it gets these, since tasks share the cores of a machine."""
        if not isinstance(query, Query):
            raise QueryError(f"expected a Query, such as compile returns, not a {type(query).__name__}")
        import cloudpickle  # It comes with Dask, and also takes a predictor that is a lambda or a local function.

        spec = spec_of(query)
        data = cloudpickle.dumps(Query(spec.with_options(threads=spec.options.threads or threads)))
        return PickledQuery(hashlib.sha256(data).hexdigest(), data)

    def open(self) -> Query:
        """This process's copy of the query."""
        with _lock:
            if self.token not in _opened:
                _opened[self.token] = pickle.loads(self.data)
                if len(_opened) > _KEPT_QUERIES:
                    _opened.popitem(last=False)
            _opened.move_to_end(self.token)
            return _opened[self.token]
