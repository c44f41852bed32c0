"""The CUDA back end, beside opt_einsum on CuPy, and the CPU with all cores."""

import numpy as np
import pytest

import tensorsdp as ts
from benchmarks import workloads
from tensorsdp.backends.cuda import device
from tensorsdp.backends.cuda.backend import CudaBackend
from tensorsdp.backends.numba.backend import NumbaBackend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.query import spec_of
from tensorsdp.tasks.evaluate import sdp_task
from tests.cuda.conftest import missing
from tests.routes import any_rule
from tests.test_large import naive

DISTINCT, COPIES = 100_000, 100
EINSUM_ROWS = 16_384
SIDE = 400_000


@pytest.fixture(scope="module")
def xp():
    try:
        return device.cupy()
    except ts.DeviceError:
        return missing("there is no GPU, or no CuPy", "TENSORSDP_EXPECT_GPU")


@pytest.fixture(scope="module", params=workloads.NAMES)
def job(request, xp, data):
    workload = workloads.load(data, request.param)
    codes = workload.codes(DISTINCT, distinct=True)
    group = f"{request.param} on a GPU: SDP and variance, for each row"
    return group, workload, np.tile(codes, (COPIES, 1)), workload.compile().evaluate_codes(codes).sdp


def test_resident(timed, xp, job):
    group, workload, codes, expected = job
    query, there = workload.compile(device="cuda"), xp.asarray(codes)
    # The call waits for the GPU, since it looks for rows that are not ok.
    result = timed(group, "cuda, data resident", lambda: query.evaluate_on_device(there), len(codes))
    np.testing.assert_allclose(result.sdp[-DISTINCT:].get(), expected, atol=1e-12)


@pytest.mark.parametrize("where", ["cuda", "cpu"])
def test_from_the_host(timed, job, where):
    group, workload, codes, expected = job
    query = workload.compile(device=where, threads=None)
    result = timed(
        group, f"{where}, host data, all cores", lambda: query.evaluate_codes(codes), len(codes), 2
    )
    np.testing.assert_allclose(result.sdp[-DISTINCT:], expected, atol=1e-12)


def test_opt_einsum_on_cupy(timed, xp, job):
    """The dense method's expression, with its operands gathered and resident beforehand."""
    group, workload, codes, expected = job
    spec, pattern = (
        spec_of(workload.compile(method="dense")),
        EvidencePattern.general(tuple(workload.observed)),
    )
    dense = batch_plan(Engine(spec).request(sdp_task(spec), pattern, 1))
    first, *factors = dense.graph.factors
    rows, cutoff = Evidence(codes[:EINSUM_ROWS].T.astype(np.int32)), spec.rule.cutoff
    operands = [xp.asarray(each.tables[0] if each.constant else each.gather(rows)) for each in factors]
    indicators = xp.asarray(first.tables[0, 0]), xp.asarray(first.tables[0].sum(axis=0))

    def run():
        yes, total = (dense._expression(each, *operands).reshape(EINSUM_ROWS, -1) for each in indicators)
        mass = total.sum(axis=1)
        p = (yes.sum(axis=1) / mass)[:, None]
        variance = ((yes - p * total) ** 2 / xp.where(total > 0, total, 1.0)).sum(axis=1) / mass
        return ((((yes >= cutoff * total) == (p >= cutoff)) * total).sum(axis=1) / mass).get(), variance.get()

    np.testing.assert_allclose(
        timed(group, "opt_einsum on CuPy", run, EINSUM_ROWS)[0], expected[:EINSUM_ROWS], atol=1e-9
    )


@pytest.mark.parametrize("variance", [False, True])
@pytest.mark.parametrize("rank", [2, 8])
def test_tiled_sweep(timed, xp, rank, variance):
    random = np.random.default_rng(0)
    cells = Cells.of(random.random((1, 2, 1, rank, SIDE)), random.random((1, 1, rank, SIDE)))
    decided, workers = any_rule(2, 0.5).decide(cells.posterior()), Workers(1, 4e9)
    sweep = CudaBackend(spec_of(naive(1)).options, generates_kernels=True).sweep
    with device.on_gpu():
        there = Cells(device.upload(cells.left), device.upload(cells.right), cells.log_evidence)
        name = f"rank {rank}, {'with the variance' if variance else 'SDP alone'}"
        sums = timed(
            "The tiled sweep on a GPU, for 1e12 cells",
            name,
            lambda: sweep("tiled", there, decided, variance, workers),
            SIDE**2 / 1e12,
        )
    assert sums[:2].sum() == pytest.approx(1)
    if rank == 2:
        np.testing.assert_allclose(
            sums[:2], NumbaBackend().sweep("sorted", cells, decided, False, workers)[:2], atol=1e-12
        )
