import pytest

from tensorsdp.charts import building


@pytest.fixture(autouse=True, scope="package")
def _fewer_draws():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(building, "_DRAWS", 10_000)
        yield
