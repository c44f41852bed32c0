import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tensorsdp.backends import rehearsal
from tests.routes import with_effort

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
    with_effort(monkeypatch, route="drawn")


@pytest.fixture(autouse=True)
def _no_background_work_outlives_its_test():
    yield
    rehearsal.wait()
