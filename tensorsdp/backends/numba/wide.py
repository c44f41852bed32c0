# mypy: disable-error-code="no-untyped-def"
"""Arithmetic for kernels that run both on floats and on *wide* numbers, which cannot underflow.

A wide number is stored as a complex one, and stands for real · 2^imag. Exponents are multiples of 512, so that
most sums need no shift.
"""

import math
from typing import Any

import numpy as np
from numba import config, types
from numba.extending import overload
from numpy.typing import NDArray

from tensorsdp.backends.numba.jit import part
from tensorsdp.contraction.extended import ExtendedFloat

_STEP = 512.0
_UP = 2.0**512
_DOWN = 2.0**-512
_LARGEST = 2.0**256
_LEAST = 2.0**-256


def widened(numbers: ExtendedFloat) -> NDArray[np.complex128]:
    exponents = np.where(numbers.mantissa == 0, 0, np.round(numbers.exponent / _STEP) * _STEP)
    return numbers.scaled(exponents) + 1j * exponents


def extended(numbers: NDArray[Any]) -> ExtendedFloat:
    """From plain or wide numbers."""
    return ExtendedFloat.of(numbers.real, numbers.imag)


def plus(a: Any, b: Any) -> Any: ...


def times(a: Any, b: Any) -> Any: ...


def inverse(a: Any) -> Any: ...


def like(number: float, other: Any) -> Any:
    """A float, in the arithmetic of another number."""


def as_float(a: Any) -> Any: ...


@part
def logarithm(a: Any) -> Any:
    return np.log(a.real) + a.imag * math.log(2)


@part
def _tidied(mantissa: float, exponent: float) -> complex:
    while 0 < mantissa < _LEAST:
        mantissa = mantissa * _UP
        exponent = exponent - _STEP
    if mantissa > _LARGEST:
        mantissa = mantissa * _DOWN
        exponent = exponent + _STEP
    return complex(mantissa, exponent)


def _wide_plus(a, b):
    if a.imag == b.imag:
        return complex(a.real + b.real, a.imag)
    if a.real == 0 or (b.real != 0 and a.imag < b.imag):
        a, b = b, a
    return complex(a.real + (b.real * _DOWN if a.imag - b.imag == _STEP else 0.0), a.imag)


def _define(function: Any, plain: Any, wide: Any) -> None:
    if config.DISABLE_JIT:
        globals()[function.__name__] = lambda *values: (wide if np.iscomplexobj(values[-1]) else plain)(
            *values
        )
    overload(function, strict=False, jit_options={"forceinline": True})(
        lambda *kinds: wide if isinstance(kinds[-1], types.Complex) else plain
    )


_define(plus, lambda a, b: a + b, _wide_plus)
_define(times, lambda a, b: a * b, lambda a, b: _tidied(a.real * b.real, a.imag + b.imag))
_define(inverse, lambda a: 1 / a, lambda a: complex(1 / a.real, -a.imag))
_define(like, lambda number, other: number, lambda number, other: _tidied(number, 0.0))
_define(
    as_float, lambda a: a, lambda a: a.real if a.imag == 0 else math.ldexp(a.real, int(max(a.imag, -2048.0)))
)
