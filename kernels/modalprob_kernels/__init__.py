"""Numba kernels behind modalprob. Not a public interface.

Each module pairs compiled loops over a range of rows or records with a plain function that
allocates the arrays and runs the loops on threads. NumPy does the allocating because it asks for
huge pages, which random access needs. Nothing here checks its input: callers do.

This file and `threads` import no Numba, so that small jobs never pay for loading it.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # callers reach these through modalprob.core.deferred
    from . import (  # noqa: F401
        additive,
        association,
        basis,
        batches,
        birch,
        burt,
        cdm,
        count,
        encode,
        jacobi,
        power,
        ranking,
        sampling,
        series,
        simd,
        spectra,
        tables,
        text,
        tiles,
    )
