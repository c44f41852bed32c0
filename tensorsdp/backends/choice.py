"""Which back end does a piece of work. The choice changes the time that it takes, and never its result."""

from tensorsdp import tuning
from tensorsdp.backends import rehearsal
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.model.options import Options

NUMPY = Backend()

_loaded: list[Backend] = []
"""The Numba back end, once this process has paid for loading it."""


def choose_backend(
    options: Options, numpy_work: float, steps: int = 0, compiles: bool | None = None
) -> Backend:
    """The back end for work that would take NumPy so many operations, in a program of so many steps.

    Unless `compiles` says otherwise, kernels are used where NumPy would take longer than it takes to get one going.
    """
    if compiles is None:
        is_ready = _loaded and not rehearsal.is_going_on_elsewhere()
        compiles = numpy_work > tuning.PLANNING_A_FACTOR * steps + (0 if is_ready else tuning.LOADING)
    if options.device == "cuda":
        from tensorsdp.backends.cuda.backend import CudaBackend

        return CudaBackend(options, generates_kernels=compiles)
    if compiles and not _loaded:
        from numba import config

        from tensorsdp.backends.numba.backend import NumbaBackend

        _loaded.append(NUMPY if config.DISABLE_JIT else NumbaBackend())
    return _loaded[0] if compiles else NUMPY
