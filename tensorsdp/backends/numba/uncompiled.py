"""The intrinsics of `vectors` in plain Python, for the kernels that NumPy has no twin of, under `NUMBA_DISABLE_JIT`."""

from typing import Any

import numpy as np


class _Pointer:
    def __init__(self, flat: Any, start: int) -> None:
        self.flat = flat
        self.start = start

    def __getitem__(self, at: int) -> Any:
        return self.flat[self.start + at]

    def __setitem__(self, at: int, value: Any) -> None:
        self.flat[self.start + at] = value


def intrinsics(width: int) -> dict[str, Any]:
    def lanes(base: _Pointer, offset: int) -> Any:
        return base.flat[base.start + offset :][:width]

    return {
        "pointer": lambda array: _Pointer(array.reshape(-1), 0),
        "advance": lambda base, offset: _Pointer(base.flat, base.start + int(offset)),
        "keep_alive": lambda array: None,
        "load": lambda base, offset: lanes(base, offset).copy(),
        "store": lambda base, offset, value: np.copyto(lanes(base, offset), value),
        "splat": lambda value: np.full(width, value, float),
        "fma": lambda a, b, c: a * b + c,
        "if_at_least": lambda a, b, yes, no: np.where(a >= b, yes, no),
        "larger": lambda a, b: np.where(a > b, a, b),
        "lanes_above": lambda a, b: int((a > b) @ (1 << np.arange(width))),
        "total": np.sum,
    }
