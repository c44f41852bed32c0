"""The quick form of the sweep. `scripts/sweep` runs the long one."""

import pytest

from tests import sweep


# On link, every call is refused at this max_work, after a long search.
@pytest.mark.parametrize("name", [name for name in sweep.NETWORKS if name != "link"])
def test_every_call_answers_or_refuses_and_the_answers_agree(data, name):
    large = name in ("diabetes", "munin", "pigs", "andes", "pathfinder")
    for seed in range(1 if large else 3):
        limits = {"most_work": 2e7, "most_rows": 5, "tight_limits": seed > 0}
        sweep.run(trial := sweep.random_trial(sweep.load(data, name), name, seed, **limits))
        assert seed or sweep.answered_share(trial.endings) > 1 / 3
