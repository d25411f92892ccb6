"""Association that layers share up to its strength: the RC-L and UNIDIFF models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.arguments import as_probability
from ...core.messages import plural
from ...core.options import check_dense
from ...core.types import ColumnLike, ColumnOrName
from ...labels.alphabet import mode_axis, numbered
from ...local.types import JointLike
from ...sums.cdm import noise_edge
from ..building.builder import Builder, Chart, PartOptions, Tensor
from ..building.factors import aligned, orthonormalised, triangles
from ..building.priors import Slot
from ..part import Part
from ..sampling.draws import Draws, DrawsLike, Quantity
from ..saving import State, restore_fields
from . import interaction
from .cells import CellLayout
from .identification import check_pattern_identified, check_scores_identified
from .table_part import Fitted, LogOdds, TableModel, TablePart, basis_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LayerModel = Literal["scale", "unidiff"]

_KEYS = ("x_scores", "y_scores", "strength", "interaction")
# UNIDIFF has a parameter for each cell, in a dense basis.
_MOST_CELLS = 1_600
_PRIOR_SCALE = 0.5


class Scale(NamedTuple):
    """Scores that the layers share, with the estimate of `phi` over (layer, mode)."""

    phi: np.ndarray

    @classmethod
    def fit(cls, cells: CellLayout, counts: np.ndarray, k: int) -> tuple[Scale, Fitted]:
        """Find the point estimate."""
        check_scores_identified(cells, k)
        f, g, phi, estimate = interaction.shared_scores(counts, cells.modelled, k)
        return cls(phi), Fitted.of(cells, counts, (f, g), estimate)

    def describe(self) -> str:
        """Name the association, for the repr."""
        return f"{plural(self.phi.shape[1], 'mode')} with shared scores"

    def slots(self, cells: CellLayout) -> dict[str, Slot]:
        """Return the parameters that take priors."""
        (layers, x, y), mode = cells.axes, mode_axis(self.phi.shape[1])
        return {
            "phi": Slot((layers, mode), takes_prior_scale=True),
            "x_factors": Slot((basis_axis(x), mode)),
            "y_factors": Slot((basis_axis(y), mode)),
        }

    def add(self, builder: Builder, cells: CellLayout, fitted: Fitted) -> Tensor:
        """Add the parameters, and return the log-odds over (layer, x, y)."""
        k, scores, is_clear = self.phi.shape[1], [], not self.caveats(cells, fitted)
        for side, axis, basis in zip("xy", cells.axes[1:], (fitted.f, fitted.g), strict=True):
            key, size = f"{side}_factors", basis.shape[1]
            factors = builder.prior(key, pm.Normal, start=np.eye(size, k) * np.sqrt(size))
            standard = pt.dot(basis, orthonormalised(factors, k)[0])
            scores.append(builder.derived(f"{side}_scores", standard, axis, mode_axis(k)))
            if is_clear and key not in builder.priors:
                start = np.eye(size, k) * np.log(size) / 2
                builder.charts.append(Chart([factors.name], [start], partial(_place, size, k)))
        phi = builder.prior("phi", pm.Normal, sigma=builder.scale_or(_PRIOR_SCALE), start=self.phi)
        if is_clear:
            builder.precondition("phi")
        else:
            builder.target_accept = 0.95
        products = (scores[0][:, None] * scores[1]).reshape((-1, k))
        return pt.dot(phi, products.T).reshape(cells.shape)

    def log_odds(self, draws: Draws) -> LogOdds:
        """Return the association under each draw."""
        phi, x, y = draws["phi"], draws["x_scores"], draws["y_scores"]
        return lambda batch, layers, xs: (phi[batch][:, layers] * x[batch][:, xs]) @ y[batch].mT

    def canonical(self, draws: Draws, cells: CellLayout, fitted: Fitted) -> dict[str, Quantity]:
        """Order each draw's modes by strength, and turn their scores towards the estimate."""
        k, sizes, phi = self.phi.shape[1], fitted.counts.sum(axis=(1, 2)), draws["phi"]
        order, mode = np.argsort(-(sizes @ phi**2), axis=1, kind="stable")[:, None], mode_axis(k)
        phi, found = np.take_along_axis(phi, order, axis=2), {}
        estimates = fitted.f[:, :k], fitted.g[:, :k]
        marginals = interaction.margins(fitted.counts)
        sides = zip(("x_scores", "y_scores"), cells.axes[1:], estimates, marginals, strict=True)
        for key, axis, closed, marginal in sides:
            scores, root = np.take_along_axis(draws[key], order, axis=2), np.sqrt(marginal)[:, None]
            signs = aligned(root * scores, root * closed)
            phi, found[key] = phi * signs, Quantity(scores * signs, [axis, mode], "score", closed)
        axes = [cells.axes[0], mode]
        return {"phi": Quantity(phi, axes, "intrinsic association", self.phi), **found}

    def caveats(self, cells: CellLayout, fitted: Fitted) -> tuple[str, ...]:
        """Name a mode that is near the noise."""
        sizes = (fitted.counts * cells.modelled).sum(axis=(1, 2))
        noise = noise_edge((cells.shape[1] - 1, cells.shape[2] - 1), sizes.sum())
        weak = np.flatnonzero(np.sqrt(sizes @ self.phi**2 / sizes.sum()) < 2 * noise)
        finding = f"is under twice the noise floor ({noise:.2g}), so its scores are poorly known."
        return tuple(f"Mode {mode + 1} {finding}" for mode in weak[:1])


