"""What the association models share: each layer's margins and diagonal, and the likelihood."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.messages import plural
from ...core.options import check_dense
from ...inputs.columns import as_column
from ...inputs.features import Rows, rows_like
from ...inputs.layout import Layout
from ...labels.alphabet import Alphabet, numbered
from ...labels.encoding import positions_in
from ...local.results import rms_gap
from .. import categorical
from ..building.builder import Builder, PartOptions, Tensor
from ..building.priors import PRIOR_SD, Slot
from ..categorical import Counted
from ..diagnostics.checks import CheckFamily, Statistics
from ..diagnostics.comparison import Assessment
from ..diagnostics.loo import Pointwise
from ..part import Part
from ..sampling.draws import Draws, Quantity, batches
from ..saving import State, restore_fields
from .cells import CellLayout
from .entries import read_entries
from .interaction import NEVER, Estimate, independence, margins

_NOT_IN_GAP = ("intercept", "diagonal", "sigma")
_NOT_LOCAL = "This model has no local closed form, so maximum likelihood stands in for one."

# The association over (draw, row, y), for some draws, and for rows given by their layer and x.
LogOdds = Callable[[slice, np.ndarray, np.ndarray], np.ndarray]


class Fitted(NamedTuple):
    """A table's counts over (layer, x, y), and the closed form.

    `f` and `g` are complete bases, orthonormal under the pooled margins, that start with its
    scores. `level` is each layer's intercept in `g`, and `diagonal` is over (layer, cell).
    """

    counts: np.ndarray
    f: np.ndarray
    g: np.ndarray
    log_odds: np.ndarray
    level: np.ndarray
    diagonal: np.ndarray

    @classmethod
    def of(
        cls, cells: CellLayout, counts: np.ndarray, scores: Sequence[np.ndarray], estimate: Estimate
    ) -> Self:
        """Put an estimate into the model's coordinates."""
        px, py = margins(counts)
        f, g = map(_complete_basis, scores, (px, py))
        level = (estimate.intercept - np.log(py)) * py @ g
        diagonal = np.zeros((len(counts), 0))
        if cells.diagonal.size:  # half a record keeps an empty cell finite
            expected = estimate.expected(counts, cells.modelled)
            diagonal = np.log((counts + 0.5) / (expected + 0.5))[:, *cells.diagonal]
            diagonal *= ~cells.excluded[:, *cells.diagonal]
        return cls(counts, f, g, estimate.log_odds, level, diagonal)

    @property
    def intercept(self) -> np.ndarray:
        """The intercepts, over (layer, y)."""
        return np.log(margins(self.counts)[1]) + self.level @ self.g.T


class TableModel(NamedTuple):
    """All of an association model but the association: its data, intercepts and likelihood."""

    cells: CellLayout
    counted: Counted
    fitted: Fitted
    per_record: bool
    n_missing: int = 0

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `TablePart._state`. The records are then in the order of the cells."""
        fitted = restore_fields(Fitted, state, "fitted_")
        counts = fitted.counts.reshape(-1, fitted.counts.shape[2])
        used = np.flatnonzero(counts)
        counted = Counted(np.arange(len(counts)), counts, used, counts.ravel()[used])
        return cls(CellLayout.restore(state), counted, fitted, state["per_record"])

    def builder(self, settings: PartOptions, slots: dict[str, Slot], *keys: str) -> Builder:
        """Start a model whose association has these parameters and other variables."""
        cells, counted = self.cells, self.counted
        slots = slots | {"level": Slot((*cells.layers, basis_axis(cells.axes[2])))}
        if cells.diagonal.size:
            slots["diagonal"] = Slot((*cells.layers, cells.diagonal_axis))
        arrays = cells.shaped(counted.outcomes(self.per_record))
        return Builder(settings, slots, [*keys, "intercept", "observed"], arrays, counted)

    def observe(self, builder: Builder, log_odds: Tensor, association: str) -> dict[str, str]:
        """Add the other terms to the association, and the likelihood. Returns the repr's facts."""
        cells, fitted = self.cells, self.fitted
        (_, x, y), layers = cells.axes, slice(None) if cells.is_layered else 0
        level = builder.prior("level", pm.Normal, start=fitted.level[layers])
        intercept = np.log(margins(fitted.counts)[1]) + pt.dot(level, fitted.g.T)
        logits = log_odds + builder.derived("intercept", intercept, *cells.layers, y)[..., None, :]
        model = f"{y.name} given {x.name}"
        model += "".join(f" in {len(axis)} layers of {axis.name}" for axis in cells.layers)
        model += f", {association}"
        if cells.diagonal.size:
            start = fitted.diagonal[layers]
            extra = builder.prior("diagonal", pm.Normal, sigma=PRIOR_SD, start=start)
            rows, columns = np.eye(len(x))[cells.diagonal[0]], np.eye(len(y))[cells.diagonal[1]]
            logits += pt.dot(extra, rows)[..., None] * (rows.T @ columns)
            model += ", a free diagonal"
        if cells.excluded.any():
            logits += NEVER * cells.excluded[layers]
            model += f", {plural(int(cells.excluded.sum()), 'cell')} excluded"
        builder.precondition("level", "diagonal")
        if self.per_record:
            positions = builder.checked(builder.data("rows", "record"), len(x) * cells.shape[0])
            logits = logits.reshape((-1, len(y)))[positions]
        return {
            "model": model,
            "records": categorical.describe_records(fitted.counts.sum(), self.n_missing),
            "likelihood": categorical.observe_outcomes(builder, logits, *cells.layers, x, y),
        }


