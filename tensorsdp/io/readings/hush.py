"""Keeping back openpyxl's warnings, which are of styles and extensions, and have no bearing on the cells.

Warning filters belong to the whole process, and to change them is not safe among threads. So the `warn` that
openpyxl's modules have imported is wrapped instead. For every other caller of openpyxl, it does what it did.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tensorsdp.io.extras import require

_is_hushed = ContextVar("is_hushed", default=False)


@contextmanager
def hushed() -> Iterator[None]:
    require("openpyxl", "excel")
    for name, module in sys.modules.copy().items():
        if name.startswith("openpyxl.") and getattr(module, "warn", None) is warnings.warn:
            vars(module)["warn"] = _warn
    token = _is_hushed.set(True)
    try:
        yield
    finally:
        _is_hushed.reset(token)


def _warn(message: Any, category: Any = None, stacklevel: int = 1) -> None:
    if not _is_hushed.get():
        warnings.warn(message, category, stacklevel + 1)