class Unidiff(NamedTuple):
    """One pattern, in a `basis` over (cell, number), and its estimate."""

    basis: np.ndarray
    pattern: np.ndarray
    strengths: np.ndarray

    @classmethod
    def fit(cls, cells: CellLayout, counts: np.ndarray) -> tuple[Unidiff, Fitted]:
        """Find the point estimate."""
        if (size := counts[0].size) > _MOST_CELLS:
            raise ValueError(
                f"layers='unidiff' takes up to {_MOST_CELLS:,} cells in a layer; got {size:,}. "
                "Pool labels, or use layers='scale'."
            )
        check_dense("The model", (len(counts) + 4, size, size), "Pool labels or layers")
        check_pattern_identified(cells)
        basis = interaction.pattern_basis(counts, cells.modelled)
        pattern, strengths, estimate = interaction.shared_pattern(counts, cells.modelled, basis)
        no_scores = np.zeros((cells.shape[1], 0)), np.zeros((cells.shape[2], 0))
        return cls(basis, pattern, strengths), Fitted.of(cells, counts, no_scores, estimate)

    def describe(self) -> str:
        """Name the association, for the repr."""
        return "one pattern (UNIDIFF)"

    def slots(self, cells: CellLayout) -> dict[str, Slot]:
        """Return the parameters that take priors."""
        pattern = Slot((numbered("pattern_basis", len(self.pattern)),), takes_prior_scale=True)
        return {"pattern": pattern, "log_strength": Slot(cells.layers)}

    def add(self, builder: Builder, cells: CellLayout, fitted: Fitted) -> Tensor:
        """Add the parameters, and return the log-odds over (layer, x, y)."""
        sigma, (layers, x, y) = builder.scale_or(_PRIOR_SCALE), cells.axes
        pattern = builder.prior("pattern", pm.Normal, sigma=sigma, start=self.pattern)
        logs = builder.prior("log_strength", pm.ZeroSumNormal, start=np.log(self.strengths))
        strength = builder.derived("strength", pt.exp(logs - logs[0]), layers)
        first = pt.exp(logs[0]) * pt.dot(self.basis, pattern).reshape(cells.shape[1:])
        builder.precondition("pattern", "log_strength")
        return strength[:, None, None] * builder.derived("interaction", first, x, y)

    def log_odds(self, draws: Draws) -> LogOdds:
        """Return the association under each draw."""
        strength, first = draws["strength"], draws["interaction"]
        return lambda batch, layers, xs: strength[batch][:, layers, None] * first[batch][:, xs]

    def canonical(self, draws: Draws, cells: CellLayout, fitted: Fitted) -> dict[str, Quantity]:
        """Return the strengths and the pattern, in units of the first layer."""
        relative, title = self.strengths / self.strengths[0], "log-odds in the first layer"
        strength = Quantity(draws["strength"], cells.layers, "relative strength", relative)
        first = Quantity(draws["interaction"], cells.axes[1:], title, fitted.log_odds[0])
        return {"strength": strength, "interaction": first}

    def caveats(self, cells: CellLayout, fitted: Fitted) -> tuple[str, ...]:
        """Say if the first layer is too weak to measure the others by."""
        expected = interaction.independence(fitted.counts)[0] * cells.modelled[0]
        if np.sum(expected * fitted.log_odds[0] ** 2) > 16:
            return ()
        return (
            "The first layer's association is near the noise. Each layer's strength is relative to "
            "it, so all are uncertain.",
        )


