"""The same-decision probability of Bayesian networks, by tensor contraction.

The public interface is the names in `__all__`: here, as `__init__.pyi` lists them, and in `examples`, `files`,
`plot`, `reporting`, `text`, `integrations.dask` and `integrations.sklearn`. Every other module is private, and
may change.
"""

import lazy_loader

from tensorsdp.forking import make_forks_wait

__version__ = "0.4.0"

make_forks_wait()  # Now, since the first use of any name is an import.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
