"""Repeated rows are found as a sort of the whole rows would find them."""

import numpy as np
import pytest

from tensorsdp.contraction import repeats


@pytest.mark.parametrize("all_hashes_collide", [False, True])
@pytest.mark.parametrize(("columns", "states"), [(0, 2), (3, 2), (17, 4), (90, 3), (30, 70_000)])
@pytest.mark.parametrize("beside", [False, True])
def test_against_unique(monkeypatch, columns, states, beside, all_hashes_collide):
    if all_hashes_collide:
        monkeypatch.setattr(repeats, "_MIXER", np.uint64(0))
    random = np.random.default_rng(columns)
    digits = random.integers(states, size=(columns, 40), dtype=np.int32)[:, random.integers(40, size=500)]
    others = (random.integers(2, size=(500, 1)) / 3,) * beside
    first, places = repeats.distinct_rows(digits, others)
    whole = np.hstack([digits.T, *others, np.zeros((500, 1))])
    assert sorted(first) == sorted(np.unique(whole, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(whole[first][places], whole)