@dataclass(frozen=True, eq=False, repr=False)
class TablePart(Part):
    """A part that models P(y|x) in each layer of a table."""

    _cells: CellLayout
    _fitted: Fitted
    _saves_records = True

    def _predict(self, idata: Any, x: Any, by: Any, average: bool) -> xr.DataArray:
        draws, (layers, xs, rows) = Draws(idata, self._builder), self._read_rows(x, by)
        logits = self._logits(draws, layers, xs)
        return categorical.predict_classes(logits, draws, rows, self._cells.axes[2], average)

    def _set_data(self, x: Any, y: Any, by: Any, weights: Any) -> None:
        cells, per_record = self._cells, "rows" in self.variables
        is_table = isinstance(x, dict) or (np.ndim(x) != 1 and not isinstance(x, str))
        if y is not None or is_table:
            by = cells.axes[0].name if y is None and cells.is_layered and by is None else by
            if cells.is_layered and by is None:
                raise TypeError(f"Give each record's {cells.axes[0].name!r} as by=.")
            entries = read_entries(x, y, by, weights, "raise", bool(cells.excluded.any()))
            counted = cells.count(entries.oriented(*cells.axes[1:]))
            categorical.require_counts(counted.repeats)
            self._builder.set_data(cells.shaped(counted.outcomes(per_record)), counted)
            return
        layers, xs, _ = self._read_rows(x, by)
        if min(layers.min(), xs.min()) < 0:
            raise ValueError("The labels have missing values. Drop those records.")
        n_layers, n_x, n_y = cells.shape
        arrays = categorical.unknown_outcomes(layers * n_x + xs, (n_layers * n_x, n_y), per_record)
        self._builder.set_data(cells.shaped(arrays), None)

    def _read_rows(self, x: Any, by: Any) -> tuple[np.ndarray, np.ndarray, Rows]:
        """Return the layer and the x of each record, with −1 for a gap, and the records' layout."""
        layer_axis, x_axis, _ = self._cells.axes
        x, by = x_axis.wrap_tuple_label(x), layer_axis.wrap_tuple_label(by)
        values, shape = as_column(x, x_axis.name)
        xs, rows = positions_in(x_axis, values, ""), rows_like(x, shape)
        if not self._cells.is_layered:
            return np.zeros_like(xs), xs, rows
        if by is None:
            raise TypeError(f"Give each record's {layer_axis.name!r} as by=, or one for all.")
        values, layer_shape = as_column(by, layer_axis.name)
        layers = positions_in(layer_axis, values, "")
        if shape == () or layer_shape == ():
            rows = rows_like(by, layer_shape) if shape == () else rows
            layers, xs = np.broadcast_arrays(layers, xs)
            return layers, xs, rows
        if isinstance(x, xr.DataArray) and isinstance(by, xr.DataArray):
            x, by = xr.broadcast(*xr.align(x, by, join="exact"))
            layers, xs, _ = self._read_rows(x.values.ravel(), by.values.ravel())
            return layers, xs, rows_like(x, x.shape)
        layout = Layout({"x": x, "by": by})
        rows = rows_like(layout.template(), layout.shape)
        return layout.spread("by", layers), layout.spread("x", xs), rows

    def _by_layer(self, draws: Draws, key: str) -> np.ndarray:
        return draws[key] if self._cells.is_layered else draws[key][:, None]

    def _every_row(self) -> tuple[np.ndarray, np.ndarray]:
        n_layers, n_x, _ = self._cells.shape
        return np.divmod(np.arange(n_layers * n_x), n_x)

    def _logits(self, draws: Draws, layers: np.ndarray, xs: np.ndarray) -> categorical.Logits:
        """Return the logits of some rows, with NaN for −1."""
        cells, log_odds = self._cells, self._log_odds(draws)
        intercept = self._by_layer(draws, "intercept")
        fixed = np.where((layers < 0) | (xs < 0), np.nan, 0)[:, None]
        fixed = fixed + NEVER * cells.excluded[layers, xs]
        rows, free = np.nonzero(xs[:, None] == cells.diagonal[0])
        diagonal = self._by_layer(draws, "diagonal") if len(rows) else None

        def logits(batch: slice) -> np.ndarray:
            values = log_odds(batch, layers, xs) + intercept[batch][:, layers] + fixed
            if diagonal is not None:
                values[:, rows, cells.diagonal[1][free]] += diagonal[batch][:, layers[rows], free]
            return values

        return logits

    def _margin_quantities(self, draws: Draws) -> dict[str, Quantity]:
        cells, fitted = self._cells, self._fitted
        axes = [*cells.layers, cells.axes[2]]
        found = {"intercept": Quantity(draws["intercept"], axes, "softmax bias", fitted.intercept)}
        if cells.diagonal.size:
            axes, title = [*cells.layers, cells.diagonal_axis], "extra log-odds of the diagonal"
            found["diagonal"] = Quantity(draws["diagonal"], axes, title, fitted.diagonal)
        return found

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        cells, fitted, rows = self._cells, self._fitted, self._every_row()
        log_odds, size = self._log_odds(draws), fitted.counts.size
        total = sum(log_odds(batch, *rows).sum(axis=0) for batch in batches(len(draws), size))
        mean = np.reshape(total / len(draws), cells.shape)
        local = fitted.log_odds + fitted.intercept[:, None] + NEVER * cells.excluded
        local[:, *cells.diagonal] += fitted.diagonal
        logits, mass = self._logits(draws, *rows), fitted.counts.sum(axis=2).ravel()
        divergence = categorical.predictive_kl(logits, len(draws), np.vstack(local), mass)
        parameters = tuple(key for key in quantities if key not in _NOT_IN_GAP)
        is_local = not cells.is_layered and cells.modelled.all()
        caveats = self._caveats() if is_local else (_NOT_LOCAL, *self._caveats())
        gap = self._gap(fitted.log_odds, mean)
        return Assessment("logits", parameters, gap, divergence, caveats)

    def _gap(self, local: np.ndarray, exact: np.ndarray) -> float:
        root = np.sqrt(independence(self._fitted.counts) * self._cells.modelled)
        root /= np.sqrt(self._fitted.counts.sum())
        return rms_gap(root * local, root * exact)

    def _pointwise(self, draws: Draws, records: Counted, conditional: bool) -> Pointwise:
        return records.pointwise(self._logits(draws, *self._every_row()), draws)

    def _replicate(self, draws: Draws, records: Counted, rng: np.random.Generator) -> Statistics:
        cells, logits = self._cells, self._logits(draws, *self._every_row())
        kept = ~cells.excluded.ravel()
        check_dense("The check", (4, len(draws), len(kept)), "Use fewer replicates")
        labels = product(*(axis.labels for axis in (*cells.layers, *cells.axes[1:])))
        names = [", ".join(map(str, cell)) for cell in compress(labels, kept)]
        rows = np.flatnonzero(kept) // cells.shape[2]
        each = CheckFamily(
            "cells", names, lambda table, _: table.ravel()[kept], rows, are_counts=True
        )
        families = [each, *records.fit_families(logits, draws, cells.axes[2])]
        return Statistics(families, records.counts, records.replicates(logits, draws, rng))

    def _state(self) -> State:
        per_record = "rows" in self._builder.variables
        fitted = {f"fitted_{key}": values for key, values in self._fitted._asdict().items()}
        return {**self._cells.state(), **fitted, "per_record": per_record}

    @abstractmethod
    def _log_odds(self, draws: Draws) -> LogOdds: ...

    @abstractmethod
    def _caveats(self) -> tuple[str, ...]: ...


def basis_axis(axis: Alphabet) -> Alphabet:
    """Return the dimension of a complete basis of a variable."""
    return numbered(f"{axis.name}_basis", len(axis) - 1)


def _complete_basis(features: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """Extend features to a basis of all centred functions, orthonormal under the marginal."""
    root = np.sqrt(marginal)[:, None]
    vectors, _ = np.linalg.qr(np.hstack([root, root * features]), mode="complete")
    return np.hstack([features, vectors[:, 1 + features.shape[1] :] / root])
