"""Open any saved result."""

from collections.abc import Collection
from typing import Any

from .files import storage
from .files.sides import trust
from .files.tables import read_crosstab
from .learn.recommender import read_recommender
from .methods.pair.joint import Joint
from .methods.registry import METHODS


def load(path: storage.PathLike, *, bases: Collection[Any] = ()) -> Any:
    """Read a file written by a result's ``save`` method, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
    bases : list, optional
        The classes of your own bases that the fit used, and any PyTorch modules of your own, which
        `transform` needs. A file holds only their names and numbers, and nothing that it names is
        ever imported. A module is copied, and the copy gets the saved weights.

    Returns
    -------
    Modes, Layers, Joint, CCA, ManyModes, PairModes, ACE, VectorModes, ViewModes or Recommender
        Whichever was saved, wholly in memory.

    Raises
    ------
    ValueError
        If the file is cut short or damaged, is not modalprob's, or needs a newer release.
    TypeError
        If a class in `bases` cannot read what was saved of it.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     mp.decompose(mp.datasets.caith()).save(f"{folder}/modes.nc")
    ...     modes = mp.load(f"{folder}/modes.nc")
    >>> modes.dims, modes.n_modes
    (('eye', 'hair'), 3)
    """
    trusted = trust(bases)
    kind, groups = storage.read(path)
    if kind == "Part":
        raise ValueError(f"{path} holds a part of a PyMC model. Open it with mp.models.load.")
    with storage.reporting_damage(path):
        if kind == "Joint":
            return Joint(read_crosstab(groups))
        if kind == "Recommender":
            return read_recommender(groups)
        for method in METHODS:
            if kind == method.result.__name__:
                return method.result(method.read(groups, trusted))
    raise ValueError(f"{path} holds a {kind}, which only a newer modalprob reads: upgrade it.")
