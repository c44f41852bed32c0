"""Importing a library that only an extra installs."""

import importlib
from typing import Any

from tensorsdp.errors import TensorSDPError

_LIBRARIES = {
    "excel": "openpyxl xlsxwriter",
    "sklearn": "scikit-learn",
    "dask": '"dask[dataframe,distributed]" cryptography',
}


class MissingExtraError(TensorSDPError, ImportError):
    """A library is not installed."""


def require(module: str, extra: str) -> Any:
    """A module that comes with this extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"cannot import {error.name or module}, which the {extra} extra installs: "
            f'pip install ".[{extra}]" in a clone of tensorsdp, or pip install {_LIBRARIES[extra]}'
        ) from error
