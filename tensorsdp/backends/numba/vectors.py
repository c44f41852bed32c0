"""A vector of `WIDTH` floats as a Numba type, so that kernels state their vector arithmetic outright.

Left to itself, the compiler keeps no block of sums in registers across a loop with table-driven addresses.
These are LLVM's generic vectors, which it lowers to whatever the processor has. Memory is reached through
bare pointers, which cost no reference counts and no checks for negative indices.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tensorsdp.backends.numba import uncompiled

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

WIDTH = 16 if "+avx512f" in _FEATURES else 8
"""Two registers' worth. Numba keeps compiled code for each set of processor features apart."""
BLOCK = (2, 4) if "+avx512f" in _FEATURES else (2, 2)
"""The sums of a product that stay in registers together. AVX-512 has twice as many registers."""

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"vector{WIDTH}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = _VectorType()


def _instruction(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Any]:
    """What an intrinsic returns: its signature, and code that calls `emit(builder, *arguments)`."""
    return signature, lambda context, builder, signature, arguments: emit(builder, *arguments)


def vector_at(builder: Any, base: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(base, [offset]), _VECTOR.as_pointer())


def emit_splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def emit_fma(builder: Any, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64"), vectors
    )


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The start of a contiguous array. The kernel's caller keeps the array alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic
def keep_alive(typing: Any, array: Any) -> Any:
    """A last use of a kernel's own array, which would otherwise be freed while pointers still lead into it."""
    return _instruction(types.void(array), lambda builder, array: None)


@intrinsic
def advance(typing: Any, base: Any, offset: Any) -> Any:
    """A pointer, moved by a count of elements."""
    return _instruction(base(base, types.intp), lambda builder, base, offset: builder.gep(base, [offset]))


@intrinsic
def load(typing: Any, base: Any, offset: Any) -> Any:
    return _instruction(
        _vector(base, types.intp), lambda builder, *at: builder.load(vector_at(builder, *at), align=8)
    )


@intrinsic
def store(typing: Any, base: Any, offset: Any, value: Any) -> Any:
    def emit(builder: Any, base: Any, offset: Any, value: Any) -> None:
        builder.store(value, vector_at(builder, base, offset), align=8)

    return _instruction(types.void(base, types.intp, _vector), emit)


@intrinsic
def gather(typing: Any, base: Any, offsets: Any) -> Any:
    """Each lane's own element: `base[offsets[lane]]`."""

    def emit(builder: Any, base: Any, offsets: Any) -> Any:
        value = _VECTOR(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            element = builder.load(builder.gep(base, [builder.load(builder.gep(offsets, [lane]))]))
            value = builder.insert_element(value, element, lane)
        return value

    return _instruction(_vector(base, offsets), emit)


@intrinsic
def gather_four(typing: Any, base: Any, offsets: Any, into: Any) -> Any:
    """Store four consecutive `gather`s. Each lane's elements come in one load, and are then dealt out."""

    def emit(builder: Any, base: Any, offsets: Any, into: Any) -> None:
        def picked(a: Any, b: Any, places: range) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(places))(list(places)))

        four = ir.VectorType(ir.DoubleType(), 4).as_pointer()
        starts = (
            builder.gep(base, [builder.load(builder.gep(offsets, [_INDEX(lane)]))]) for lane in range(WIDTH)
        )
        parts = [builder.load(builder.bitcast(start, four), align=8) for start in starts]
        while len(parts) > 4:
            parts = [
                picked(a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        for _ in range(2):  # Each round puts the even places before the odd ones.
            pairs = parts[:2], parts[2:]
            parts = [picked(a, b, range(first, 2 * WIDTH, 2)) for first in (0, 1) for a, b in pairs]
        for at, vector in enumerate(parts):
            builder.store(vector, vector_at(builder, into, _INDEX(at * WIDTH)), align=8)

    return _instruction(types.void(base, offsets, into), emit)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return _instruction(_vector(types.float64), emit_splat)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _instruction(_vector(a, b, c), emit_fma)


@intrinsic
def if_at_least(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a ≥ b, and `no` in the others."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">=", a, b), yes, no)

    return _instruction(_vector(a, b, yes, no), emit)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    return _instruction(
        _vector(a, b), lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def two_to_the(typing: Any, exponents: Any) -> Any:
    """For whole exponents from −1023 to 1023. The lowest gives 0."""

    def emit(builder: Any, exponents: Any) -> Any:
        biased = builder.bitcast(builder.fadd(exponents, _VECTOR([2.0**52 + 1023] * WIDTH)), _BITS)
        return builder.bitcast(builder.shl(biased, _BITS([52] * WIDTH)), _VECTOR)

    return _instruction(_vector(exponents), emit)


@intrinsic
def exponent_of(typing: Any, a: Any) -> Any:
    """The exponent that `frexp` gives, for positive numbers that are not denormal."""

    def emit(builder: Any, a: Any) -> Any:
        biased = builder.lshr(builder.bitcast(a, _BITS), _BITS([52] * WIDTH))
        shifted = builder.or_(biased, builder.bitcast(_VECTOR([2.0**52] * WIDTH), _BITS))
        return builder.fsub(builder.bitcast(shifted, _VECTOR), _VECTOR([2.0**52 + 1022] * WIDTH))

    return _instruction(_vector(a), emit)


@intrinsic
def lanes_above(typing: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane where a > b."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH)), ir.IntType(64)
        )

    return _instruction(types.int64(a, b), emit)


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, a: Any) -> Any:
        half = WIDTH // 2
        while half:
            turned = ir.VectorType(_INDEX, WIDTH)([lane ^ half for lane in range(WIDTH)])
            a = builder.fadd(a, builder.shuffle_vector(a, a, turned))
            half = half // 2
        return builder.extract_element(a, _INDEX(0))

    return _instruction(types.float64(a), emit)


def _define(symbol: Any, name: str) -> None:
    """An operator on vectors. As an `overload` it would be one more function to compile."""
    type_callable(symbol)(lambda context: lambda a, b: _vector if a == b == _vector else None)
    lower_builtin(symbol, _VectorType, _VectorType)(
        lambda context, builder, signature, arguments: getattr(builder, name)(*arguments)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

if config.DISABLE_JIT:
    globals().update(uncompiled.intrinsics(WIDTH))
