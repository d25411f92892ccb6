"""Warn of controls that determine a variable in a way that their own columns cannot express.

A spline is flat in its tails, and labels have no line. So even a total keeps some variance once its
parts are held fixed, and its modes are large and mean nothing. These checks use the values instead.
"""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..core.arrays import dense
from ..core.deferred import scipy
from ..core.messages import DataWarning, listing, warn
from ..inputs.records import AnyRecords, Records
from ..inputs.variables import Variable
from ..sums.burt import Burt
from .controls import DETERMINED, Regressors, Remainder
from .spaces import Space

_NEARLY_DETERMINED, _LEFT_OF_A_TREND = 1e-3, 1e-4
# The values are examined if the controls leave less than this share of some feature.
_SUSPECT = 0.75
_SAMPLE, _MOST_COLUMNS, _FEWEST_SPARE = 2000, 200, 3
# A variable counts as determined although this share of the records may break the rule.
_EXCEPTIONS = 0.03
# Ranges count only with so many records for each column, since a few can be set apart by chance.
_RECORDS_PER_COLUMN, _N_RANGES = 10, 8
# A quantity has a trend in one control if their ranks have this correlation.
_TREND = 0.98


def check_determined(burt: Burt, records: AnyRecords, names: tuple[Hashable, ...]) -> None:
    """Warn if the controls, which follow x and y in the records, determine either of those."""
    regressors, sample = Regressors.in_burt(burt, names), None
    for axis, variable in enumerate(records.variables[:2]):
        correlations = Space.of(burt, axis).whitener.T @ regressors.regress(burt, axis).loadings
        share_left = Remainder.of(correlations).shares.min(initial=1)
        if variable.is_smooth and share_left < _NEARLY_DETERMINED:
            warn_of_determined(variable.alphabet.name, names, "nearly determined")
        elif ranged := _controls_with_ranges(records, axis, names):
            warn_of_determined(variable.alphabet.name, ranged)
        elif share_left < _SUSPECT:
            sample = sample or _sample(records, burt.n_with_weight)
            if is_determined(sample[axis], sample[2:]):
                warn_of_determined(variable.alphabet.name, names)


def warn_of_determined(name: str, controls: Sequence[Hashable], how: str = "determined") -> None:
    """Say that a variable hardly varies once the controls are held fixed."""
    warn(
        f"{name!r} is {how} by {listing(controls)}, so the result may reflect only errors in the "
        "regression on the controls. Leave out a control.",
        DataWarning,
    )


def is_determined(variable: Variable, controls: Sequence[Variable]) -> bool:
    """Say whether a variable is a sum or product of the controls, or rises with a sum."""
    controls = [control for control in controls if control.values.ndim == 1]
    if variable.values.ndim > 1 or not controls:
        return False
    # Records that repeat each other, as those of a cluster may, are no further evidence.
    is_first = ~pd.DataFrame(dict(enumerate(v.values for v in [variable, *controls]))).duplicated()
    variable, *controls = (v.with_values(v.values[is_first]) for v in [variable, *controls])
    n = len(variable.values)
    lines = _centred_basis([line for control in controls for line in _lines(control)], n)
    narrow = (c for c in controls if c.columns.width <= _MOST_COLUMNS)
    span = _centred_basis([lines, *(dense(c.columns.rows(c.values)) for c in narrow)], n)
    if n - 1 - span.shape[1] < _FEWEST_SPARE:
        span = lines
    if (n_spare := n - 1 - span.shape[1]) < _FEWEST_SPARE:
        return False

    # The codes of nested labels, such as 1101 and 1102, are nearly a function of the outer label.
    most_left = _NEARLY_DETERMINED if variable.is_quantity else DETERMINED
    # A series that outgrows its noise rises with the year, and a line leaves just that noise.
    is_trend = variable.is_quantity and _is_trend(variable.values, controls)
    if is_trend and all(c.columns.width <= 2 for c in controls if c.is_quantity):
        most_left = _LEFT_OF_A_TREND
    if any(_share_left(line, span) < most_left for line in _lines(variable)):
        return True
    if variable.is_quantity:
        edges = np.quantile(variable.values, np.arange(1, _N_RANGES) / _N_RANGES)
        return not is_trend and _are_ranges_of_a_sum(np.searchsorted(edges, variable.values), lines)
    codes = pd.factorize(variable.values)[0]
    if not 0 < codes.max() < min(_MOST_COLUMNS, n_spare + span.shape[1] / 2):
        return False
    features = _centred_basis([np.eye(codes.max() + 1)[codes]], n)
    return _tells_labels_apart(span, features, codes) or _are_ranges_of_a_sum(
        _in_order_of(lines, features, codes), lines
    )


def _sample(records: AnyRecords, n_with_weight: int) -> list[Variable]:
    """Take some of the records that have weight, from every chunk."""
    parts = records.add_up(partial(_sample_of_chunk, _SAMPLE / n_with_weight))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return list(map(Variable.with_values, records.variables, columns))


