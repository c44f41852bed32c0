"""`einsum`: the expression that a network compiles to, for any array library to run and to differentiate."""

from dataclasses import dataclass

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.dense import spelt
from tensorsdp.model.graphs import build_graph
from tensorsdp.model.spec import QuerySpec

_ROWS, _CLASSES = 0, 1  # The other axes go by the names of their variables.


@dataclass(frozen=True, eq=False)
class Einsum:
    """`opt_einsum.contract(expression, *operands)` is Pr(class, h, s), shaped `(rows, classes, *H)`."""

    expression: str
    operands: tuple[Floats, ...]
    variables: tuple[str | None, ...]
    """For each operand, the variable whose table it is, whole and in the network's layout; or else None."""
    hidden: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    """These two are for the last axes of the result."""

    def __repr__(self) -> str:
        return f"<Einsum of {len(self.operands)} operands, open over {len(self.hidden)} hidden variables>"


def einsum(spec: QuerySpec, reader: EvidenceReader) -> Einsum:
    spec.rule.require_matrix("einsum")
    network = spec.network
    graph = build_graph(spec, reader.pattern, spec.all_hidden, whole_tables=True)
    entries = sum(each.tables[0].size for each in graph.factors if not each.constant)
    what = f"the einsum of {reader.rows:,} rows"
    spec.options.check_limits(what, Remedy("give fewer rows at a time"), memory=8 * entries * reader.rows)
    evidence, invalid, log_scale = reader.chunk(slice(0, reader.rows))
    reader.finish()

    # The reader has scaled each row's likelihoods down. This operand undoes that, and makes an invalid row NaN.
    scale = np.ones(reader.rows) if log_scale is None else np.exp(log_scale)
    terms: list[tuple[tuple[int | str, ...], Floats, str | None]] = [
        ((_ROWS,), scale if invalid is None else np.where(invalid, np.nan, scale), None)
    ]
    for factor in graph.factors:
        axes = tuple(_CLASSES if v == graph.classes else graph.names[v] for v in factor.scope)
        if not factor.constant:
            terms.append(((_ROWS, *axes), factor.gather(evidence), None))
        elif factor.child is not None and (name := graph.names[factor.child]) in spec.given:
            terms.append(((*network.parents(name), name), network.table(name).copy(), name))
        else:
            terms.append((axes, factor.tables[0].copy(), None))

    states = {name: network.states(name) for name in spec.hidden} | _mechanisms(spec, evidence)
    present = {axis for axes, _, _ in terms for axis in axes}
    # A sensor that no row can read is in its first state, as an unread one is.
    terms += [((name,), np.eye(1, len(states[name]))[0], None) for name in states if name not in present]
    scopes, operands, variables = zip(*terms, strict=True)
    expression = spelt(scopes, (_ROWS, _CLASSES, *states))
    return Einsum(expression, operands, variables, tuple(states), tuple(states.values()))


def _mechanisms(spec: QuerySpec, evidence: Evidence) -> dict[str, tuple[str, ...]]:
    """A mechanism may have another name under another reading. If so, it has the names under all these rows."""
    found = {}
    for sensor in spec.sensors:
        codes = evidence.read(sensor.name)
        labels = [sensor.labels(code) for code in np.unique(codes[codes >= 0]).tolist() or [0]]
        found[sensor.health] = tuple(
            " or ".join(dict.fromkeys(each[at] for each in labels if at < len(each))) or "(none)"
            for at in range(sensor.mechanisms)
        )
    return found
