"""That the kernels compile for a real GPU, and the errors where there is none."""

import ctypes
import re
import shutil
import sys
from importlib import metadata

import pytest

import tensorsdp as ts
from tensorsdp.backends.cuda import device
from tensorsdp.backends.cuda.rows import generate
from tensorsdp.backends.cuda.sweeps import tiled_source
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.query import spec_of
from tensorsdp.tasks.evaluate import sdp_task
from tests.cuda import host_cupy
from tests.cuda.conftest import forget_the_device, missing
from tests.routes import any_rule
from tests.test_large import naive
from tests.test_query import batch


@pytest.fixture(scope="module")
def compile_for_h100():
    try:
        files = {
            file.name.split(".so")[0]: file.locate() for file in metadata.files("nvidia-cuda-nvrtc-cu12")
        }
    except metadata.PackageNotFoundError:
        missing("NVRTC is not installed", "CI" if sys.platform == "linux" else "TENSORSDP_EXPECT_GPU")
    ctypes.CDLL(files["libnvrtc-builtins"])
    nvrtc = ctypes.CDLL(files["libnvrtc"])

    def run(code):
        """The bytes of stack that the kernel needs. If it does not compile, the compiler's complaints are raised."""
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"kernel.cu", 0, None, None)
        options = (ctypes.c_char_p * 3)(b"-arch=sm_90", b"--std=c++14", b"--ptxas-options=-v")
        failed = nvrtc.nvrtcCompileProgram(program, 3, options)
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        if failed:
            raise SyntaxError(log.value.decode())
        return int(re.search(rb"(\d+) bytes stack frame", log.value)[1])

    return run


def row_kernel(in_scratch=False, **options):
    spec = spec_of(batch(0, **options)[0])
    pattern = EvidencePattern.general(spec.observed, ("V3",))
    plan = batch_plan(Engine(spec).request(sdp_task(spec), pattern, 2**16))
    program = plan.compiled.program.shortened
    large = [
        at for at in range(program.inputs, len(program.scopes)) if in_scratch and program.entries[at] > 48
    ]
    return generate(program, plan.compiled.tabulated, spec.rule, plan.goal.spread, large)


def test_every_kernel_compiles(compile_for_h100):
    with pytest.raises(SyntaxError, match="error"):
        compile_for_h100(device.source("sorted").replace("fabs(", "no_such("))
    for code in (
        device.source("sorted"),
        *(device.source("survey", CODE=f"{s} char") for s in ("signed", "unsigned")),
    ):
        assert compile_for_h100(code) == 0
    for options in ({"variance": False}, {"decision": ts.most_probable("V2"), "threshold": None}):
        assert compile_for_h100(row_kernel(**options)) < 2**15


@pytest.mark.parametrize("rank", [2, 8, 16, 24, 256, 5000])
def test_the_tiled_kernel_needs_no_stack_at_any_rank(compile_for_h100, rank):
    for rule, spread in [
        (any_rule(2, 0.5), True),
        (any_rule(2, 0.5), False),
        (any_rule(3), False),
        (any_rule(3, seed=1), True),
    ]:
        assert compile_for_h100(tiled_source(rule, spread, rank)[0]) == 0
    assert compile_for_h100(tiled_source(any_rule(63), False, rank)[0]) <= 8 * 64


def test_the_stand_in_reports_about_the_stack_of_a_real_card(compile_for_h100):
    if not shutil.which("c++"):
        missing("there is no C++ compiler", "CI")
    on_stack, in_scratch = row_kernel(), row_kernel(in_scratch=True)
    assert compile_for_h100(in_scratch) < 500 < 2000 < compile_for_h100(on_stack)
    for code in (on_stack, in_scratch):
        found = host_cupy.RawKernel(code, "run_rows").local_size_bytes
        assert found == pytest.approx(compile_for_h100(code), rel=0.3, abs=1500)


@pytest.fixture
def stand_in(monkeypatch):
    forget_the_device()
    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    yield monkeypatch
    forget_the_device()


def raising(error):
    def call(*_, **__):
        raise error

    return call


def test_no_cupy(stand_in):
    stand_in.setitem(sys.modules, "cupy", None)
    with pytest.raises(ts.DeviceError, match=r"needs CuPy, which is not installed. Run pip install .*cuda12"):
        naive(3, device="cuda")


def test_no_gpu(stand_in):
    runtime = host_cupy.cuda.runtime
    stand_in.setattr(runtime, "getDeviceCount", raising(runtime.CUDARuntimeError("cudaErrorNoDevice")))
    with pytest.raises(ts.DeviceError, match=r"no usable NVIDIA GPU \(cudaErrorNoDevice\). Check nvidia-smi"):
        naive(3, device="cuda")


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        (
            "asarray",
            host_cupy.cuda.memory.OutOfMemoryError("Out of memory"),
            r"Out of memory\. Lower memory_limit",
        ),
        (
            "RawKernel",
            host_cupy.cuda.compiler.CompileException("nvrtc: bad arch"),
            "bad arch. A kernel did not compile",
        ),
        (
            "asarray",
            ImportError('Failure finding "libcublasLt.so.12"'),
            "CUDA library is missing: pip install",
        ),
        ("RawKernel", RuntimeError("Failure finding libnvrtc.so.12"), "CUDA library is missing: pip install"),
    ],
)
def test_a_failure_of_cupy_is_a_device_error(stand_in, where, error, message):
    stand_in.setattr(host_cupy, where, raising(error))
    with pytest.raises(ts.DeviceError, match=message):
        naive(3, device="cuda").evaluate({})
