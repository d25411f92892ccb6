"""The likelihood of Gaussian classes, from summaries or record by record."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..core.arrays import ratio
from ..local.examples import Examples
from .builder import Builder, Tensor
from .classes import repeated

KEYS = (
    *("counts", "sample_means", "scatter_root", "features", "labels", "observed"),
    *("observed_labels", "unlabelled_features", "unlabelled_weights", "unlabelled"),
)


# The classes' probabilities and means, and the lower Cholesky factor of their covariance.
Parameters = tuple[Tensor, Tensor, Tensor]


class Records(NamedTuple):
    """The labelled rows, their classes, and the rows without a label."""

    rows: np.ndarray
    labels: np.ndarray
    unlabelled: np.ndarray


def each_record(examples: Examples) -> Records:
    """List the records one by one."""
    rows, labels, counts = examples.table.cells()
    rows, labels = repeated(counts, examples.rows[rows], labels)
    return Records(rows, labels, *repeated(examples.unlabelled, examples.rows))


def observe_records(
    builder: Builder, parameters: Parameters, examples: Examples, records: Records
) -> None:
    """Add observed variables for the labelled and for the unlabelled records."""
    (weights, means, cholesky), axis = parameters, examples.features
    if len(records.rows):
        labels = builder.data("labels", records.labels.astype(np.int32), "record")
        builder.observe("observed_labels", pm.Categorical, labels, "record", p=weights)
        data = builder.data("features", records.rows, "record", axis)
        mu = means[labels]
        builder.observe("observed", pm.MvNormal, data, "record", axis, mu=mu, chol=cholesky)
    if len(records.unlabelled):
        axes = "unlabelled_record", axis
        data = builder.data("unlabelled_features", records.unlabelled, *axes)
        components = pm.MvNormal.dist(means, chol=cholesky)
        builder.observe("unlabelled", pm.Mixture, data, *axes, w=weights, comp_dists=components)


def observe_summaries(
    builder: Builder, parameters: Parameters, examples: Examples, origin: np.ndarray
) -> None:
    """Add the same log-likelihood from class summaries, and from distinct unlabelled rows."""
    (weights, means, cholesky), axis, classes = parameters, examples.features, examples.classes
    whiten = pt.linalg.solve_triangular(cholesky, np.eye(len(axis)), lower=True).T
    log_peak = -pt.log(pt.diagonal(cholesky)).sum() - len(axis) * np.log(2 * np.pi) / 2
    if examples.table.n_cells:
        sample_means, scatter_root = _summaries(examples, origin)
        counts = builder.data("counts", examples.table.margins[1], classes)
        between = (builder.data("sample_means", sample_means, classes, axis) - means) @ whiten
        within = builder.data("scatter_root", scatter_root, axis.as_second_axis(), axis) @ whiten
        by_class = pt.log(weights) + log_peak - pt.sum(between**2, axis=1) / 2
        builder.potential("observed", pt.sum(counts * by_class) - pt.sum(within**2) / 2)
    if (latent := examples.unlabelled > 0).any():
        rows = builder.data("unlabelled_features", examples.rows[latent], "unlabelled_row", axis)
        mass = builder.data("unlabelled_weights", examples.unlabelled[latent], "unlabelled_row")
        points, centres = (rows - origin) @ whiten, (means - origin) @ whiten
        logits = points @ centres.T + pt.log(weights) - pt.sum(centres**2, axis=1) / 2
        by_row = pt.logsumexp(logits, axis=1) + log_peak - pt.sum(points**2, axis=1) / 2
        builder.potential("unlabelled", pt.sum(mass * by_row))


def _summaries(examples: Examples, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' means, and a square R for which RᵀR is the scatter about them."""
    centred, (rows, labels, mass) = examples.rows - origin, examples.table.cells()
    offsets = ratio(examples.table.to_scipy().T @ centred, examples.table.margins[1][:, None])
    root = np.linalg.qr(np.sqrt(mass)[:, None] * (centred[rows] - offsets[labels]), mode="r")
    return origin + offsets, np.pad(root, [(0, len(origin) - len(root)), (0, 0)])