def build(
    settings: PartOptions, table: TableModel, term: Scale | Unidiff
) -> LayeredAssociationPart:
    """Add the model."""
    cells, fitted = table.cells, table.fitted
    builder = table.builder(settings, term.slots(cells), *_KEYS)
    facts = table.observe(builder, term.add(builder, cells, fitted), term.describe())
    weights = interaction.independence(fitted.counts)
    dependence = float(np.sqrt(np.average(fitted.log_odds**2, weights=weights)))
    return LayeredAssociationPart(builder, facts, dependence, cells, fitted, term)


@dataclass(frozen=True, eq=False, repr=False)
class LayeredAssociationPart(TablePart):
    """From `association` with ``by=``.

    With ``layers="scale"`` its canonical quantities are ``phi``, over (layer, mode), and the
    ``x_scores`` and ``y_scores``, orthonormal under the pooled margins. With ``"unidiff"`` they are
    each layer's ``strength`` over that of the first, and the first layer's ``interaction``. Both
    have each layer's ``intercept``, and its ``diagonal`` if that is free.

    `check` takes the count of each cell, the calibration and the dispersion.
    """

    _term: Scale | Unidiff

    def predict(
        self, idata: DrawsLike, x: ColumnOrName, *, by: ColumnOrName, average: bool = False
    ) -> xr.DataArray:
        """Return P(y|x) in some layers. It is 0 in cells that are excluded.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        x, by : DataArray, Series, array, list or one label
            Labels of x and of the layers. DataArrays broadcast. A missing value gives NaN.
        average : bool
            Whether to return the mean over the draws, which takes far less memory.

        Returns
        -------
        DataArray
            Over ``chain``, ``draw``, the labels' dimensions and y.
        """
        return self._predict(idata, x, by, average)

    def set_data(
        self,
        x: JointLike,
        y: ColumnLike | None = None,
        *,
        by: ColumnOrName = None,
        weights: ColumnLike | None = None,
    ) -> None:
        """Give the model another table or other records, whose labels are among those fitted.

        With labels of x and their layers alone, the model can only predict.
        """
        self._set_data(x, y, by, weights)

    def plot(self, idata: DrawsLike, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the strength of the association in each layer: ``phi`` by mode, or ``strength``.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        prob : float
            The mass of the thin intervals. The thick ones hold half.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from ...plot.models import layer_strengths

        quantity = next(iter(self._canonical(Draws(idata, self._builder)).values()))
        values, is_relative = np.atleast_3d(quantity.values), isinstance(self._term, Unidiff)
        prob = as_probability("prob", prob)
        return layer_strengths(values, self._cells.axes[0], is_relative, prob, ax)

    def _log_odds(self, draws: Draws) -> LogOdds:
        return self._term.log_odds(draws)

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        association = self._term.canonical(draws, self._cells, self._fitted)
        return association | self._margin_quantities(draws)

    def _caveats(self) -> tuple[str, ...]:
        return self._term.caveats(self._cells, self._fitted)

    def _gap_at(self, scale: float) -> float:
        raise TypeError("An association with by= cannot be swept. Sweep its layers one by one.")

    def _state(self) -> State:
        return super()._state() | self._term._asdict()

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        term = restore_fields(Scale if "phi" in state else Unidiff, state)
        return build(settings, TableModel.restore(state), term)


def _place(n: int, k: int, free: Tensor) -> tuple[list[Tensor], Tensor]:
    """Parameterise factors as L U. The scores depend on L alone, and U has only its prior."""
    lower, upper, logs = triangles(free, n, k)
    return [pt.dot(lower, upper)], pt.dot(logs, n - np.arange(k))
