"""Following a `Recipe` in NumPy, a variable at a time."""

import numpy as np

from tensorsdp.contraction.arrays import Codes, Ints
from tensorsdp.contraction.drawing import GAMMA, Posteriors, Recipe, mixed


def draw(recipe: Recipe, posteriors: Posteriors, rows: Ints, numbers: Ints) -> Codes:
    out = np.empty((len(recipe.lines), len(rows)), np.int32)
    codes = posteriors.codes
    keys = posteriors.keys
    counters = numbers.astype(np.uint64) * GAMMA
    for each in recipe.lines:
        read = codes[each.column, rows] if each.column >= 0 else np.full(len(rows), -1)
        out[each.line] = np.where(read >= 0, read, each.otherwise)
        if each.states:
            open_ = np.flatnonzero((read < 0) & (each.only_with < 0 or codes[each.only_with, rows] >= 0))
            places = each.start + each.per_row * posteriors.tables.shape[1] * rows[open_].astype(np.intp)
            for line, stride in each.given:
                places += stride * out[line, open_].astype(np.intp)
            bits = mixed(mixed(keys ^ mixed(each.stream))[rows[open_]] + counters[open_])
            uniform = (bits >> np.uint64(11)) * 2.0**-53
            tables = posteriors.tables.reshape(-1) if each.per_row else recipe.shared
            out[each.line, open_] = sum(uniform >= tables[places + k] for k in range(each.states - 1))
    return out
