"""Slow, obvious versions of the fits to rows, and the data that their tests share."""

import numpy as np
import pandas as pd

import modalprob as mp
from tests.support import plain_cdm

COVER, SOIL = mp.datasets.varespec()
PLANTS, MEADOWS = mp.datasets.dune()
Side = mp.bases.SideInformation


def batched_cdm(table, batch, regularize=(0, 0)):
    p = np.asarray(table, float) / np.asarray(table).sum()
    cdm, batch = np.zeros_like(p), np.asarray(batch)
    for label in set(batch):
        rows = p[batch == label]
        px, py = rows.sum(axis=1), rows.sum(axis=0) / rows.sum()
        spread = np.outer(px + regularize[0] / len(p), py + regularize[1] / p.shape[1])
        cdm[batch == label] = (rows - np.outer(px, py)) / np.sqrt(np.where(spread > 0, spread, 1))
    return cdm


def row_roots(table, regularize=0):
    px = np.asarray(table).sum(axis=1) / np.asarray(table).sum()
    return np.sqrt(px + regularize / len(px))[:, None]


def without(matrix, columns):
    return matrix - columns @ np.linalg.lstsq(columns, matrix)[0]


def remainder(table, controls=None, batch=None, regularize=(0, 0)):
    cdm = plain_cdm(table, regularize) if batch is None else batched_cdm(table, batch, regularize)
    design = [np.ones((len(cdm), 1))]
    design += [pd.get_dummies(own).to_numpy(float) for own in (controls, batch) if own is not None]
    held = row_roots(table, regularize[0]) * np.hstack(design)
    return without(cdm, held), held


def community(rng, shape=(60, 40), n_classes=1, effect=0.0, spread=0.0):
    """Gamma-Poisson counts, whose classes of rows give one mode fewer than their number."""
    means = 15 * np.outer(
        rng.lognormal(0, spread / 2, shape[0]), rng.lognormal(0, spread, shape[1])
    )
    means *= rng.lognormal(0, effect, (n_classes, shape[1]))[np.arange(shape[0]) % n_classes]
    counts = rng.poisson(means * rng.gamma(1.0, size=shape))
    return pd.DataFrame(counts[:, counts.any(axis=0)]).rename_axis(index="site", columns="species")
