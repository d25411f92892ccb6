"""The noise floor: the σ₁ of a table of independent records."""

from typing import Any

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_pair, x_or_joint
from ..inference.study import sample_size_of
from ..inputs.sample import SampleSize
from ..methods.pair.floors import noise_floor_of
from ..methods.pair.sources import as_free_crosstab, fit_behind
from ..methods.pair.tables import count_table_modes
from .studies import Subject


def noise_floor(
    joint: Subject | None = None,
    *,
    x: Subject | None = None,
    regularize: NumberOrPair | None = None,
    permutations: int | None = None,
    n: SampleSize = None,
    seed: Seed = 0,
) -> float:
    """Return the σ₁ that independent records with these marginals pass about one time in ten.

    This is the noise floor of `modalprob.rank_test` and of draws too. That of a permutation map,
    from `modalprob.dependence`, is a 95th percentile instead.

    Parameters
    ----------
    x : Joint, Modes or table
    regularize : float or (float, float), optional
        As for `modalprob.decompose`; by default that of the modes given, or else 0.
    permutations : int, optional
        Take the 90th percentile of this many independent tables. With 0, the floor is
        (√(|X| − 1) + √(|Y| − 1)) / √n, which needs well-filled cells and no `regularize`. By
        default that is used where it holds, and otherwise nine tables are. So few give a
        rough floor, which noise passes one time in six.
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.
    seed : int or Generator
    joint
        Another name for `x`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(mp.uncertainty.noise_floor(mp.datasets.caith()), 3)
    0.051
    """
    amounts = read_regularize(regularize, x := x_or_joint(x, joint))
    if permutations is not None:
        permutations = as_integer("permutations", permutations, least=0)
    if permutations == 0 and any(amounts):
        raise ValueError("Under regularize, the noise floor needs permutations.")
    table = as_free_crosstab(x, "The noise floor")
    count_table_modes(table, 1)
    size, rng = sample_size_of(table.sample, table.total, n), as_generator(seed)
    return noise_floor_of(table, size, amounts, rng, permutations)


def read_regularize(regularize: NumberOrPair | None, source: Any) -> tuple[float, float]:
    """Read ``regularize=``; by default that of `source` if it is modes, or else 0."""
    if regularize is None:
        return source.regularize if fit_behind(source) else (0.0, 0.0)
    return as_pair("regularize", regularize)
