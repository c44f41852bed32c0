"""What only the command may do, since its process is its own. The library changes nothing that a program shares."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_is_ours = False


def take_over() -> None:
    """Collecting garbage among the objects of large libraries would take a fifth of a short run, and find none."""
    global _is_ours
    _is_ours = True
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


@contextmanager
def as_if_absent(module: str) -> Iterator[None]:
    """For a library that looks once for a module, which is slow to import and of no use to the command."""
    if not _is_ours:
        yield
        return
    refuser = _Refuser(module)
    sys.meta_path.insert(0, refuser)
    try:
        yield
    finally:
        sys.meta_path.remove(refuser)


class _Refuser:
    def __init__(self, module: str) -> None:
        self._module = module

    def find_spec(self, name: str, *_: object) -> None:
        if name == self._module:
            raise ModuleNotFoundError(name, name=name)