def _sample_of_chunk(share: float, records: Records[Variable]) -> list[list[np.ndarray]]:
    rows = np.flatnonzero(records.masses)
    size = min(len(rows), int(np.ceil(share * len(rows))))
    rows = np.random.default_rng(0).choice(rows, size, replace=False)
    return [[variable.values[rows] for variable in records.variables]]


def _lines(variable: Variable) -> list[np.ndarray]:
    """Return any numbers that a variable stands for and, if they are positive, their logarithms."""
    values, labels = variable.values, variable.alphabet.labels
    if not variable.is_quantity:
        if labels.dtype.kind not in "iuf":
            return []
        values = labels.to_numpy(float, na_value=np.nan)[values]
    if not np.isfinite(values).all():
        return []
    return [values, np.log(values)] if values.min() > 0 else [values]


def _centred_basis(columns: Sequence[np.ndarray], n: int) -> np.ndarray:
    """Return orthonormal, centred columns that span some others, whatever their units."""
    matrix = np.column_stack([np.empty((n, 0)), *columns])
    spreads = np.ptp(matrix, axis=0)
    matrix = (matrix - matrix[0])[:, spreads > 0] / spreads[spreads > 0]
    axes, sizes, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    return axes[:, sizes > 1e-9]


def _share_left(line: np.ndarray, span: np.ndarray) -> float:
    """Return the share of the variance that `span` leaves, in all but a few records.

    A total may have a further part that is nearly always zero, and outliers may rule the variance.
    """
    line, span = line - np.median(line), np.column_stack([span, np.ones(len(span))])
    kept = np.arange(len(line))
    n_kept = len(line) - int(_EXCEPTIONS * (len(line) - span.shape[1]))
    for _ in range(3):
        left = line - span @ np.linalg.lstsq(span[kept], line[kept])[0]
        kept = np.argsort(np.abs(left))[:n_kept]
    bulk = np.var(line[kept].clip(*np.quantile(line[kept], [_EXCEPTIONS, 1 - _EXCEPTIONS])))
    return left[kept] @ left[kept] / (n_kept - span.shape[1]) / bulk if bulk else 1.0


def _tells_labels_apart(span: np.ndarray, features: np.ndarray, codes: np.ndarray) -> bool:
    """Say whether the features that lie in `span` differ between any two labels."""
    rest = Remainder.of(features.T @ span)
    by_label = features[np.unique(codes, return_index=True)[1]] @ rest.axes[:, rest.shares == 0]
    distances = np.abs(by_label[:, None] - by_label).sum(axis=2)
    return bool(np.count_nonzero(distances < 1e-6) == len(by_label))


def _in_order_of(lines: np.ndarray, features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Rank the labels along the feature that the lines predict best."""
    if not lines.size:
        return codes
    best = features @ np.linalg.svd(features.T @ lines, full_matrices=False)[0][:, 0]
    return np.argsort(np.argsort(best[np.unique(codes, return_index=True)[1]]))[codes]


def _is_trend(values: np.ndarray, controls: Sequence[Variable]) -> bool:
    """Say whether a quantity rises or falls steadily, and not in steps, with a single control."""
    if 2 * len(np.unique(values)) <= len(values):
        return False
    numbers = np.column_stack([values, *(line for c in controls for line in _lines(c))])
    return bool((pd.DataFrame(numbers).rank().corr()[0][1:].abs() > _TREND).any())


def _are_ranges_of_a_sum(ranks: np.ndarray, lines: np.ndarray) -> bool:
    """Say whether some sum of the lines has a range for each rank, by linear programming."""
    _, ranks, counts = np.unique(ranks, return_inverse=True, return_counts=True)
    if not 0 < _RECORDS_PER_COLUMN * lines.shape[1] <= len(ranks) - counts.max():
        return False
    # The unknowns are the slopes and the cuts. Each record is well inside the cuts on either side.
    cuts = np.eye(len(counts), len(counts) - 1)
    below = np.hstack([lines, -cuts[ranks]])[ranks < ranks.max()]
    above = np.hstack([-lines, cuts[ranks - 1]])[ranks > 0]
    rows = np.vstack([below, above])
    costs, margins = np.zeros(rows.shape[1]), -np.ones(len(rows))
    return bool(scipy.optimize.linprog(costs, rows, margins, bounds=(None, None)).success)


def _controls_with_ranges(
    records: AnyRecords, axis: int, names: Sequence[Hashable]
) -> list[Hashable]:
    """Name the controls of which each label of x or y is a range."""
    if not isinstance(records, Records) or (labelled := records.variables[axis]).is_smooth:
        return []
    controls = zip(names, records.variables[2:], strict=True)
    return [name for name, c in controls if c.is_quantity and _are_ranges(labelled, c.values)]


def _are_ranges(labelled: Variable, values: np.ndarray) -> bool:
    low, high = np.full((2, len(labelled.alphabet)), [[np.inf], [-np.inf]])
    np.minimum.at(low, labelled.values, values)
    np.maximum.at(high, labelled.values, values)
    order = np.argsort(low)[: np.count_nonzero(low < np.inf)]
    return bool((high[order[:-1]] < low[order[1:]]).all())
