"""Compiled kernels on disk, so that only a first run waits for the compiler.

Numba's own cache notices a change only in a kernel's own file. But a kernel also holds the constants and the
parts that it takes from other files, and pip leaves the cache behind when it upgrades a package. So each file
here starts with a checksum of its contents and of all the source that a kernel can take in. A file that is
stale, damaged or half written fails that one check, and the kernel is compiled again.
"""

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

# Kernels live in `backends`, which may import only from these layers.
_SOURCES = ("backends/**/*.py", "model/**/*.py", "contraction/**/*.py", "*.py")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """Numba still chooses the folder and packs the machine code. It raises RuntimeError if no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path), f"{function.__module__}.{function.__name__}")

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(
            OSError
        ):  # On a full disk, the kernel still runs, and the next process compiles it again.
            super().save_overload(signature, compiled)


class _CheckedFiles:
    """A file for each key, which Numba makes of the kernel's argument types and of the processor."""

    def __init__(self, folder: Path, kernel: str) -> None:
        self._folder = folder
        self._kernel = kernel

    def load(self, key: Any) -> Any:
        try:
            contents = self._path(key).read_bytes()
        except OSError:
            return None
        checksum = contents[:_CHECKSUM_BYTES]
        payload = contents[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == _checksum(key, payload) else None

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps(compiled)
        self._path(key).write_bytes(_checksum(key, payload) + payload)

    def _path(self, key: Any) -> Path:
        # The name leaves out the source, so that a new release writes over the files of an old one.
        types, processor, _ = key
        variant = hashlib.sha256(repr((types, processor, sys.version_info[:2])).encode()).hexdigest()[:16]
        return self._folder / f"{self._kernel}.{variant}.kernel"


def _checksum(key: Any, payload: bytes) -> bytes:
    return hashlib.sha256(_source_digest() + repr(key).encode() + payload).digest()


@functools.cache
def _source_digest() -> bytes:
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(
        repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__)).encode()
    )
    for pattern in _SOURCES:
        for path in sorted(package.glob(pattern)):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()
