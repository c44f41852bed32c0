"""The lane kernel's instructions that multiply tables. `lowering.py` gives their layout.

They are written with LLVM's builder, since one loop here can then lay out every shape of block, and since Numba
would take seconds to compile the same from Python.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from tensorsdp.backends.numba.vectors import BLOCK, WIDTH, emit_fma, emit_splat, vector_at

_WHOLE = ir.IntType(64)


@intrinsic
def multiply(typing: Any, at: Any, work: Any) -> Any:
    """Run a PRODUCT, and give the next instruction."""
    return at(at, work), lambda _, builder, __, given: _Emitter(builder).product(*given)


@intrinsic
def scale(typing: Any, at: Any, work: Any, tables: Any) -> Any:
    """The same for a SCALING."""
    return at(at, work, tables), lambda _, builder, __, given: _Emitter(builder).product(*given)


@intrinsic
def add_products(typing: Any, at: Any, work: Any, others: Any) -> Any:
    """The same for SUMS, whose second operands are among `others`."""
    return at(at, work, others), lambda _, builder, __, given: _Emitter(builder).sums(*given)


class _Emitter:
    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def product(self, at: Any, work: Any, tables: Any | None = None) -> Any:
        """out[g, i, j] = Σ_k a[g, i, k] · b[g, j, k], a `BLOCK` of sums at a time."""
        n_g, n_i, n_j, n_k = (self._read(at, place) for place in range(1, 5))
        gs = self._moved(at, 5)
        rows = self._moved(gs, n_g, 3)
        columns = self._moved(rows, n_i, 2)
        ks = self._moved(columns, n_j, 2)
        with self._loop(gs, n_g, 3) as g:
            a, b, out = (
                self._moved(base, self._read(g, place))
                for place, base in enumerate((work, work if tables is None else tables, work))
            )
            for down in self._blocks(rows, n_i, BLOCK[0]):
                lefts = [self._moved(a, each) for each, _ in down]
                outs = [self._moved(out, each) for _, each in down]
                for across in self._blocks(columns, n_j, BLOCK[1]):
                    rights = [self._moved(b, each) for each, _ in across]
                    sums = self._sums(ks, n_k, lefts, rights, tables is not None)
                    places = (vector_at(self._builder, line, each) for line in outs for _, each in across)
                    for total, place in zip(sums, places, strict=True):
                        self._builder.store(total, place, align=8)
        return self._moved(ks, n_k, 2)

    def sums(self, at: Any, work: Any, others: Any) -> Any:
        builder, out, entries, terms = self._builder, *(self._read(at, place) for place in (1, 2, 3))
        pairs = self._moved(at, 5)
        out = self._moved(work, out)
        with cgutils.for_range(builder, entries) as entry:
            (total,) = self._sums(
                self._moved(pairs, builder.mul(entry.index, terms), 2), terms, [work], [others], False
            )
            builder.store(total, vector_at(builder, out, builder.mul(entry.index, _WHOLE(WIDTH))), align=8)
        return self._moved(pairs, builder.mul(entries, terms), 2)

    def _sums(self, pairs: Any, count: Any, lefts: list[Any], rights: list[Any], constant: bool) -> list[Any]:
        """For each left and each right, the sum of their products at so many pairs of offsets."""
        builder = self._builder

        def operands(pair: Any) -> list[tuple[Any, Any]]:
            one = self._read(pair, 0)
            other = self._read(pair, 1)
            xs = [builder.load(vector_at(builder, each, one), align=8) for each in lefts]
            if constant:
                ys = [emit_splat(builder, builder.load(self._moved(each, other))) for each in rights]
            else:
                ys = [builder.load(vector_at(builder, each, other), align=8) for each in rights]
            return [(x, y) for x in xs for y in ys]

        totals = [cgutils.alloca_once_value(builder, builder.fmul(x, y)) for x, y in operands(pairs)]
        with self._loop(self._moved(pairs, 2), builder.sub(count, _WHOLE(1)), 2) as pair:
            for total, (x, y) in zip(totals, operands(pair), strict=True):
                builder.store(emit_fma(builder, x, y, builder.load(total)), total)
        return [builder.load(total) for total in totals]

    def _blocks(self, pairs: Any, count: Any, most: int) -> Iterator[list[tuple[Any, Any]]]:
        """The caller's code runs for each so many of some pairs of offsets, and then for the rest, by halves."""
        builder = self._builder

        def block(start: Any, size: int) -> list[tuple[Any, Any]]:
            return [(self._read(start, 2 * at), self._read(start, 2 * at + 1)) for at in range(size)]

        with self._loop(pairs, builder.udiv(count, _WHOLE(most)), 2 * most) as start:
            yield block(start, most)
        size = most
        while size := size // 2:
            with builder.if_then(builder.icmp_unsigned("!=", builder.and_(count, _WHOLE(size)), _WHOLE(0))):
                yield block(self._moved(pairs, builder.and_(count, _WHOLE(-2 * size)), 2), size)

    @contextmanager
    def _loop(self, start: Any, count: Any, stride: int) -> Iterator[Any]:
        with cgutils.for_range(self._builder, count) as loop:
            yield self._moved(start, loop.index, stride)

    def _moved(self, base: Any, count: Any, stride: int = 1) -> Any:
        count = _WHOLE(count) if isinstance(count, int) else count
        return self._builder.gep(base, [self._builder.mul(count, _WHOLE(stride))])

    def _read(self, base: Any, place: int) -> Any:
        return self._builder.load(self._moved(base, place))
