"""Open any saved result."""

from collections.abc import Callable
from typing import Any

from .files import cca as gaussian_saving
from .files import many as many_saving
from .files import modes as saving
from .files import storage
from .learn.recommender import Recommender
from .results.joint import Joint

_READERS: dict[str, Callable[[storage.Groups], Any]] = {
    "CCA": gaussian_saving.from_groups,
    "Joint": Joint._from_groups,
    "ManyModes": many_saving.many_from_groups,
    "Modes": saving.from_groups,
    "PairModes": many_saving.pairs_from_groups,
    "Recommender": Recommender._from_groups,
}


def load(path: storage.PathLike) -> Any:
    """Read a file written by a result's ``save`` method, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Modes, Joint, CCA, ManyModes, PairModes or Recommender
        Whichever was saved, wholly in memory.

    Raises
    ------
    ValueError
        If the file is cut short or damaged, is not modalprob's, or needs a newer release.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     mp.decompose(mp.datasets.caith()).save(f"{folder}/modes.nc")
    ...     modes = mp.load(f"{folder}/modes.nc")
    >>> modes.dims, modes.n_modes
    (('eye', 'hair'), 3)
    """
    kind, groups = storage.read(path)
    if kind not in _READERS:
        raise ValueError(f"{path} holds a {kind}, which only a newer modalprob reads: upgrade it.")
    with storage.reporting_damage(path):
        return _READERS[kind](groups)
