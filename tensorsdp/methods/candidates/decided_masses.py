"""Sums of cells onto a few variables of H. They tell how likely a decision made on those variables is to stand."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.pieces import fold_pieces
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.tensors import Scope
from tensorsdp.model.rules.base import Rule


def decided_masses(
    cells: Cells, program: Halves, scopes: Sequence[Scope], rule: Rule, backend: Backend, workers: Workers
) -> list[Floats]:
    """For each scope, a table `(classes + actions, *scope, rows)`.

    Its first part is Pr(class, scope | s). Its second is the mass of the scenarios h that choose each action.
    """
    g, i, j, _ = program.cut
    tables = {}
    needed = passes(program, scopes)
    for part, served in needed.items():
        left, right = _sweep(
            cells, program.positions(part, i), rule, backend, workers.scaled(1 / len(needed))
        )
        left = _rows_last(left, program, g + i)
        right = _rows_last(right, program, g + part + j)
        for scope in served:
            across = any(v in j for v in scope)
            tables[scope] = _onto(right, g + part + j, scope) if across else _onto(left, g + i, scope)
    return [tables[scope] for scope in scopes]


def expected_of(table: Floats, rule: Rule) -> Floats:
    """Each row's expected SDP once a scope is observed, from that scope's table of `decided_masses`."""
    table = table.reshape(len(table), -1, table.shape[-1])
    joint = table[: rule.class_count]
    decided = table[rule.class_count :]
    chosen = np.equal.outer(range(len(decided)), rule.choose(joint))
    same = (decided * chosen).sum(axis=(0, 1))
    other = (decided * ~chosen).sum(axis=(0, 1))
    return same / np.where(same + other == 0, 1, same + other)


def passes(program: Halves, scopes: Sequence[Scope]) -> dict[Scope, list[Scope]]:
    """The scopes that each sweep serves.

    One sweep serves all scopes that lie within a half. A scope that spans both halves needs a sweep that keeps
    its part of the left half apart, and that part is the key.
    """
    found = defaultdict(list)
    cut = program.cut
    for scope in dict.fromkeys(scopes):
        across = any(v in cut.j for v in scope)
        found[tuple(v for v in cut.i if across and v in scope)].append(scope)
    return found


def bytes_needed(program: Halves, scopes: Sequence[Scope], rule: Rule) -> int:
    """The most memory that `decided_masses` holds for one row."""
    g, i, j, _, classes = program.extent
    groups = max((program.size(part) for part in passes(program, scopes)), default=1)
    return 8 * (classes + len(rule.actions)) * (3 * g * (i + groups * j) + sum(map(program.size, scopes)))


def _sweep(
    cells: Cells, groups: Ints, rule: Rule, backend: Backend, workers: Workers
) -> tuple[Floats, Floats]:
    """The two tables of `Backend.marginals`, a piece of the cells at a time."""
    height = rule.class_count + len(rule.actions)
    count = int(groups.max()) + 1
    whole: list[Floats] = []

    def zeros(some: Cells) -> tuple[Floats, Floats]:
        rows, _, g, _, i = some.left.shape
        j = some.right.shape[3]
        return np.zeros((rows, height, g, i)), np.zeros((rows, height, g, count, j))

    def reduce(piece: Cells, down: slice) -> tuple[Floats, Floats]:
        tables = zeros(piece)
        backend.marginals(piece, groups[down], rule, *tables)
        return tables

    def absorb(part: tuple[Floats, Floats], g: slice, i: slice) -> None:
        if part[0].shape[2:] == (cells.left.shape[2], cells.left.shape[4]):
            whole.extend(part)
            return
        if not whole:
            whole.extend(zeros(cells))
        whole[0][:, :, g, i] = part[0]
        whole[1][:, :, g] += part[1]

    fold_pieces(cells, reduce, absorb, workers)
    return whole[0], whole[1]


def _rows_last(table: Floats, program: Halves, scope: Scope) -> Floats:
    """With an axis for each variable, then the rows, so that sums over short axes run over long vectors."""
    turned = np.ascontiguousarray(table.reshape(len(table), -1).T)
    return turned.reshape(table.shape[1], *(program.sizes[v] for v in scope), len(table))


def _onto(table: Floats, scope: Scope, keep: Scope) -> Floats:
    summed = table.sum(axis=tuple(1 + at for at, v in enumerate(scope) if v not in keep))
    left = [v for v in scope if v in keep]
    return summed.transpose(0, *(1 + left.index(v) for v in keep), -1)
