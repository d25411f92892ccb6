"""Turn vectors, such as patches of images, into labels."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import as_integer, as_list, as_number
from ..core.arrays import read_only
from ..core.deferred import kernels
from ..core.display import Described, Description
from ..core.messages import plural
from ..core.options import check_dense
from ..core.types import FieldLike
from ..fit.transform import on_frame
from ..inputs.features import Dims, Features, frame_of, read_features, read_like
from ..labels.alphabet import Alphabet, numbered
from ..labels.arrays import labelled
from ..local.numerics import normalised_exp
from ..solvers.clustering import squared_distances

_DISTANCES_AT_ONCE = 2**17
_ELEMENT = "element of the patch"


def quantize(
    vectors: FieldLike, *, radius: float, dim: Dims = None, max_codes: int = 4096
) -> "Codebook":
    """Cover vectors with clusters of a given size, in one pass (BIRCH with a single leaf).

    Unlike k-means, this gives rare shapes codes of their own. It depends on the vectors' order.

    Parameters
    ----------
    vectors : DataArray, DataFrame or array
        A row for each record, with no missing value.
    radius : float
        The largest root-mean-square distance of a cluster's vectors from its centre.
    dim : str or list of str, optional
        The dimensions of a DataArray's records. By default, all but the last. The others make up
        a vector, so that a patch may keep its rows and columns.
    max_codes : int
        More clusters than this are an error. Time grows with their number.

    Returns
    -------
    Codebook

    Examples
    --------
    >>> codebook = mp.learn.quantize([[0, 0], [9, 9], [0, 1], [9, 8]], radius=1)
    >>> codebook.transform([[8, 8], [1, 1]]).values
    array([1, 0])
    """
    radius, max_codes = as_number("radius", radius), as_integer("max_codes", max_codes)
    patch: tuple[Hashable, ...] = ()
    if isinstance(vectors, xr.DataArray) and dim is not None:
        along = as_list(dim)
        if set(along) <= set(vectors.dims) and vectors.ndim > len(along) + 1:
            patch = tuple(name for name in vectors.dims if name not in along)
    read = _require_complete(read_features(_flattened(vectors, patch), "vectors", dim))
    points = np.require(read.values, None, ["C", "W"])
    centres = kernels.birch.absorb(points, radius, min(max_codes, read.rows.size))
    if not len(centres):
        raise ValueError(
            f"radius={radius:g} needs more than {max_codes:,} codes. Raise radius or max_codes."
        )
    return Codebook(centres, read.columns, patch)


@dataclass(frozen=True, eq=False, repr=False)
class Codebook(Described):
    """The centres that `quantize` found. Their codes are 0, 1, … along ``code``."""

    _centres: np.ndarray
    _columns: Alphabet
    _patch: tuple[Hashable, ...]

    @property
    def centres(self) -> xr.DataArray:
        """The centres, over ``code`` and the vectors' own dimensions."""
        axes = [self._codes({self._columns.name, *self._patch}), self._columns]
        centres = labelled(read_only(self._centres), axes, "centre", "centre of the cluster")
        return centres.unstack(_ELEMENT) if self._patch else centres

    def transform(self, vectors: FieldLike) -> xr.DataArray:
        """Return the code of each vector's nearest centre, over the records' own dimensions."""
        read = self._read(vectors)
        codes = np.concatenate([part.argmin(axis=1) for part in self._distances(read.values)])
        return on_frame(codes, frame_of(read.rows), [], "code", "nearest centre")

    def memberships(self, vectors: FieldLike, *, width: float) -> xr.DataArray:
        """Share each vector among the codes, with which to average their features.

        Parameters
        ----------
        vectors : DataArray, DataFrame or array
        width : float
            The shares fall off with the distance d as exp(−d²/2 width²), and sum to 1.

        Returns
        -------
        DataArray
            Over the records' own dimensions and ``code``.
        """
        scale = -0.5 / as_number("width", width, positive=True) ** 2
        read = self._read(vectors)
        check_dense("The memberships", (read.rows.size, len(self._centres)), "Do it in pieces")
        shares = np.vstack([normalised_exp(part * scale) for part in self._distances(read.values)])
        frame = frame_of(read.rows)
        codes = self._codes({*frame.dims, *frame.coords})
        return on_frame(shares, frame, [codes], "membership", "share of the code")

    def _read(self, vectors: Any) -> Features:
        flat = _flattened(vectors, self._patch)
        return _require_complete(read_like(flat, self._columns, "vectors"))

    def _codes(self, taken: set[Any]) -> Alphabet:
        return numbered("code", len(self._centres)).renamed_to_avoid(taken, "number")

    def _distances(self, points: np.ndarray) -> Iterator[np.ndarray]:
        origin = self._centres.mean(axis=0)  # a large offset would cause cancellation
        centres, step = self._centres - origin, _DISTANCES_AT_ONCE // len(self._centres) + 1
        for start in range(0, len(points), step):
            yield squared_distances(points[start : start + step] - origin, centres)

    def _describe(self) -> Description:
        along = " × ".join(map(str, self._patch)) or self._columns.name
        facts = {"vectors": f"{len(self._columns)} along {along}"}
        return Description(plural(len(self._centres), "code"), facts)


def _flattened(vectors: Any, patch: tuple[Hashable, ...]) -> Any:
    if not patch:
        return vectors
    if not isinstance(vectors, xr.DataArray) or not set(patch) <= set(vectors.dims):
        raise ValueError(f"vectors must be a DataArray with the dimensions {patch}, as in the fit.")
    return vectors.stack({_ELEMENT: patch})


def _require_complete(vectors: Features) -> Features:
    if n_gaps := np.count_nonzero(np.isnan(vectors.values).any(axis=1)):
        raise ValueError(
            f"{plural(n_gaps, 'vector')} cannot be quantised because of missing values. Fill or "
            "drop those first."
        )
    return vectors
