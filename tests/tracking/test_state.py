"""The saved state. Every later release must open the samples beside this file as they are.

The figures for version 1 are those that 0.2.0 gave after the same rows.
"""

import io
import json
import math
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.tracking.test_tracker import LASTS, LOG, PROBABILITY, QUESTION, example

SAMPLE = Path(__file__).with_name("state-1.npz")


def sampled_model():
    later = {"X1": (["D", ts.previous("X1")], [[[0.95, 0.05], [0.9, 0.1]], [[0.1, 0.9], [0.05, 0.95]]])}
    return example(LASTS | {"D": math.inf}, unit="bed", transitions=later)


def with_bins():
    network = ts.examples.figure1().with_bins({"S1": {"pos": (1, 2), "neg": (0, 1)}})
    return ts.compile(network, **QUESTION).over_time(LASTS, time="t", unit="bed")


def test_the_sample_of_version_1_opens_whole(tmp_path):
    sampled_model().load(SAMPLE).save(tmp_path / "migrated")
    for path in (SAMPLE, tmp_path / "migrated"):
        loaded = sampled_model().load(path)
        assert loaded.units == ("A", 2) and np.load(path)["wide"].tolist() == [1]
        result = loaded.copy().update({"t": "2026-03-01T08:01:00Z", "bed": "A", "S1": "neg", "S2": "neg"})
        found = [*result.probability, *result.log_evidence, *result.health.truthful[0]]
        assert found == pytest.approx(
            [0.943530072157, -1.993964166598, 0.989979971871, 0.011869480006], abs=1e-11
        )
        times = [f"2026-03-01T08:{n // 60:02}:{n % 60:02}Z" for n in range(2001)]
        with pytest.warns(ts.RowWarning, match="1 repeated, first row 1"):
            result = loaded.update(
                {
                    "t": times,
                    "bed": [2] * 2001,
                    "X2": ["neg"] * 2001,
                    "S1": [None] * 2001,
                    "S2": [None] * 2001,
                }
            )
        assert [result.probability[-1], result.log_evidence[1:].sum()] == pytest.approx(
            [0.417266797836, -3712.64061965]
        )


def test_a_sensor_with_bins_leaves_a_belief_of_version_1_with_its_chance_of_being_stuck():
    loaded = with_bins().load(SAMPLE.with_name("state-1-bins.npz"))
    result = loaded.update([{"t": 30, "bed": "a"}, {"t": 30, "bed": 7}])
    assert result.probability == pytest.approx([0.532185696570, 0.416266828120], abs=1e-11)
    truthful = [[0.713665174569, 0.555150270064], [0.908318758166, 0.908318758166]]
    assert result.health.truthful == pytest.approx(np.array(truthful), abs=1e-11)


