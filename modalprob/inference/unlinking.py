"""Pair each x with the y of another unit, in a way that keeps the design of both."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .design import Design
from .expansion import Expansion
from .products import Products
from .study import Study

# Long data gets fewer draws, down to the first of these, and past that work it gets none.
_DRAWS, _USUAL_WORK, _MOST_WORK = (20, 100), 1e9, 1e10


def unlinked_products(
    study: Study,
    expansion: Expansion,
    products: Products,
    features: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Draw the mean products of two sets of centred `features`, with the link broken.

    Each side keeps its whole weight, since the weights may go with either. There are no draws if
    they would take too long, or would need the records of groups or blocks that Dask holds.
    """
    design, total = products.design, products.weights.sum()
    n_rows = len(design) if design.kind == "record" else len(study.records)
    work = n_rows * np.prod([side.shape[1] + 20.0 for side in features])
    if (n_draws := int(np.clip(_USUAL_WORK / work, *_DRAWS))) * work > _MOST_WORK:
        return None
    if design.kind == "record":
        x, y = (products.by_unit(np.eye(expansion.width, 1), side)[:, 0] for side in features)
        orders: Iterator[np.ndarray] = (rng.permutation(n_rows) for _ in range(n_draws))
    elif study.is_chunked:
        return None
    else:
        records = study.records.select(has_weight := study.records.masses > 0)
        design, n_rows = replace(study.design, unit=study.design.unit[has_weight]), len(records)
        rows, roots = expansion.rows(records), np.sqrt(records.masses)[:, None]
        x, y = (rows @ side * roots for side in features)
        if design.kind == "block":
            orders = _shifts(design, records.origin.steps(), n_draws, rng)
        else:
            orders = _swaps(design, n_draws, rng)
    return np.array([x.T @ y[order] for order in orders]) * np.sqrt(study.n * n_rows) / total**2


def _shifts(
    design: Design, steps: np.ndarray, n_draws: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield each record's partner, at least a block further round the circle of time."""
    order, n = np.lexsort((steps, design.stratum[design.unit])), len(steps)
    ranks, least = np.argsort(order), n // int(np.clip(len(design), 3, 8))
    for _ in range(n_draws):
        yield np.roll(order, rng.integers(least, n - least))[ranks]


def _swaps(design: Design, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield each record's partner, in another group of like size."""
    order = np.argsort(design.unit, kind="stable")
    _, starts, sizes = np.unique(design.unit[order], return_index=True, return_counts=True)
    ranks, place = np.argsort(order), np.arange(len(order)) - starts.repeat(sizes)
    for _ in range(n_draws):
        by_size = np.argsort(np.log2(sizes) + rng.random(len(sizes)))
        other = np.roll(by_size, 1)[np.argsort(by_size)].repeat(sizes)
        yield order[starts[other] + place % sizes[other]][ranks]
