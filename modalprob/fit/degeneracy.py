"""Warn when the top modes describe accidents of the data rather than its bulk."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from ..core.deferred import scipy, sparse
from ..core.messages import DataWarning, DegenerateModesWarning, listing, plural, quote, warn
from ..inputs.records import AnyRecords, Records
from ..inputs.variables import Variable
from ..labels.days import from_days
from ..methods.cca.fit import CCAFit
from ..methods.pair.fit import ModesFit
from ..sums.burt import N_EXTREMES, Burt
from ..sums.crosstab import Crosstab
from .controls import Regressors, Remainder, check_enough_left
from .pipeline import Fit
from .sides import GridSide, Side
from .spaces import Space

_MODES_EXAMINED = 3
# A mode sits on a few rare labels if, on either side, half of it falls on at most this many
# labels, which between them hold at most this share of the records, and none of them ...
_FEW_SYMBOLS = 10
_SMALL_SHARE = 0.01
# ... has so many records that its profile is sure.
_SURE_COUNT = 500
# It sits on many rare labels if half of it falls on over 20 labels with under 5 records each.
_MANY_SYMBOLS = 20
SCANT_COUNT = 5
# With fewer samples than this, three of them may make half of a mode by chance.
_FEWEST_SAMPLES = 100
# More samples than three are outliers if at most this share of them makes this much of a mode.
_OUTLYING_SHARE, _NEARLY_ALL = 0.05, 0.9

_SOME_GROUPS = "σ₁ is 1: the labels fall into unconnected groups, which it only tells apart."
_REMEDY = (
    "To see the bulk of the data, pass {regularize} to shrink rare labels, or min_count= to drop "
    "or pool them. If a variable is really a quantity, pass x_basis='spline' or y_basis='spline': "
    "integers are taken for labels."
)


def check_table_modes(fit: ModesFit) -> None:
    """Name the labels behind unconnected groups, or behind modes that rare labels carry."""
    sides, n_records, finding = fit.sides, (fit.sample and fit.sample.n_records) or 0, None
    if fit.sigma[0] > 1 - 1e-6:
        finding = _SOME_GROUPS if fit.joint is None else _unconnected_groups(fit.joint)
    finding = (
        finding or _rare_symbols(sides, fit.sigma, n_records) or _scant_symbols(sides, n_records)
    )
    if finding:
        penalty = "a larger regularize=" if any(fit.regularize) else "regularize=1"
        warn(f"{finding} {_REMEDY.format(regularize=penalty)}", DegenerateModesWarning)


def check_known_marginals(fit: ModesFit) -> None:
    """Warn of marginals that do not suit the records."""
    if fit.sigma[0] > 1 + 1e-9:
        warn(
            f"σ₁ is {fit.sigma[0]:.3g}, above 1: the records are far from the known marginals. "
            "Fit the table to them first, with joint.with_marginals().",
            DegenerateModesWarning,
        )


def check_smooth_modes(fit: ModesFit, burt: Burt) -> None:
    """Warn of too few records for the curves, and of a first mode that outliers make."""
    x_rank, y_rank = (side.rank for side in fit.sides)
    n_controls = fit.controls.rank if fit.controls else 0
    if x_rank + y_rank + n_controls >= burt.n_with_weight:
        further = f", and {n_controls:,} of the controls" * bool(n_controls)
        warn(
            f"With {plural(burt.n_with_weight, 'record')} for {x_rank} and {y_rank} features"
            f"{further}, σ₁ is 1 whatever the data. Use fewer knots, or 'linear'.",
            DegenerateModesWarning,
        )
    check_few_records(fit, burt, (0, 1))


def check_controls(burt: Burt, records: AnyRecords, names: tuple[Hashable, ...]) -> None:
    """Warn of controls that determine x or y, though their curves cannot quite express how."""
    regressors = Regressors.in_burt(burt, names)
    for axis, variable in enumerate(records.variables[:2]):
        name = variable.alphabet.name
        if variable.curves is not None:
            correlations = Space.of(burt, axis).whitener.T @ regressors.covariances(burt, axis)
            shares = Remainder.of(correlations).shares
            check_enough_left(name, names, float(shares.min(initial=1)))
        elif isinstance(records, Records):
            for control, title in zip(records.variables[2:], names, strict=True):
                if control.is_quantity and _are_ranges(variable, control.values):
                    warn(
                        f"{name!r} is determined by {quote(title)}: each of its labels is a range "
                        "of that control. The modes describe only what the control's curves miss "
                        "of the steps between them. Leave it out.",
                        DataWarning,
                    )


def _are_ranges(labelled: Variable, values: np.ndarray) -> bool:
    low, high = np.full((2, len(labelled.alphabet)), [[np.inf], [-np.inf]])
    np.minimum.at(low, labelled.values, values)
    np.maximum.at(high, labelled.values, values)
    order = np.argsort(low)[: np.count_nonzero(low < np.inf)]
    return bool((high[order[:-1]] < low[order[1:]]).all())


def check_few_records(fit: Fit[Side], burt: Burt, active: Iterable[int], mode: int = 0) -> None:
    """Warn if a few outliers, or the labels of a few records, make the mode at this position."""
    if burt.n_with_weight < 10 * N_EXTREMES or fit.sigma[mode] <= 1e-9:
        return
    sides = {position: fit.sides[position] for position in active}
    variances = {i: _variance_of_feature(side, mode, burt, i) for i, side in sides.items()}
    for i, side in sides.items():
        if variances[i] < 0.5 * max(variances.values()):  # it has little part in the mode
            continue
        if side.formula and side.curves:
            _check_outliers(side, mode, burt.extremes[i], burt.total * variances[i], burt.total)
        elif not side.regularize:
            _check_labels_of_few_records(side, mode, burt.n_with_weight)


def _variance_of_feature(side: Side, mode: int, burt: Burt, position: int) -> float:
    if side.formula is None or side.curves is None:
        return float(side.contributions([mode]).sum())
    coef = side.formula.coef[:, mode]
    return float(coef @ burt.block(position, position) @ coef)


def _check_outliers(
    side: Side, mode: int, extremes: np.ndarray, sum_of_squares: float, total: float
) -> None:
    values, weights = extremes[:, ~np.isnan(extremes[0])]
    assert side.formula is not None
    shares = weights * side.formula.apply(values)[:, mode] ** 2 / sum_of_squares
    if (share := np.sort(shares)[-N_EXTREMES:].sum()) > 0.5 and weights.sum() <= 0.2 * total:
        worst, labels = values[[np.argmax(shares)]], side.alphabet.labels
        example, remedy = f"{worst[0]:g}", "Use the basis 'bins', or take logarithms or ranks first"
        if labels.dtype.kind in "mM":
            example = str(from_days(worst, labels)[0]).removesuffix(" 00:00:00")
            remedy = "If those stand for an unknown time, make them NaT; otherwise take ranks first"
        warn(
            f"Mode {mode + 1} sits on outliers of {side.alphabet.name!r}: {min(share, 1):.0%} of "
            f"it is {plural(N_EXTREMES, 'record')}, such as {example}. {remedy}.",
            DegenerateModesWarning,
        )


def _check_labels_of_few_records(side: Side, mode: int, n_records: int) -> None:
    shares = side.contributions([mode])[:, 0]
    order = np.argsort(-shares)
    top = order[: np.searchsorted(np.cumsum(shares[order]), shares.sum() / 2) + 1]
    mass = side.marginal[top].sum()
    if mass <= _SMALL_SHARE and round(mass * n_records) < SCANT_COUNT:
        warn(
            f"Mode {mode + 1} sits on rare labels of {side.alphabet.name!r}: over half of it is "
            f"{listing(side.alphabet.labels[top])}, with {100 * mass:.2g}% of the data. Pool such "
            "labels with others, or leave their records out.",
            DegenerateModesWarning,
        )


def check_empty_lines(crosstab: Crosstab) -> None:
    """Warn of rows and columns without records, which a failed merge or filter leaves behind."""
    for alphabet, margin in zip(crosstab.alphabets, crosstab.table.margins, strict=True):
        if not margin.all():
            warn(
                f"The table is empty at {listing(alphabet.labels[margin == 0])} of "
                f"{alphabet.name!r}, whose features are set to 0. Pass min_count= to drop such "
                "labels.",
                DataWarning,
            )


def check_cca(fit: CCAFit) -> None:
    """Warn of correlations that the number of samples, or a known covariance, forces."""
    pair, (x_ridge, y_ridge) = fit.pair, fit.ridge
    if pair.has_known_marginal:
        if fit.sigma[0] > 1 + 1e-9:
            warn(
                f"σ₁ is {fit.sigma[0]:.3g}, above 1: the known covariance does not fit the "
                "samples. There may be too few of them, or the units may differ.",
                DegenerateModesWarning,
            )
        return
    if pair.sample.n_records is None or fit.held_out is not None:  # those say what is real
        return
    room, (p, q) = pair.sample.n_records - 1 - fit.n_control_features, pair.cross.shape
    if not (x_ridge or y_ridge) and p + q > room:
        finding = f"{plural(min(p + q - room, p, q), 'correlation')} must be 1"
    elif (p >= room and not x_ridge) or (q >= room and not y_ridge):
        finding = "the one without ridge can match any feature of the other"
    elif p + q > room and fit.sigma[0] > 0.999:
        finding = "and a ridge that is next to nothing beside the weighted variances, σ₁ is 1"
    elif lost := [
        name for name, side in zip("xy", fit.sides, strict=True) if _is_ridge_lost(side, room)
    ]:
        finding = f"the ridge of {lost[0]} is lost in its units, so {lost[0]} can match any feature"
    else:
        return
    warn(
        f"With {plural(pair.sample.n_records, 'sample')} of {p:,} and {q:,} independent features, "
        f"{finding}, whatever the data. Pass a sizeable ridge= for both, or use fewer features.",
        DegenerateModesWarning,
    )


def check_outlying_samples(fit: CCAFit) -> None:
    """Warn of a first mode that a few samples make, if the fit has kept its samples."""
    if fit.kept_records is None or len(fit.kept_records) < _FEWEST_SAMPLES:
        return
    scores = [fit.scores(fit.kept_records, axis, 1)[:, 0] for axis in (0, 1)]
    products = np.nan_to_num(scores[0] * scores[1])
    top = np.argsort(-products)[: int(_OUTLYING_SHARE * len(products))]
    # A weak mode is a small difference of large sums, so each variable must be swayed too.
    shares = np.min([np.nancumsum(s[top] ** 2) / np.nansum(s**2) for s in scores], axis=0)
    if shares[N_EXTREMES - 1] > 0.5 or shares[-1] > _NEARLY_ALL:
        n = N_EXTREMES if shares[N_EXTREMES - 1] > 0.5 else np.argmax(shares > _NEARLY_ALL) + 1
        warn(
            f"Mode 1 sits on outliers: {shares[n - 1]:.0%} of it is {plural(n, 'sample')}, "
            f"such as the one at position {top[0]}. If those hold fill "
            "values, make them NaN; otherwise take logarithms or ranks first.",
            DegenerateModesWarning,
        )


def _is_ridge_lost(side: GridSide, room: int) -> bool:
    """Say whether a field spans all samples, and its first feature is as good as unshrunk."""
    return side.field.rank >= room and float(np.sum(side.whitened[:, 0] ** 2)) > 0.999


def _unconnected_groups(crosstab: Crosstab) -> str | None:
    table = crosstab.table
    rows, columns, _ = table.cells()
    size = sum(table.shape)
    links = sparse.coo_array((np.ones(len(rows)), (rows, columns + table.shape[0])), (size, size))
    _, group = scipy.sparse.csgraph.connected_components(links, directed=False)
    x_group = group[: table.shape[0]]
    mass = np.bincount(x_group, table.margins[0])
    n_groups = int(np.count_nonzero(mass))
    if n_groups == 1:
        return None
    x = crosstab.alphabets[0]
    outside = x.labels[(x_group != np.argmax(mass)) & (table.margins[0] > 0)]
    return (
        f"The labels fall into {n_groups:,} unconnected groups, which give "
        f"{plural(n_groups - 1, 'mode')} with σ = 1 that only tell the groups apart. Outside the "
        f"largest group, {x.name!r} has {listing(outside)}."
    )


def _rare_symbols(sides: Sequence[Side], sigma: np.ndarray, n_records: int) -> str | None:
    # The last modes of a small table must fall on its smallest labels, so they say nothing.
    n_symbols = min(int(np.count_nonzero(side.marginal)) for side in sides)
    n_examined = min(_MODES_EXAMINED, max(1, n_symbols // 10))
    for side in sides:
        for mode, shares in enumerate(side.contributions(slice(n_examined)).T):
            top = np.argpartition(-shares, min(_FEW_SYMBOLS, len(shares)) - 1)[:_FEW_SYMBOLS]
            top = top[np.argsort(-shares[top])]
            running = np.cumsum(shares[top])
            top = top[: np.searchsorted(running, 0.5) + 1]
            mass = side.marginal[top]
            if (
                sigma[mode] > 1e-9
                and running[-1] >= 0.5
                and mass.sum() <= _SMALL_SHARE
                and mass.max() * n_records < _SURE_COUNT
            ):
                return (
                    f"Mode {mode + 1} sits on a few rare labels of {side.alphabet.name!r}: "
                    f"{running[len(top) - 1]:.0%} of it is {listing(side.alphabet.labels[top])}, "
                    f"with {100 * mass.sum():.2g}% of the data."
                )
    return None


def _scant_symbols(sides: Sequence[Side], n_records: int) -> str | None:
    for side in sides:
        counts = side.marginal * n_records
        scant = (counts > 0) & (counts < SCANT_COUNT - 1e-6)
        if not side.regularize and np.count_nonzero(scant) > _MANY_SYMBOLS:
            share = side.contributions([0])[scant].sum()
            if share >= 0.5:
                return (
                    f"Mode 1 sits on rare labels of {side.alphabet.name!r}: {share:.0%} of it is "
                    f"{np.count_nonzero(scant):,} labels with under {SCANT_COUNT} records each, "
                    "which give a large σ even without any dependence."
                )
    return None
