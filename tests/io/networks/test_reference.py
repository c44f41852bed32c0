"""Public networks, against marginals that were computed elsewhere."""

import json
from contextlib import nullcontext

import pytest

from tensorsdp.errors import NetworkError, NetworkWarning
from tensorsdp.io.networks import read_network


@pytest.mark.parametrize("folder", ["bnlearn", "bif", "dne", "dsc", "net", "uai", "xdsl", "xmlbif"])
def test_marginals_or_refusal(data, folder):
    listed = json.loads((data / "networks/expected.json").read_text(encoding="utf-8"))
    files = {name: expected for name, expected in listed.items() if name.split("/")[-2] == folder}
    assert files
    for name, expected in files.items():
        # pyAgrum wrote the dog problem's table with its parents reversed.
        if "refuse" in expected or name == "wild/uai/agrum_dog.uai":
            with pytest.raises(NetworkError, match=r", line \d+: "):
                read_network(data / "networks" / name)
            continue
        with pytest.warns(NetworkWarning, match="variable '") if "warn" in expected else nullcontext():
            network = read_network(data / "networks" / name)
        for variable, marginal in expected.get("marginals", {}).items():
            assert network.posterior(variable) == pytest.approx(marginal, abs=1e-6), (name, variable)


def test_noisy_or_equals_the_table_that_genie_made_of_it(data):
    folder = data / "networks/wild/xdsl"
    noisy, full = (read_network(folder / f"noisyor_CancerOR2{end}.xdsl") for end in ("", "_CPT"))
    for name in full.variables:
        assert noisy.table(name) == pytest.approx(full.table(name), abs=1e-15)
