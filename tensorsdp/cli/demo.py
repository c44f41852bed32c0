"""`tensorsdp demo`: the tables of Darwiche and Choi's 2010 paper on the same-decision probability."""

import numpy as np

import tensorsdp
from tensorsdp.cli.terminal import show, show_table

_DECISION = ("D", "pos")
_SECOND_PAIR = {"S2a": "pos", "S2b": "pos"}
_SCENARIOS = (
    {"S2a": "pos"},
    _SECOND_PAIR,
    {"S1a": "pos", "S1b": "neg", **_SECOND_PAIR},
    {**_SECOND_PAIR, "S3a": "pos", "S3b": "neg"},
    {"S1a": "neg", "S1b": "neg", **_SECOND_PAIR},
    {**_SECOND_PAIR, "S3a": "neg", "S3b": "neg"},
)


def demo() -> None:
    """Compute the tables and scenarios of the paper that defines the SDP."""
    show("Darwiche and Choi (2010) ask: would our decision stand, if we knew which sensors were failing?")
    show("The same-decision probability (SDP) is the chance that it would. Every figure is computed now.")
    show("\nFigure 1: D -> X1 -> X2, with a noisy sensor Si on each Xi.")
    _mechanisms("Table 1", {"S1": "pos", "S2": "pos"}, threshold=0.6)
    _mechanisms("Table 2", {"S1": "pos", "S2": "neg"}, threshold=0.6)
    show("\nFigure 2: D -> X1 -> X2 -> X3, with two noisy sensors Sia and Sib on each Xi.")
    for health in ("independent", "no-lying"):
        _scenarios(health, threshold=0.5)


def _mechanisms(title: str, reading: dict[str, str], threshold: float) -> None:
    network = tensorsdp.examples.figure1()
    query = tensorsdp.compile(network, decision=_DECISION, threshold=threshold, sensors=list(reading))
    joint = query.joint(reading)
    result = query.evaluate(reading)
    share = joint.total / joint.total.sum()
    belief = joint.with_decision / joint.total
    rows = []
    # The paper lets the first sensor's mechanism change fastest.
    for number, backwards in enumerate(np.ndindex(share.shape[::-1]), 1):
        h = backwards[::-1]
        mechanisms = [states[at] for states, at in zip(joint.states, h, strict=True)]
        same = (belief[h] >= threshold - 1e-12) == result.decision[0]
        rows.append(
            (number, *mechanisms, f"{share[h]:.6f}", f"{belief[h]:.2f}", "same" if same else "changes")
        )
    show(f"\n{title}: {_spelt(reading)}; decide D=pos at threshold {threshold}\n")
    show_table(["h", *joint.variables, "Pr(h|s)", "Pr(d|s,h)", "decision"], rows, right=(0, 3, 4))
    show(f"\nPr(d|s) = {result.probability[0]:.6f}, SDP = {result.sdp[0]:.6f}")


def _scenarios(health: str, threshold: float) -> None:
    network = tensorsdp.examples.figure2()
    sensors = sorted({name for reading in _SCENARIOS for name in reading})
    query = tensorsdp.compile(
        network, decision=_DECISION, threshold=threshold, sensors=sensors, health=health
    )
    result = query.evaluate(list(_SCENARIOS))
    rows = [
        (
            at + 1,
            *(reading.get(name, "") for name in sensors),
            *(f"{share[at]:.2%}" for share in (result.probability, result.sdp, result.chebyshev_bound)),
            f"{result.variance[at]:.6f}",
        )
        for at, reading in enumerate(_SCENARIOS)
    ]
    show(f"\nScenarios with {health} sensor health; decide D=pos at threshold {threshold}\n")
    names = ["scenario", *sensors, "Pr(d|s)", "SDP", "bound", "variance"]
    show_table(names, rows, right=(0, *range(len(names) - 4, len(names))))


def _spelt(reading: dict[str, str]) -> str:
    return ", ".join(f"{name}={state}" for name, state in reading.items())
