"""The association model of a table with thousands of labels, which stays sparse throughout."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from modalprob_kernels.csr import Csr

from ...core.messages import plural
from ...core.types import ColumnLike, ColumnOrName
from ...inputs.columns import as_column
from ...inputs.features import rows_like
from ...inputs.sample import SampleSize
from ...labels.alphabet import Alphabet, mode_axis
from ...labels.encoding import positions_in
from ...local.results import rms_gap
from ...local.types import JointLike
from ...methods.pair.tables import TableRecipe
from ...sums.crosstab import Crosstab
from ...sums.table import Table
from .. import categorical
from ..building.builder import Arrays, Builder, PartOptions, Tensor
from ..building.factors import SHRINKAGE_SCALE
from ..building.priors import Slot
from ..diagnostics.checks import Statistics
from ..diagnostics.comparison import Assessment
from ..diagnostics.loo import Pointwise
from ..part import Part
from ..sampling.approximation import Approximation
from ..sampling.draws import Draws, DrawsLike, Quantity
from ..saving import State, restore_fields
from . import sparse_records
from .entries import MODEL_NAME, Entries, read_entries
from .labelwise import Factored, fit_labelwise
from .scores import canonical_scores
from .sparse_records import SparseRecords

# Each gradient visits every cell, empty or not, in about a nanosecond.
_MOST_CELLS = 2 * 10**9
_REGULARIZE = 1.0
_LEVEL_SD = np.float64(10)
_ROWS_FOR_KL = 256


class ClosedForm(NamedTuple):
    """The labels, their marginals, and the regularised modes."""

    x: Alphabet
    y: Alphabet
    px: np.ndarray
    py: np.ndarray
    f: np.ndarray
    g: np.ndarray
    sigma: np.ndarray

    @classmethod
    def of(cls, crosstab: Crosstab, k: int) -> Self:
        """Find the modes, with features that are standardised under the marginals."""
        modes = TableRecipe(n_modes=k, regularize=(_REGULARIZE, _REGULARIZE)).solve(crosstab)
        px, py = (mass / crosstab.table.total for mass in crosstab.table.margins)
        f, g = (
            side.features - p @ side.features for side, p in zip(modes.sides, (px, py), strict=True)
        )
        x_sd, y_sd = np.sqrt(px @ f**2), np.sqrt(py @ g**2)
        f, g = f / x_sd, g / y_sd
        sigma = np.sum(f * (crosstab.table.to_scipy() @ g), axis=0) / crosstab.table.total
        return cls(*crosstab.alphabets, px, py, f, g, sigma)


def read(entries: Entries, n: SampleSize) -> tuple[Crosstab, SparseRecords]:
    """Drop the labels that have no records, and scale the rest to the sample size."""
    x, y = (
        axis.take(used) for axis, used in zip(entries.axes[1:], entries.used()[1:], strict=True)
    )
    if len(x) * len(y) > _MOST_CELLS:
        raise ValueError(
            f"{MODEL_NAME} takes up to {_MOST_CELLS:,} cells, empty ones included; got "
            f"{len(x):,} × {len(y):,}. Pool rare labels with joint.prune."
        )
    factor = entries.scale_to(n, float(entries.weights.sum()), entries.sample)
    records = SparseRecords.of(entries._replace(weights=entries.weights * factor), x, y)
    return Crosstab((x, y), records.table, entries.sample), records


def build(
    settings: PartOptions, closed: ClosedForm, records: SparseRecords, n_missing: int = 0
) -> "SparseAssociationPart":
    """Add the model."""
    (x, y, px, py, f, g, sigma), mode = closed, mode_axis(len(closed.sigma))
    slots = {
        "scale": Slot((mode,), takes_prior_scale=True),
        "x_factors": Slot((x, mode)),
        "y_factors": Slot((y, mode)),
        "level": Slot((y,)),
    }
    keys = "raw_x", "raw_y", "intercept", "phi", "x_scores", "y_scores", "observed"
    builder = Builder(settings, slots, keys, _data(records.table), records)
    builder.target_accept = 0.95  # scales and factors trade off along curved ridges
    width = builder.scale_or(SHRINKAGE_SCALE)
    scale = builder.prior("scale", pm.HalfNormal, sigma=width, start=np.maximum(sigma, 0.01))
    # The features of rare labels can be so large that their logits would overflow.
    a = builder.prior("x_factors", pm.Normal, start=f.clip(-3, 3))
    b = builder.prior("y_factors", pm.Normal, start=g.clip(-3, 3))
    level = builder.prior("level", pm.Normal, sigma=_LEVEL_SD, start=np.zeros(len(y)))
    raw_x = builder.derived("raw_x", a - pt.dot(px, a), x, mode)
    raw_y = builder.derived("raw_y", (b - pt.dot(py, b)) * scale, y, mode)
    intercept = builder.derived("intercept", np.log(py) + level - pt.dot(py, level), y)
    left = pt.concatenate([raw_x, pt.ones((len(x), 1))], axis=1)
    _observe(builder, left, pt.concatenate([raw_y, intercept[:, None]], axis=1), len(y))

    table = records.table
    facts = {
        "model": f"{y.name} given {x.name}, {plural(len(mode), 'mode')}, sparse",
        "records": categorical.describe_records(table.total, n_missing),
        "likelihood": f"{table.n_cells:,} cells of {len(x):,} × {len(y):,}, in a potential",
    }
    return SparseAssociationPart(builder, facts, float(np.linalg.norm(sigma)), closed, table)


def _data(table: Table) -> Arrays:
    starts, columns, counts = table.csr
    return {"row_starts": starts, "columns": columns.view(np.int32), "counts": counts}


def _observe(builder: Builder, left: Tensor, right: Tensor, n_columns: int) -> None:
    from .sparse_op import TableLikelihood  # it loads Numba

    columns, counts = (builder.data(key, "cell") for key in ("columns", "counts"))
    starts = builder.data("row_starts", "row_start")
    starts = builder.checked(starts, pt.minimum(columns.shape[0], counts.shape[0]) + 1)
    starts = pt.specify_shape(starts, len(builder.inputs["row_starts"]))
    value, *_ = TableLikelihood()(left, right, starts, builder.checked(columns, n_columns), counts)
    builder.potential("observed", value)


@dataclass(frozen=True, eq=False, repr=False)
class SparseAssociationPart(Part):
    """From `association` with ``form="sparse"``, which is the default past 2,000 labels.

    Its canonical quantities are ``phi``, ``x_scores``, ``y_scores`` and ``intercept``, as for
    `AssociationPart`. The closed form is that of ``decompose(..., regularize=1)``.

    `approximate` gives each label's scores a normal from that label's own curvature, and has no
    Pareto k. The intervals hold for the modes as they were estimated. They leave out the error in
    the rotation of the modes, and ``phi`` is a few percent low. Too few records give a warning.

    `check` takes the count of each y, the calibration, and how often records repeat a cell.
    """

    _closed: ClosedForm
    _table: Table
    _saves_records = True

    def predict(self, idata: DrawsLike, x: ColumnOrName, *, average: bool = False) -> xr.DataArray:
        """Return P(y|x) for labels of x, as `AssociationPart.predict` does."""
        draws, axis = Draws(idata, self._builder), self._closed.x
        values, shape = as_column(x := axis.wrap_tuple_label(x), axis.name)
        logits = _logits(_factored(draws), positions_in(axis, values, ""))
        rows = rows_like(x, shape)
        return categorical.predict_classes(logits, draws, rows, self._closed.y, average)

    def set_data(
        self, x: JointLike, y: ColumnLike | None = None, *, weights: ColumnLike | None = None
    ) -> None:
        """Give the model another table or other records, whose labels are among those fitted."""
        self._require_model()
        given: Any = x
        if y is None and np.ndim(given) == 1:
            raise TypeError("A sparse association needs labels of y too. For x alone, use predict.")
        axes = self._closed[:2]
        entries = read_entries(x, y, None, weights, "raise", False).oriented(*axes)
        categorical.require_counts(entries.weights)
        records = SparseRecords.of(entries, *axes)
        self._builder.set_data(_data(records.table), records)

    def _approximate(self, n_draws: int, rng: np.random.Generator) -> Approximation:
        builder, (x, y, px, py, f, *_) = self._builder, self._closed
        if not builder.has_default_model:
            return super()._approximate(n_draws, rng)
        priors, width = (np.ones(len(x)), np.ones(len(y))), float(builder.scale_or(SHRINKAGE_SCALE))
        fit = fit_labelwise(builder.current_records().table, f, priors, width)

        def variables(factored: Factored) -> Arrays:
            a, c, intercept = factored
            return {"x_factors": a, "y_factors": c / fit.y.scale, "level": intercept - np.log(py)}

        return fit.approximation(builder, (px, py), variables, n_draws, rng)

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        x, y, px, py, f, g, sigma = self._closed
        intercept = Quantity(draws["intercept"], [y], "softmax bias", np.log(py))
        return canonical_scores(draws, (x, y), (px, py), (f, g), sigma) | {"intercept": intercept}

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        (*_, px, py, f, g, sigma), factored = self._closed, _factored(draws)
        rows = np.searchsorted(px.cumsum(), (np.arange(_ROWS_FOR_KL) + 0.5) / _ROWS_FOR_KL)
        local, n_draws = f[rows] * sigma @ g.T, len(draws)
        exact = np.einsum("drm,dcm->rc", factored.x[:, rows], factored.y, optimize=True) / n_draws
        gap = rms_gap(np.sqrt(py) * local, np.sqrt(py) * exact)
        logits, mass = _logits(factored, rows), np.ones(len(rows))
        divergence = categorical.predictive_kl(logits, n_draws, local + np.log(py), mass)
        caveat = f"The closed form has regularize=1, and the gap is measured on {len(rows)} rows."
        return Assessment("logits", ("phi", "x_scores", "y_scores"), gap, divergence, (caveat,))

    def _gap_at(self, scale: float) -> float:
        raise TypeError("A sparse association cannot be swept: a weakened table is not sparse.")

    def _pointwise(self, draws: Draws, records: SparseRecords, conditional: bool) -> Pointwise:
        return sparse_records.pointwise(records, _factored(draws))

    def _replicate(
        self, draws: Draws, records: SparseRecords, rng: np.random.Generator
    ) -> Statistics:
        is_fitted, labels = draws.have_seen_records, self._closed.y.labels
        return sparse_records.statistics(records, _factored(draws), labels, is_fitted, rng)

    def _state(self) -> State:
        return self._closed._asdict() | _data(self._table)

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        closed = restore_fields(ClosedForm, state)
        csr = Csr(state["row_starts"], state["columns"].astype(np.uint32), state["counts"])
        table = Table(csr, (len(closed.x), len(closed.y)))
        return build(settings, closed, SparseRecords(table, *table.cells()))


def _factored(draws: Draws) -> Factored:
    return Factored(draws["raw_x"], draws["raw_y"], draws["intercept"])


def _logits(factored: Factored, rows: np.ndarray) -> categorical.Logits:
    """Return the logits of some rows, with NaN for −1."""
    (x, y, intercept), gaps = factored, np.where(rows < 0, np.nan, 0)[:, None]
    return lambda batch: x[batch][:, rows] @ y[batch].mT + intercept[batch, None] + gaps
