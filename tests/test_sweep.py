"""The quick form of the sweep. `scripts/sweep` runs the long one."""

import pytest

from tests import sweep

# Planning takes long on these networks, so only the long form has them.
SLOW = ("link", "munin", "diabetes", "water")


@pytest.mark.parametrize("name", [name for name in sweep.NETWORKS if name not in SLOW])
def test_every_call_answers_or_refuses_and_the_answers_agree(data, name):
    large = name in ("hailfinder", "mildew", "pigs", "andes", "pathfinder")
    for seed in range(1 if large else 3):
        limits = {"most_work": 2e7, "most_rows": 5, "tight_limits": seed > 0}
        sweep.run(trial := sweep.random_trial(sweep.load(data, name), name, seed, **limits))
        assert seed or sweep.answered_share(trial.endings) > 1 / 3
