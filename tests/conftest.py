import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tensorsdp.forking import BACKGROUND
from tensorsdp.methods import choose

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of outside networks and cases."""
    if not os.environ.get("TENSORSDP_DATA"):
        pytest.skip("set TENSORSDP_DATA to the folder of reference networks and cases")
    return Path(os.environ["TENSORSDP_DATA"])


@pytest.fixture
def only_draws(monkeypatch):
    """As if no exact method fitted."""
    on_trial = choose._on_trial

    def with_no_work(request):
        if request.task.method not in choose._MAY_BE_SAMPLED:
            return on_trial(request)
        return request._replace(spec=request.spec.with_options(max_work=1e-9))

    monkeypatch.setattr(choose, "_on_trial", with_no_work)


@pytest.fixture(autouse=True)
def _no_background_work_outlives_its_test():
    yield
    with BACKGROUND:
        pass
