"""The noise floor: the σ₁ of a table of independent records."""

from typing import Any

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_pair, x_or_joint
from ..core.types import ColumnOrName
from ..inference.design import USUAL_LEVEL, Sampling
from ..inference.study import sample_size_of
from ..inputs.sample import SampleSize
from ..methods.pair.dispersion import check_dispersion
from ..methods.pair.floors import noise_floor_of
from ..methods.pair.sources import as_free_crosstab, fit_behind
from ..methods.pair.tables import count_table_modes
from .studies import Subject, read_inference


def noise_floor(
    joint: Subject | None = None,
    *,
    x: Subject | None = None,
    regularize: NumberOrPair | None = None,
    permutations: int | None = None,
    groups: ColumnOrName | None = None,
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
    groups : str or labels, optional
        For a table whose rows are samples; see `modalprob.bootstrap`. The floor is then that of
        `modalprob.rank_test` by rows, under any side information and controls.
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
    if groups is not None or ((fit := fit_behind(x)) and fit.recipe.has_sampled_rows):
        inference = read_inference("The noise floor", x, None, Sampling(groups=groups), n=n)
        if permutations is not None or inference.study.sampled_axis is None:
            raise TypeError(
                "For the noise floor, groups= can only name a table's rows, and such a floor takes "
                "no permutations=."
            )
        return (
            inference.regularised(regularize).null(1, USUAL_LEVEL, as_generator(seed)).noise_floor()
        )
    if permutations is not None:
        permutations = as_integer("permutations", permutations, least=0)
    if permutations == 0 and any(amounts):
        raise ValueError(
            "With regularize=, the noise floor needs permutations. Pass permutations= above 0, or "
            "leave it out."
        )
    table = as_free_crosstab(x, "The noise floor")
    count_table_modes(table, 1)
    size, rng = sample_size_of(table.sample, table.total, n), as_generator(seed)
    floor = noise_floor_of(table, size, amounts, rng, permutations)
    check_dispersion(table, size)
    return floor


def read_regularize(regularize: NumberOrPair | None, source: Any) -> tuple[float, float]:
    """Read ``regularize=``; by default that of `source` if it is modes, or else 0."""
    if regularize is None:
        return source.regularize if fit_behind(source) else (0.0, 0.0)
    return as_pair("regularize", regularize)
