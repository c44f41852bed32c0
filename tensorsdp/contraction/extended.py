"""Extended arithmetic: arrays with an exponent for each entry, for rows whose probabilities underflow float64.

Rescaling a whole table is not enough, since 400 readings one way overflow the ratio between two entries
before 400 the other way restore it. Logarithms lose the digits that the tie rule needs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats

SAFE = 1e-250
"""While every factor is at most 1, whatever underflows is below 1e-308, and cannot matter to a sum above this."""

EXTENDED_BYTES = 56
"""What an entry takes in extended arithmetic, with the temporaries of its operations."""

_LN2 = math.log(2)
_LOWEST = -np.finfo(np.float64).max
_FLUSHED = -1100  # A mantissa shifted this far is 0.


@dataclass(frozen=True, slots=True)
class ExtendedFloat:
    """The non-negative numbers `mantissa * 2**exponent`. Exponents are whole floats, and -inf for 0."""

    mantissa: Floats
    exponent: Floats

    @staticmethod
    def of(values: Floats, exponent: Floats | float = 0.0) -> ExtendedFloat:
        """`values * 2**exponent`."""
        mantissa, shift = np.frexp(values)
        with np.errstate(over="ignore"):
            return ExtendedFloat(mantissa, np.where(mantissa == 0, -np.inf, shift + np.asarray(exponent)))

    @staticmethod
    def exp(logs: Floats) -> ExtendedFloat:
        """`e**logs`, for logs of at most 0."""
        exponent = np.floor(np.maximum(logs, _LOWEST / 2) / _LN2)
        rest = np.clip(logs - exponent * _LN2, 0, _LN2)
        return ExtendedFloat.of(np.where(logs == -np.inf, 0.0, np.exp(rest)), exponent)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissa.shape

    def reshape(self, shape: Any) -> ExtendedFloat:
        return ExtendedFloat(self.mantissa.reshape(shape), self.exponent.reshape(shape))

    def transpose(self, axes: Any) -> ExtendedFloat:
        return ExtendedFloat(self.mantissa.transpose(axes), self.exponent.transpose(axes))

    def __getitem__(self, index: Any) -> ExtendedFloat:
        return ExtendedFloat(self.mantissa[index], self.exponent[index])

    def __mul__(self, other: ExtendedFloat) -> ExtendedFloat:
        with np.errstate(over="ignore"):
            return ExtendedFloat.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __add__(self, other: ExtendedFloat) -> ExtendedFloat:
        top = np.maximum(np.maximum(self.exponent, other.exponent), _LOWEST)
        return ExtendedFloat.of(self.scaled(top) + other.scaled(top), top)

    def __truediv__(self, other: ExtendedFloat) -> ExtendedFloat:
        """The quotient, with x/0 = 0."""
        zero = other.mantissa == 0
        exponent = self.exponent - np.where(zero, 0, other.exponent)
        return ExtendedFloat.of(self.mantissa / np.where(zero, np.inf, other.mantissa), exponent)

    def __matmul__(self, other: ExtendedFloat) -> ExtendedFloat:
        """The product of stacks of matrices, a slab of terms at a time so that memory stays near its size."""
        terms = self.shape[-1]
        size = math.prod(np.broadcast_shapes(self.shape[:-2], other.shape[:-2]))
        slab = max(1, 2**14 // max(1, size * self.shape[-2] * other.shape[-1]))
        total = None
        for start in range(0, terms, slab):
            some = slice(start, start + slab)
            part = (self[..., :, some, None] * other[..., None, some, :]).sum(axis=-2)
            total = part if total is None else total + part
        assert total is not None
        return total

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> ExtendedFloat:
        top = self.top(axis)
        total = self.scaled(top).sum(axis=axis, keepdims=keepdims)
        return ExtendedFloat.of(total, top.reshape(total.shape))

    def top(self, axis: int | tuple[int, ...] | None = None) -> Floats:
        """The largest exponent along `axis`, which is kept. It is finite even among zeros."""
        return np.max(self.exponent, axis=axis, keepdims=True, initial=_LOWEST)

    def scaled(self, exponent: Floats | float = 0.0) -> Floats:
        """The values over `2**exponent`, as plain floats."""
        shift = np.clip(self.exponent - exponent, _FLUSHED, -_FLUSHED)
        return np.ldexp(self.mantissa, shift.astype(np.int32))

    def log(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(2 * self.mantissa) + (self.exponent - 1) * _LN2


def einsum(equation: str, *operands: ExtendedFloat) -> ExtendedFloat:
    """One or two operands' einsum, which makes this module a back end for opt_einsum."""
    inputs, output = equation.split("->")
    labels = "".join(dict.fromkeys(output + inputs.replace(",", "")))
    product = None
    for term, operand in zip(inputs.split(","), operands, strict=True):
        aligned = operand.transpose([term.index(label) for label in labels if label in term])
        aligned = aligned[tuple(slice(None) if label in term else None for label in labels)]
        product = aligned if product is None else product * aligned
    assert product is not None
    return product.sum(axis=tuple(range(len(output), len(labels))))


def normalised(tables: list[Any], total: Any) -> tuple[list[Floats], Floats]:
    """Tables `(rows, ...)` over each row's total, as plain floats; and the logarithm of that total."""
    if isinstance(total, ExtendedFloat):
        return [
            (each / total.reshape((-1, *[1] * (len(each.shape) - 1)))).scaled() for each in tables
        ], total.log()
    divisor = np.where(total == 0, 1, total)
    with np.errstate(divide="ignore"):
        return [each / divisor.reshape(-1, *[1] * (each.ndim - 1)) for each in tables], np.log(total)
