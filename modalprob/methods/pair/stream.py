"""Minibatch ACE, on records that are never held whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...core.arguments import NumberOrPair, Seed, as_integer, as_number, as_pair
from ...core.containers import is_chunked
from ...core.messages import warns_once
from ...core.types import ColumnLike
from ...inputs.doubts import FILL_OR_DROP, check_gaps
from ...inputs.pairs import pair_inputs, read_complete_pairs
from ...solvers.solve import Settings
from ...sums.crosstab import Crosstab
from .joint import Joint
from .minibatch import fit_stream
from .result import Modes
from .sources import as_crosstab
from .tables import TableRecipe

Batch: TypeAlias = Joint | Sequence[ColumnLike | None]


@warns_once
def decompose_stream(
    batches: Iterable[Batch] | Callable[[], Iterable[Batch]],
    *,
    n_modes: int,
    n_passes: int = 20,
    regularize: NumberOrPair = 0.0,
    tol: float = 0.1,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Modes:
    """Find the top modes by minibatch ACE, holding only one batch of records at a time.

    If the non-zero cells fit in memory, ``decompose(sum(count(x, y) for x, y in batches))`` is
    exact and takes one pass. This is for when they do not.

    Parameters
    ----------
    batches : list, or function that returns an iterator
        Each batch is (x, y), (x, y, weights) or a Joint, of categorical variables. Every pass must
        give the same records, and each batch should be a random share of them.
    n_modes : int
    n_passes : int
        The first finds the labels and marginals, and the last two refine the features exactly.
    regularize : float or (float, float)
        As for `decompose`.
    tol : float
        A residual above this share of σ₁ gets a warning. The error of σ is about its square.
    seed : int or Generator
    progress : bool, optional
        Whether to show a progress bar once a fit has taken two seconds.

    Returns
    -------
    Modes
        Without a joint, so the total inertia and its shares are NaN.

    Examples
    --------
    >>> birds = mp.datasets.penguins()
    >>> batches = [(birds.species[i::4], birds.island[i::4]) for i in range(4)]
    >>> mp.decompose_stream(batches, n_modes=2, n_passes=5).sigma.values.round(2)
    array([0.81, 0.46])
    """
    recipe = TableRecipe(
        n_modes=as_integer("n_modes", n_modes),
        settings=Settings(seed=seed, progress=progress),
        regularize=as_pair("regularize", regularize),
    )
    n_passes, tol = as_integer("n_passes", n_passes, least=4), as_number("tol", tol)
    if isinstance(batches, Iterator):
        raise TypeError(
            "An iterator gives one pass only. Pass a list of batches, or a function that returns a "
            "new iterator."
        )
    return Modes(fit_stream(partial(_crosstabs, batches), recipe, n_passes, tol))


def _crosstabs(batches: Any) -> Iterator[Crosstab]:
    dims, n_gaps, n_kept, n_missing = None, np.zeros(2, int), 0, 0
    for batch in batches() if callable(batches) else batches:
        if isinstance(batch, Joint):
            crosstab = as_crosstab(batch, "A batch")
        elif not (isinstance(batch, tuple | list) and len(batch) in (2, 3)):
            raise TypeError(
                f"A batch must be (x, y), (x, y, weights) or a Joint; got a {type(batch).__name__}."
            )
        elif not is_chunked(*batch) and np.size(batch[0]) == np.size(batch[1]) == 0:
            continue
        else:
            weights = batch[2] if len(batch) == 3 else None
            records = read_complete_pairs(pair_inputs(batch[0], batch[1]), weights, warns=False)
            n_gaps += records.n_gaps
            n_kept, n_missing = n_kept + len(records), n_missing + records.n_missing
            crosstab = Crosstab.of(records)
        dims = dims or crosstab.dims
        if crosstab.dims != dims or any(a.pooled is not None or a.bins for a in crosstab.alphabets):
            raise ValueError(
                f"Every batch must have the variables {dims}, with no pooled or binned labels."
            )
        yield crosstab
    if dims:
        check_gaps(zip(dims, n_gaps, strict=True), n_kept, n_missing, FILL_OR_DROP)
