"""The entry point for additive ACE."""

from typing import Any

from ...bases.builtin import BasesArgument, BasisArgument
from ...core.messages import warns_once
from ...core.types import ColumnOrName, FrameLike
from ...inputs.counts import warn_of_counts
from ...inputs.frames import split_weights
from ...inputs.records import Records
from ...inputs.variables import Missing
from .fit import AdditiveFit, AdditiveRecipe, weight_of_a_record
from .inputs import (
    Interactions,
    additive_inputs,
    read_additive,
    read_interactions,
    split_target,
    useful_alphabets,
    with_alphabets,
)
from .result import ACE
from .terms import is_linear


@warns_once
def ace(
    data: FrameLike,
    target: ColumnOrName,
    *,
    bases: BasesArgument = "dtype",
    y_basis: BasisArgument = "dtype",
    weights: ColumnOrName | None = None,
    missing: Missing = "category",
    interactions: Interactions = 0,
) -> ACE:
    """Fit g(target) ≈ Σ fⱼ(xⱼ), with a term for each column: Breiman and Friedman's ACE.

    Each term shows what its column adds with the others held fixed. Its smoothness, or for labels
    its shrinkage, is chosen from the data. A target of K classes gets K − 1 modes, and a softmax
    of the same terms for its probabilities.

    Parameters
    ----------
    data : DataFrame, Dataset, dict of columns, or matrix
        The predictors. What Dask holds is counted chunk by chunk.
    target : name or array-like
        A column of `data`, which is then no predictor, or a value for each record.
    bases : "dtype", dict or basis
        By default, numbers, dates and durations get penalised splines, and text, categoricals and
        booleans are labels. A dict gives some columns another basis, such as ``"linear"``,
        ``"categorical"`` or `modalprob.bases.Periodic`.
    y_basis : {"dtype", "spline", "linear", "categorical"} or Spline
        By default the target is transformed too. With ``"linear"`` it is not, which gives an
        additive model whose terms are in the target's units.
    weights : array-like or str, optional
        A weight for each record, or the name of the column that holds them. Their scale does not
        matter: the records count as (Σw)²/Σw².
    missing : {"category", "drop", "raise"}
        Whether a predictor's gaps get an effect of their own, drop their records, or are an error.
        A record that lacks the target is never counted.
    interactions : int or list of pairs of names
        The most pairs of columns to find, or the pairs to try. Each becomes one more term, named
        ``"first:second"``. A pair that does not help on held-out records is left out.

    Returns
    -------
    ACE

    Raises
    ------
    ValueError
        If the target is constant, or is also among the predictors under its own name; or if a
        pair names a column that the data lacks.

    Warns
    -----
    DataWarning
        Of a column that is constant, looks like an identifier, has over 1,000 labels, or alone
        determines the target; and of columns that repeat each other, which share one effect.
        Also of a class that has one record or is perfectly separated, and of a listed pair that
        is left out.
    DegenerateModesWarning
        If a few records make most of the sum of the terms.

    Examples
    --------
    >>> fit = mp.ace(mp.datasets.penguins(), "body_mass_g", y_basis="linear")
    >>> fit.sigma.values.round(2)
    array([0.94])
    >>> fit.importance.to_series().idxmax()
    'species'
    """
    return ACE(fit_additive(data, target, bases, y_basis, weights, missing, interactions))


def fit_additive(
    data: Any,
    target: Any,
    bases: Any,
    y_basis: BasisArgument,
    weights: Any,
    missing: Missing,
    interactions: Interactions,
    *,
    weights_are_counts: bool = False,
) -> AdditiveFit:
    """Do as `ace`. With `weights_are_counts`, a weight of 2 is as good as two records."""
    columns, weights = split_weights(data, weights)
    predictors, target, target_name = split_target(columns, target)
    inputs = additive_inputs(predictors, target, target_name, bases, y_basis)
    records = read_additive(inputs, weights, missing)
    alphabets = useful_alphabets(inputs, records)
    records = with_alphabets(records, alphabets)
    if isinstance(records, Records) and not weights_are_counts:
        warn_of_counts(records)
    names = tuple(name for i, name in enumerate(predictors) if i in alphabets)
    recipe = AdditiveRecipe(
        names=names,
        target_name=target_name,
        bases=tuple(None if is_linear(v) else v.basis for v in records.variables),
        left_out=tuple(name for i, name in enumerate(predictors) if i not in alphabets),
        missing=missing,
        record_weight=1.0 if weights_are_counts else weight_of_a_record(records),
        has_counts=weights_are_counts,
        interactions=read_interactions(interactions, list(predictors), names, target_name),
    )
    return recipe.fit(records)
