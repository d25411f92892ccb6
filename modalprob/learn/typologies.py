"""Types of respondents: cluster the records of a fit of many variables."""

from typing import get_args

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, check_choice
from ..core.messages import quietly
from ..core.options import check_dense
from ..core.types import ColumnOrName, FrameLike
from ..fit.transform import Scaling, on_frame
from ..inference.design import Sampling
from ..inputs.features import frame_of, rows_like
from ..labels.alphabet import check_mode_is_free, mode_axis, numbered
from ..labels.arrays import dataset, labelled, scalar
from ..methods.many.result import ManyModes
from ..methods.many.scores import score_records
from ..methods.result import fit_of
from ..solvers import clustering

# With more distinct points than this, the starts are tried on a sample of this size.
_MOST_FOR_STARTS = 10_000
# The best start is then improved on all points, until at most this share of them change type.
_SETTLED = 1e-4
# Each starting centre is the best of this many, which helps to find small and distant types.
_TRIALS = 4


def typology(
    modes: ManyModes,
    data: FrameLike | None = None,
    *,
    n_clusters: int,
    n_modes: int | None = None,
    scaling: Scaling = "principal",
    weights: ColumnOrName | None = None,
    n_starts: int = 20,
    seed: Seed = 0,
) -> xr.Dataset:
    """Divide the records of a fit into types, by weighted k-means on their scores.

    The order of the records does not matter. `modalprob.characterize` says what marks each type.

    Parameters
    ----------
    modes : ManyModes
    data : DataFrame, Dataset, dict of columns, or matrix, optional
        The records of the fit, in memory. By default, those that the fit has kept.
    n_clusters : int
    n_modes : int, optional
        How many of the modes to use; by default, all.
    scaling : {"principal", "standard"}
        With principal coordinates, a mode counts by its inertia. With standard ones, all count
        equally.
    weights : array-like or str, optional
        By default, those that the fit has kept with its records. A weighted fit that was loaded,
        or was too large to keep them, needs them again.
    n_starts, seed
        See `cluster`.

    Returns
    -------
    Dataset
        Types are 0, 1, … along ``cluster``, the heaviest first. ``label`` is each record's type,
        with the index of the data. It is NaN for a record that the fit dropped. Each type has a
        ``centre`` and a ``share`` of the weight. ``explained`` is the share of the scores' variance
        that lies between the types.

    Examples
    --------
    >>> voters = mp.datasets.anes96()[["selfLR", "ClinLR", "DoleLR", "PID"]]
    >>> survey = mp.decompose_many(voters, bases="ordinal")
    >>> types = mp.learn.typology(survey, voters, n_clusters=3)
    >>> types["share"].values.round(2)
    array([0.44, 0.4 , 0.15])
    """
    if not isinstance(modes, ManyModes):
        raise TypeError(
            "typology needs ManyModes, from mp.decompose_many with method='joint' and a column for "
            f"each variable; got {type(modes).__name__}. For the labels of a table, use "
            "mp.learn.cluster."
        )
    check_choice("scaling", scaling, get_args(Scaling))
    fit, rng = fit_of(modes), as_generator(seed)
    n_clusters, n_starts = as_integer("n_clusters", n_clusters), as_integer("n_starts", n_starts)
    k = fit.count_leading(n_modes)
    with quietly():  # weights that are counts serve as well as survey weights here
        records, _, scores = score_records(fit, "typology", k, Sampling(weights), data)
    scores *= np.sqrt(fit.sigma[:k]) if scaling == "principal" else 1
    points, point_of = _distinct(scores)
    mass = np.bincount(point_of, records.masses) / records.total
    if n_clusters > (n_distinct := np.count_nonzero(mass)):
        raise ValueError(
            f"n_clusters can be at most {n_distinct:,}, the number of records that have different "
            f"scores; got {n_clusters}."
        )
    check_dense("The distances", (3, len(points), n_clusters), "Ask for fewer clusters")
    centres = _find_centres(points[mass > 0], mass[mass > 0], n_clusters, n_starts, rng)
    nearest = clustering.squared_distances(points, centres).argmin(axis=1)
    shares = np.bincount(nearest, mass, n_clusters)
    centres = clustering.centres_of(points, mass, nearest[:, None] == np.arange(n_clusters))
    order = np.argsort(-shares.round(12), kind="stable")
    explained = np.sum(shares @ (centres - mass @ points) ** 2)
    explained /= np.sum(mass @ (points - mass @ points) ** 2)

    assert records.origin is not None
    frame = frame_of(rows_like(records.origin.template, records.origin.shape))
    check_mode_is_free(frame)
    frame = frame.rename(
        {"cluster": "cluster_"} if "cluster" in {*frame.dims, *frame.coords} else {}
    )
    labels = np.full(frame.size, np.nan if len(records) < frame.size else 0)
    labels[records.origin.positions] = np.argsort(order)[nearest][point_of]
    clusters = numbered("cluster", n_clusters)
    return dataset(
        on_frame(labels, frame, [], "label", "type"),
        labelled(centres[order], [clusters, mode_axis(k)], "centre", f"{scaling} coordinate"),
        labelled(shares[order], [clusters], "share", "mass of the type"),
        scalar(explained, "explained", "share of the variance between the types"),
    )


def _distinct(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points, and each record's position among them.

    They are sorted by their distance from the centre, which the signs of the modes do not change.
    """
    point_of = pd.DataFrame(scores.round(9) + 0.0).groupby(list(range(scores.shape[1])), sort=False)
    point_of = point_of.ngroup().to_numpy()
    points = np.empty((point_of.max() + 1, scores.shape[1]))
    points[point_of] = scores
    order = np.lexsort((*points[:, :2].T.round(9), np.sum(points**2, axis=1).round(9)))
    return points[order], np.argsort(order)[point_of]


def _find_centres(
    points: np.ndarray, mass: np.ndarray, k: int, n_starts: int, rng: np.random.Generator
) -> np.ndarray:
    sample, shares = points, mass
    if len(points) > (size := max(_MOST_FOR_STARTS, 100 * k)):
        # A point is taken with a chance that follows its mass, and is then weighted back.
        chances = np.minimum(size * (mass + mass.mean()) / 2, 1)
        is_taken = rng.random(len(points)) < chances
        sample, shares = points[is_taken], (mass / chances)[is_taken]
    memberships = clustering.best_of_starts(sample, shares, k, "kmeans", n_starts, rng, _TRIALS)
    start = clustering.centres_of(sample, shares, memberships)
    labels = clustering.kmeans(points, mass, start, _SETTLED)
    return clustering.centres_of(points, mass, labels[:, None] == np.arange(k))