def version_2_rows():
    """`state-2.npz` holds the first list. The last of those is far ahead, and the first of the others refutes it."""
    before = [
        {"t": t, "bed": "a", "S1": 1 + t // 3 % 4 / 8, "S2": "neg" if t < 30 else None} for t in range(40)
    ]
    before += [{"t": 0, "bed": 7, "S2": "pos"}, {"t": 2.5e9, "bed": "a", "S1": 0.5}]
    return before, [{"t": t, "bed": bed, "S1": 1.125} for t in range(40, 45) for bed in ("a", 7)]


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
def test_the_sample_of_version_2_opens_whole(tmp_path):
    before, after = version_2_rows()
    with_bins().load(SAMPLE.with_name("state-2.npz")).save(tmp_path / "migrated")
    with_bins_now = with_bins()
    with_bins_now.update(before)
    with_bins_now.save(tmp_path / "now")
    old, migrated, now = map(
        np.load, (SAMPLE.with_name("state-2.npz"), tmp_path / "migrated", tmp_path / "now")
    )
    for name in set(old) - {"header"}:
        np.testing.assert_array_equal(migrated[name], old[name], name)
    for name in ("times", "pace", "runs", "lengths", "unread", "waits", "digests"):
        np.testing.assert_allclose(old[name], now[name], err_msg=name)
    loaded = with_bins().load(tmp_path / "migrated")
    result = loaded.copy().update([{"t": 40, "bed": "a"}, {"t": 40, "bed": 7}])
    assert result.probability == pytest.approx([0.993634492326, 0.663021835196], abs=1e-11)  # As in 0.3.0.
    found = loaded.update(after)
    assert found.ok.all() and found.health.silent[:, 1].tolist() == [True, False] * 5


def version_3_rows():
    """`state-3.npz` holds the first list: a jump that rows have followed, and one row that goes on from before it."""
    times = [*range(40), 9000, 9001, 9002, 40]
    rows = [{"t": t, "bed": "a", "S1": 1 + t // 3 % 4 / 8, "S2": "neg"} for t in [*times, 41, 42, 43]]
    return rows[: len(times)], rows[len(times) :]


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
def test_the_sample_of_version_3_opens_whole():
    before, after = version_3_rows()
    found = with_bins().load(SAMPLE.with_name("state-3.npz")).update(after).to_pandas()
    expected = with_bins().update(before + after, errors="mark").to_pandas()
    assert found.status.tolist() == ["late", "ok", "ok"]
    pd.testing.assert_frame_equal(found, expected[len(before) :].reset_index(drop=True))


def test_a_decision_on_what_was_evidence_is_refused(tmp_path):
    (first := example()).update({"t": 0, "X1": "pos", "X2": None})
    first.save(tmp_path / "state")
    example(decision=("X2", "pos")).load(tmp_path / "state")
    with pytest.raises(ts.ReadingError, match="took 'X1' as evidence"):
        example(decision=("X1", "pos")).load(tmp_path / "state")


def test_the_decision_and_the_order_of_lists_may_change(tmp_path):
    (first := example()).update({name: cells[:2] for name, cells in LOG.items()})
    first.save(tmp_path / "state")
    other = example(dict(reversed(LASTS.items())), sensors=["S2", "S1"], threshold=0.1, hidden=["X1"])
    result = other.load(tmp_path / "state").update({name: cells[2:] for name, cells in LOG.items()})
    assert result.probability == pytest.approx(PROBABILITY[2:], abs=1e-9)


@pytest.mark.parametrize(
    "changed",
    [
        {"lasts": LASTS | {"D": 101}},
        {"health": ts.stuck(0.06)},
        {"unit": "bed"},
        {"time": None},
        {"hidden": ["S1"]},
    ],
)
def test_a_state_of_another_model_is_refused(tmp_path, changed):
    example().save(tmp_path / "state")
    with pytest.raises(ts.ReadingError, match="was saved for another model"):
        example(**changed).load(tmp_path / "state")


def test_a_state_of_another_network_is_refused(tmp_path):
    tables = ts.examples.figure1().to_tables()
    tables["X2"][2][0] = 0.7, 0.3
    for network in (ts.examples.figure1(), ts.Network.from_tables(tables)):
        tracker = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=[]).over_time({"D": 5})
        if not (tmp_path / "state").exists():
            tracker.save(tmp_path / "state")
    with pytest.raises(ts.ReadingError, match="was saved for another model"):
        tracker.load(tmp_path / "state")


def edited(header=None, **arrays):
    members = dict(np.load(SAMPLE))
    text = json.dumps(json.loads(members["header"].tobytes()) | (header or {}))
    np.savez(file := io.BytesIO(), **members | {"header": np.frombuffer(text.encode(), np.uint8)} | arrays)
    return file.getvalue()


def damaged_files():
    whole = SAMPLE.read_bytes()
    yield from (whole[:length] for length in range(0, len(whole), 97))
    start = whole.index(np.load(SAMPLE)["beliefs"].tobytes())
    yield whole[:start] + bytes([whole[start] ^ 1]) + whole[start + 1 :]
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("notes.txt", "mine")
    yield from (file.getvalue(), b"bed,ts\n", edited({"format": "other"}), edited({"units": ["A", "A"]}))
    yield from (edited(beliefs=np.array([print], object)), edited(times=np.full((2, 2), np.nan)))
    yield from (edited(beliefs=np.zeros((2, 16))), edited(wide=np.array([5])), edited({"clock": "lunar"}))


def test_a_damaged_or_foreign_file_is_refused_and_changes_nothing(tmp_path):
    tracker, path = sampled_model().load(SAMPLE), tmp_path / "state"
    for data in damaged_files():
        path.write_bytes(data)
        with pytest.raises(ts.ReadingError, match="state is not a tracker's saved state, or is damaged"):
            tracker.load(path)
        assert path.read_bytes() == data and tracker.units == ("A", 2)


def test_a_later_version_and_a_missing_file(tmp_path):
    (tmp_path / "state").write_bytes(edited({"version": 4}))
    with pytest.raises(ts.ReadingError, match=r"format version 4, .* upgrade"):
        sampled_model().load(tmp_path / "state")
    with pytest.raises(ts.ReadingError, match="nowhere: cannot be read"):
        sampled_model().load(tmp_path / "nowhere")
