"""Whether two variables are independent: χ² for a table, and its kin for all other data."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import xarray as xr

from ..bases.builtin import BasesArgument, BasisArgument, LearnedBasis, kind_of
from ..bases.columns import Columns
from ..bases.distribution import Distribution
from ..core.arguments import Seed, as_generator, x_or_joint
from ..core.messages import ApproximationWarning, DataWarning, warn, warns_once
from ..core.options import check_dense
from ..core.types import ColumnOrName, ControlsLike, FieldLike, RecordsLike
from ..inference.design import (
    USUAL_LEVEL,
    Lonely,
    Sampling,
    check_enough_units,
    read_design,
)
from ..inference.expansion import ExpandedVariable, Expansion
from ..inference.flips import PairFlips, block_correction
from ..inference.modal import ModalInference
from ..inference.products import products_of
from ..inference.protocol import Inference
from ..inference.study import Study
from ..inputs.controls import control_inputs
from ..inputs.counts import warn_of_counts
from ..inputs.features import Dims
from ..inputs.pairs import pair_inputs
from ..inputs.reader import read_records
from ..inputs.records import ChunkedRecords
from ..inputs.sample import SampleSize
from ..inputs.variables import Input, Missing
from ..labels.arrays import dataset, scalar
from ..methods.layers.tools import for_each_layer
from ..methods.pair.by_rows.nulls import overall_test
from ..methods.pair.floors import least_expected
from ..methods.pair.joint import Joint
from ..methods.pair.tables import count_table_modes
from ..methods.pair.units import TableUnits
from ..methods.registry import method_of
from ..methods.result import Result
from ..methods.vectors.entry import refuse_without_vectors
from ..methods.vectors.views import Views, are_vectors
from .conditional import conditional_test
from .misfit import check_fit_of_controls
from .pearson import MOST_DOUBTED, pearson_test
from .quadratic import DEGREE, legendre, mid_ranks, rank_scales, tail_of_flips, within_strata
from .rao_scott import rao_scott
from .studies import Subject, read_inference
from .vectors import independence_of_vectors

# If flips give a p-value this small, the Rao-Scott test's own stands even on a sparse table.
_CONFIRMED = 0.01


@warns_once
@for_each_layer
def independence_test(
    joint: Subject | None = None,
    y: FieldLike | None = None,
    *,
    x: Subject | None = None,
    dim: Dims = None,
    given: ControlsLike | None = None,
    weights: ColumnOrName | None = None,
    groups: ColumnOrName | None = None,
    strata: ColumnOrName | None = None,
    block: int | None = None,
    lonely: Lonely = "raise",
    data: RecordsLike | Joint | None = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    x_basis: BasisArgument | LearnedBasis = None,
    y_basis: BasisArgument | LearnedBasis = None,
    given_basis: BasesArgument = None,
    seed: Seed = 0,
) -> xr.Dataset:
    """Test whether two variables, categorical or continuous, are independent.

    A table gets Pearson's χ², without continuity correction, and G². Labels with weights, groups,
    strata or blocks get the second-order Rao-Scott test. With a continuous variable, the statistic
    is the sum of the squared covariances of the two variables' features. By default, those are
    four polynomials of the rank, so outliers and monotone transformations change nothing.

    On a sparse table, the χ² and F distributions give false alarms. A small p-value is then checked
    by shuffling y, or by flips of signs under a design. If it is too small it is replaced, and
    ``attrs["method"]`` says so.

    If a table's rows are the `groups`, the test is of all that their side information explains, by
    up to 999 permutations of the rows. Without any, it is `modalprob.rank_test` of the first mode.

    Vectors get three tests, joined by Bonferroni's bound: one of a fixed kernel on all records, and
    for each half of the records, one of the first mode that was learned on the other half.

    Parameters
    ----------
    x, y : Modes, Layers, VectorModes, CCA, Joint or table; or values of x and of y for each record
        Modes of two categorical variables stand for their table, unless its rows are the groups.
        Other fits are tested in their own bases. Layers are tested one by one, and their results
        are joined. The first mode of `VectorModes` is tested on their held-out records.
    dim : str or list of str, optional
        For vectors; see `modalprob.decompose`.
    given : values, frame or str, optional
        For records in memory: one control or several to hold fixed, which may be categorical or
        continuous. Text names a coordinate of x or y, as ``"time.month"`` does.
    weights, groups, strata, block, lonely, data, n
        How the records were sampled. See `modalprob.bootstrap`.
    missing, x_basis, y_basis
        For records; see `modalprob.decompose`. Integers are labels, unless a basis is given.
    given_basis : dict or basis, optional
        A basis for some controls by name, or one for all. By default, numbers and dates are
        quantities, whose effect may be any smooth function of them all, and the rest are labels.
        Pass ``"categorical"`` for codes with more than 12 values.
    seed : int or Generator
        Past 4,096 records or groups of a continuous variable, and on Dask, variances come from
        random pools of them. Several continuous controls are fitted about random records, and a
        sparse table is shuffled.
    joint
        Another name for `x`.

    Returns
    -------
    Dataset
        Always ``p_value``, and the ``method`` in ``attrs``. For a table it is that of ``chi2``,
        beside ``chi2_p_value``, ``g2``, ``g2_p_value``, ``df`` and ``min_expected``. The Rao-Scott
        test gives ``F``, ``df_numerator`` and ``df_denominator``, and the others a ``statistic``;
        or, with `given`, the ``n_layers`` that the controls' labels make. Vectors have the
        ``held_out_correlation`` of the first mode, and their records give ``kernel_p_value`` and
        ``learned_p_value`` too.

    Warns
    -----
    ApproximationWarning
        If a sparse table has a small p-value, and too many cells to check it. If there are few
        groups or blocks. If over three continuous controls are given with over 5,000 records, or
        the controls nearly determine x or y.

    Examples
    --------
    >>> test = mp.independence_test(mp.datasets.caith())
    >>> round(test.chi2.item()), test.df.item(), test.p_value.item() < 0.001
    (1240, 12, True)
    >>> air = mp.datasets.airquality()
    >>> mp.independence_test(air.Month, air.Wind).p_value.item() < 0.05
    True
    >>> birds = mp.datasets.penguins()
    >>> test = mp.independence_test(birds.island, birds.bill_length_mm, given=birds.species)
    >>> test.p_value.item() < 0.05
    False
    """
    x = x_or_joint(x, joint)
    if isinstance(x, Result) and not (method_of(x).inference or Inference).is_pairwise:
        raise TypeError(
            f"The test is of two variables; got {type(x).__name__}. For more, use the first "
            "p-value of mp.rank_test."
        )
    sampling, rng = Sampling(weights, groups, strata, block, lonely), as_generator(seed)
    bases = x_basis, y_basis, given_basis
    if y is not None and not isinstance(x, Result) and are_vectors([x, y], bases, dim):
        if data is not None or n is not None:
            raise TypeError("With the records of x and y, the test takes neither data= nor n=.")
        views = Views.of_pair(x, y, bases, dim, given)
        return independence_of_vectors(views, sampling, missing, rng)
    refuse_without_vectors(dim=dim)
    if given is not None:
        if y is None or data is not None or n is not None:
            raise TypeError(
                "given= needs the records of x and y, and takes neither data= nor n=. For a table, "
                "test the fit of mp.decompose(table, given=...)."
            )
        pair = pair_inputs(x, y, (x_basis, y_basis), allows_curves=True)
        if controls := control_inputs(given, given_basis, pair):
            return _test_records_given(pair + controls, sampling, missing, rng)
    elif given_basis is not None:
        raise TypeError("given_basis= can only be used with given=.")
    options: Any = {"data": data, "n": n, "missing": missing, "bases": (x_basis, y_basis)}
    inference = cast(ModalInference, read_inference("The test", x, y, sampling, **options))
    study = inference.study
    if (own := inference.own_test()) is not None:
        test = own
    elif study.sampled_axis is not None:
        test = overall_test(study, rng)
    elif study.table is None:
        by_rank = [y is not None and basis in (None, "dtype") for basis in (x_basis, y_basis)]
        test = _test_features(inference, by_rank, rng)
    else:
        count_table_modes(study.table, 1)
        _warn_of_untested_side_information(study)
        is_plain = study.raw is None
        test = pearson_test(study.table, study.n, rng) if is_plain else _test_survey(inference, rng)
    if test.p_value <= USUAL_LEVEL:
        inference.check_design()
    if (test.p_value <= USUAL_LEVEL or not block) and (why := inference.autocorrelation_warning()):
        warn(f"The p-value is too small, since {why}.", ApproximationWarning)
    return test.assign_attrs(study.attrs)


def _warn_of_untested_side_information(study: Study) -> None:
    fit, table = study.fitted, study.sums
    if fit is not None and fit.has_side_information and table.given_rows is not None:
        dim = table.dims[fit.sides[0].side_columns is None]
        warn(
            "This tests the whole table, and ignores its side information. To test what the side "
            f"information explains, pass groups={dim!r} if each label is a sample, or else use "
            "mp.rank_test.",
            DataWarning,
        )


def _test_records_given(
    inputs: list[Input], sampling: Sampling, missing: Missing, rng: np.random.Generator
) -> xr.Dataset:
    sampling.check()
    if any(kind_of(variable.basis) == "side information" for variable in inputs):
        raise TypeError("With given=, the test takes no side information.")
    inputs = [given._replace(stays_raw=True, prefers_quantity=True) for given in inputs]
    records = read_records(inputs, sampling.weights, missing)
    if isinstance(records, ChunkedRecords):
        raise ValueError(records.too_large_to_load("With given=, the test"))
    if sampling.kind == "record":
        warn_of_counts(records)
    records, design = read_design(records, sampling)
    check_enough_units(design, USUAL_LEVEL)
    described = sampling.describe(records.is_weighted)
    return conditional_test(records, design, rng, sampling.block).assign_attrs(described)


def _test_survey(inference: ModalInference, rng: np.random.Generator) -> xr.Dataset:
    units = TableUnits.of(inference.study, rng)
    check_enough_units(units.design, USUAL_LEVEL)
    found = rao_scott(units)
    p_value, method = found.p_value, "second-order Rao-Scott"
    is_very_sparse = least_expected(units.joint.table.without_empty_labels(), units.n) < 1
    if p_value <= MOST_DOUBTED and is_very_sparse:
        of_flips = _test_features(inference, [False, False], rng).p_value.item()
        if of_flips > max(p_value, _CONFIRMED):
            p_value, method = of_flips, f"{method}, with a p-value from flips of signs"
    return dataset(
        scalar(p_value, "p_value", "p-value of independence"),
        scalar(found.statistic, "F", "Rao and Scott's F"),
        scalar(found.df_numerator, "df_numerator", "degrees of freedom of the numerator"),
        scalar(found.df_denominator, "df_denominator", "degrees of freedom of the denominator"),
    ).assign_attrs(method=method)


def _test_features(
    inference: ModalInference, by_rank: list[bool], rng: np.random.Generator
) -> xr.Dataset:
    fit = (study := inference.study).fit(1)
    inference.check_width(fit, "The test")
    variables = list(inference.expand(fit).variables)
    for axis in (0, 1):
        if by_rank[axis] and fit.sides[axis].is_smooth:
            columns = _RankPolynomials(study.records.summary(axis).coarsened())
            variables[axis] = ExpandedVariable(columns, np.diag(rank_scales()))
    expansion = Expansion(variables)
    flips = PairFlips(fit, rng, expansion, products_of(study, expansion, rng), study)
    check_enough_units(flips.design, USUAL_LEVEL)
    x, y = flips.centred_features
    check_dense("The test", (3, len(flips.design), x.size * y.shape[1]), "Use fewer features")
    sums = flips.products.by_unit(x, y).reshape(len(flips.design), -1) / flips.total
    statistic = np.sum(sums.sum(axis=0) ** 2)
    sums *= flips.leverage_correction(0)[:, None] * flips.rarity_correction(x, y)
    if flips.design.kind == "block":
        sums *= block_correction(sums)
    stretch = np.sqrt(len(sums) / (len(sums) - 1))  # for the means that were estimated
    p_value = tail_of_flips(statistic, within_strata(sums, flips.design) * stretch)
    if p_value <= USUAL_LEVEL:
        check_fit_of_controls(study, USUAL_LEVEL)
    return dataset(
        scalar(p_value, "p_value", "p-value of independence"),
        scalar(statistic, "statistic", "sum of the squared covariances of the features"),
    ).assign_attrs(method="polynomials of ranks" if any(by_rank) else "features of the fit")


@dataclass(frozen=True, eq=False)
class _RankPolynomials(Columns):
    """Legendre's polynomials of the rank that a quantity has in some `data`."""

    data: Distribution
    width = DEGREE

    def rows(self, values: np.ndarray) -> np.ndarray:
        return legendre(np.interp(values, self.data.values, mid_ranks(self.data.mass)))
