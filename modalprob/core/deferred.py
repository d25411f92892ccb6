"""Packages that are slow to import, and that a small job does not need. Each loads on first use.

`importlib.util.LazyLoader` would not do: on Python 3.11, other threads see the module half loaded.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that probe objects must not trigger the import
            raise AttributeError(name)
        found = getattr(import_module(self._package), name, None)
        return import_module(f"{self._package}.{name}") if found is None else found


if TYPE_CHECKING:
    import dask as dask
    import scipy as scipy
    from scipy import sparse as sparse

    import modalprob_kernels as kernels
    from modalprob_kernels import moments, serial  # noqa: F401 (declares them as attributes)
else:
    dask, scipy, sparse = map(_Deferred, ("dask", "scipy", "scipy.sparse"))
    kernels = _Deferred("modalprob_kernels")


def import_torch() -> Any:
    """Return PyTorch, or say how to get it."""
    try:
        return import_module("torch")
    except ImportError as error:
        raise ImportError(
            'Networks need PyTorch. Install the extra "neural", or run pip install torch. The '
            "basis 'kernel' works without it."
        ) from error
