"""Indirect learning: group the labels of one variable by their dependence on the other."""

from typing import Literal

import numpy as np
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, check_choice
from ..core.options import check_dense
from ..fit.transform import Scaling
from ..labels.alphabet import axis_of, mode_axis, numbered
from ..labels.arrays import dataset, labelled
from ..methods.pair.result import Modes
from ..methods.pair.sources import modes_fit
from ..solvers import clustering


def cluster(
    modes: Modes,
    variable: str,
    n_clusters: int,
    *,
    method: Literal["kmeans", "mixture"] = "kmeans",
    n_modes: int | None = None,
    scaling: Scaling = "standard",
    n_typical: int = 10,
    n_starts: int = 8,
    seed: Seed = 0,
) -> xr.Dataset:
    """Cluster labels by their features, each weighted by its mass.

    Parameters
    ----------
    modes : Modes
    variable : str
        A dimension's name, "x" or "y". Its labels that have no records are left out.
    n_clusters : int
    method : {"kmeans", "mixture"}
        The mixture is of Gaussians with one covariance, fitted by EM from k-means.
    n_modes : int, optional
        How many of the modes to use; by default, all.
    scaling : {"standard", "principal"}
        Whether the points are the features, or those times σ, which plays weak modes down.
    n_typical : int
        How many typical labels to list for each cluster.
    n_starts : int
        The best of this many starts is kept.
    seed : int or Generator

    Returns
    -------
    Dataset
        Clusters are 0, 1, … along ``cluster``, the heaviest first. By label: ``label``, the
        likeliest cluster; ``membership`` of each; ``features`` and ``mass``. By cluster:
        ``centre``, ``share`` of the mass, and over ``position`` the ``typical`` labels, which add
        most to its centre. NaN fills the list of a small cluster.

    Examples
    --------
    >>> tasks = mp.decompose(mp.datasets.housetasks())
    >>> mp.learn.cluster(tasks, "task", 3, n_typical=2)["typical"].values.tolist()
    [['Holidays', 'Insurance'], ['Laundry', 'Main_meal'], ['Repairs', 'Driving']]
    """
    check_choice("method", method, ("kmeans", "mixture"))
    fit = modes_fit(modes)
    axis, k = axis_of(variable, fit.dims), fit.count_leading(n_modes)
    fit.require_categorical("Clustering", axis)
    side, n_typical = fit.sides[axis], as_integer("n_typical", n_typical)
    present = np.flatnonzero(side.marginal)
    points, mass = fit.coordinates(axis, scaling).values[present, :k], side.marginal[present]
    n_distinct = len(np.unique(points.round(9) + 0.0, axis=0))
    if as_integer("n_clusters", n_clusters) > n_distinct:
        raise ValueError(
            f"n_clusters can be at most {n_distinct:,}, the number of different points; got "
            f"{n_clusters}."
        )
    check_dense("The memberships", (4, len(points), n_clusters), "Ask for fewer clusters")
    check_dense("The typical labels", (3, n_clusters, n_typical), "Lower n_typical")
    rng, n_starts = as_generator(seed), as_integer("n_starts", n_starts)
    memberships = clustering.best_of_starts(points, mass, n_clusters, method, n_starts, rng)
    memberships = memberships[:, np.argsort(-mass @ memberships, kind="stable")]

    shares, labels = mass @ memberships, memberships.argmax(axis=1)
    centres = clustering.centres_of(points, mass, memberships)
    typicality = mass * np.sum(points * centres[labels], axis=1)
    typical = np.full((n_clusters, n_typical), -1)
    for number, row in enumerate(typical):
        members = np.flatnonzero(labels == number)
        best = members[np.argsort(-typicality[members], kind="stable")[:n_typical]]
        row[: len(best)] = best

    alphabet = side.alphabet.take(present).renamed_to_avoid({"cluster", "position"}, "xy"[axis])
    clusters, modes_axis = numbered("cluster", n_clusters), mode_axis(k)
    positions = numbered("position", n_typical, first=1)
    return dataset(
        labelled(labels, [alphabet], "label", "likeliest cluster"),
        labelled(memberships, [alphabet, clusters], "membership", "probability of the cluster"),
        labelled(points, [alphabet, modes_axis], "features", f"{scaling} coordinate"),
        labelled(mass, [alphabet], "mass", "marginal probability"),
        labelled(centres, [clusters, modes_axis], "centre", "mean of the cluster"),
        labelled(shares, [clusters], "share", "mass of the cluster"),
        labelled(alphabet.labels_at(typical), [clusters, positions], "typical", "typical label"),
    )
