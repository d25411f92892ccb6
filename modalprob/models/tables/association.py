"""Softmax with learned features, which is Goodman's RC(k) association model."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from scipy.special import log_softmax

from ...core.arguments import as_integer, check_choice
from ...core.messages import plural, warns_once
from ...core.types import ColumnLike, ColumnOrName, TableLike
from ...inputs.sample import SampleSize
from ...inputs.variables import Missing
from ...labels.alphabet import mode_axis
from ...local.information import scaled_counts
from ...local.moments import minimise
from ...local.numerics import normalised_exp
from ...local.types import JointLike
from ...methods.pair.sources import fit_behind
from ...methods.pair.tables import count_table_modes, plain_modes
from ...sums.crosstab import Crosstab
from ...sums.table import Table
from ..building.builder import PartOptions
from ..building.factors import Factors, Form, aligned
from ..building.priors import Priors
from ..part import Part
from ..sampling.draws import Draws, DrawsLike, Quantity, batches
from ..saving import State, restore_fields
from . import interaction, layered
from .cells import lay_out
from .entries import read_entries
from .identification import check_scores_identified
from .table_part import Fitted, LogOdds, TableModel, TablePart

_KEYS = ("raw_x", "raw_y", "phi", "x_scores", "y_scores", "sigma")


@warns_once
def association(
    x: JointLike,
    y: ColumnLike | None = None,
    *,
    n_modes: int | None = None,
    by: ColumnOrName = None,
    layers: layered.LayerModel = "scale",
    diagonal: Literal["free"] | None = None,
    exclude: TableLike | None = None,
    name: str = "association",
    form: Form = "auto",
    weights: ColumnLike | None = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    priors: Priors = None,
    prior_scale: float | None = None,
    per_record: bool = False,
) -> "AssociationPart | layered.LayeredAssociationPart":
    """Add the model P(y|x) ∝ exp(b(y) + Σ φᵢ aᵢ(x) cᵢ(y)), whose scores a and c are learned.

    Locally φ, a and c are σ, f and g. With `by`, each layer has its own b, and its own strength of
    an association that all layers share.

    Parameters
    ----------
    x, y : Joint, Modes or table; or labels for each record
        Each variable may have up to 2,000 labels. Those with no records are left out.
    n_modes : int, optional
        The rank. By default, as many modes as were given, or else two; with `by`, one.
    by : str or labels, optional
        The layers: a dimension of a three-way DataArray, a name for the first axis of an array or
        for the keys of a dict of tables, or a label for each record.
    layers : {"scale", "unidiff"}
        ``"scale"`` is RC(k)-L: the scores are shared and orthonormal, and each layer has its own φ.
        ``"unidiff"`` multiplies one free pattern ψ(x, y), of up to 1,600 cells, by a positive
        strength for each layer.
    diagonal : {"free"}, optional
        Gives a parameter to each cell, in each layer, whose x and y have the same label.
    exclude : DataArray, DataFrame or array of bool, optional
        Cells to leave out, over (x, y) or (layer, x, y). They may hold NaN. The model is then of
        the other cells alone, and is refused if those do not identify it.
    name : str
        The prefix of the variables.
    form : {"auto", "shrinkage", "anchored"}
        Without `by`. ``"shrinkage"`` gives each mode a scale, so that modes that are noise fade.
        ``"anchored"`` holds the scores of x near f. It samples faster, but overstates weak modes.
        ``"auto"`` anchors if every mode is far above the noise and ``scale`` has no prior.
    weights, missing
        For records; see `modalprob.count`.
    n : float or "effective", optional
        The sample size that weights, or a table that is not of counts, stand for.
    priors : dict, optional
        For ``x_factors``, ``y_factors`` and ``level``: the scores and the bias in orthonormal bases
        that start with the modes, standard normal by default. Under shrinkage also for ``scale``,
        which is about φ and half-normal by default. For a free ``diagonal``, normal with sd 2.5.
        RC-L has ``phi``, normal; its factors are orthonormalised. In place of the factors UNIDIFF
        has ``pattern``, normal in an orthonormal basis, and ``log_strength``, standard normal and
        summing to zero.
    prior_scale : float, optional
        The sd of the default prior on the size of the association: 0.3 under shrinkage, and
        otherwise 0.5, if not given.
    per_record : bool
        Whether to observe each record's y, or the counts for each x.

    Returns
    -------
    AssociationPart or LayeredAssociationPart

    Examples
    --------
    >>> part = mp.models.association(mp.datasets.caith(), n_modes=1)
    >>> list(part.initvals)
    ['association_x_factors', 'association_y_factors', 'association_level']
    >>> part.canonical(part.sample())["phi"]  # doctest: +SKIP
    """
    check_choice("layers", layers, ("scale", "unidiff"))
    check_choice("diagonal", diagonal, (None, "free"))
    if by is None and layers != "scale":
        raise ValueError("layers= says how layers differ, so it needs by=.")
    if by is not None and form != "auto":
        raise ValueError("form cannot be combined with by. Set the prior with prior_scale=.")
    if layers == "unidiff" and n_modes is not None:
        raise ValueError("n_modes cannot be combined with layers='unidiff', whose pattern is free.")
    entries = read_entries(x, y, by, weights, missing, exclude is not None)
    cells, counted = lay_out(entries, by is not None, exclude, diagonal == "free", n)
    counts, settings = counted.counts.reshape(cells.shape), PartOptions(name, priors, prior_scale)
    pooled = Crosstab(cells.axes[1:], Table.from_dense(counts.sum(axis=0)), entries.sample)
    if n_modes is None:
        usual = min(2, max(pooled.table.most_modes, 1)) if by is None else 1
        n_modes = usual if (given := fit_behind(x)) is None else len(given.sigma)
    k = count_table_modes(pooled, as_integer("n_modes", n_modes))
    n_missing = entries.sample.n_missing
    if by is not None:
        if len(counts) < 2:
            raise ValueError(f"{cells.axes[0].name!r} has only one layer with records. Drop by=.")
        fit = partial(layered.Scale.fit, k=k) if layers == "scale" else layered.Unidiff.fit
        term, fitted = fit(cells, counts)
        return layered.build(
            settings, TableModel(cells, counted, fitted, per_record, n_missing), term
        )

    if cells.modelled.all():
        modes = plain_modes(pooled, min(pooled.table.shape))
        (f, g), spectrum = (side.features for side in modes.sides), modes.sigma
        log_odds = f[:, :k] * spectrum[:k] @ g[:, :k].T
        estimate = interaction.Estimate(log_odds[None], np.log(modes.sides[1].marginal)[None])
    else:
        check_scores_identified(cells, k)
        f, g, phi, estimate = interaction.shared_scores(counts, cells.modelled, k)
        (rest,) = interaction.residuals(counts, cells.modelled, estimate)
        spectrum = np.append(phi, np.linalg.norm(rest, 2))
    fitted = Fitted.of(cells, counts, (f, g), estimate)
    sizes, size = (len(f) - 1, len(g) - 1), counts[cells.modelled].sum()
    factors = Factors.choose(form, spectrum, k, sizes, size, priors)
    return _build(settings, TableModel(cells, counted, fitted, per_record, n_missing), factors)


def _build(settings: PartOptions, table: TableModel, factors: Factors) -> "AssociationPart":
    (_, x, y), mode = table.cells.axes, mode_axis(factors.n_modes)
    builder = table.builder(settings, factors.slots((x.name, y.name)), *_KEYS)
    a, b = factors.add(builder)
    raw_x = builder.derived("raw_x", pt.dot(table.fitted.f, a), x, mode)
    raw_y = builder.derived("raw_y", pt.dot(table.fitted.g, b), y, mode)
    words = f"{plural(factors.n_modes, 'mode')}, {factors.form}"
    facts = table.observe(builder, pt.dot(raw_x, raw_y.T), words)
    dependence = float(np.linalg.norm(factors.sigma))
    return AssociationPart(builder, facts, dependence, table.cells, table.fitted, factors)


@dataclass(frozen=True, eq=False, repr=False)
class AssociationPart(TablePart):
    """From `association`.

    Its canonical quantities are ``phi``, ``x_scores`` and ``y_scores``, the SVD of each draw's
    logits under the marginals, with the signs of the modes; ``intercept``; a free ``diagonal``; and
    ``sigma``, from the joint that each draw's scores and intercept imply.

    `check` takes the count of each cell.
    """

    _factors: Factors

    def predict(self, idata: DrawsLike, x: ColumnOrName, *, average: bool = False) -> xr.DataArray:
        """Return P(y|x) for labels of x. It is 0 in cells that are excluded.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        x : DataArray, Series, array, list or one label
            A missing value gives NaN.
        average : bool
            Whether to return the mean over the draws, which takes far less memory.

        Returns
        -------
        DataArray
            Over ``chain``, ``draw``, the labels' dimensions and y.
        """
        return self._predict(idata, x, None, average)

    def set_data(
        self, x: JointLike, y: ColumnLike | None = None, *, weights: ColumnLike | None = None
    ) -> None:
        """Give the model another table or other records, whose labels are among those fitted.

        With labels of x alone, the model can only predict.
        """
        self._set_data(x, y, None, weights)

    def _log_odds(self, draws: Draws) -> LogOdds:
        x, y = draws["raw_x"], draws["raw_y"]
        return lambda batch, _, xs: x[batch][:, xs] @ y[batch].mT

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        roots = [np.sqrt(p)[:, None] for p in interaction.margins(self._fitted.counts)]
        x, x_mix = np.linalg.qr(roots[0] * draws["raw_x"])
        y, y_mix = np.linalg.qr(roots[1] * draws["raw_y"])
        x_turn, phi, y_turn = np.linalg.svd(x_mix @ y_mix.mT)
        vectors = np.concatenate([x @ x_turn, y @ y_turn.mT], axis=1)
        vectors *= aligned(vectors, np.vstack(roots) * np.vstack(self._features))
        x, y = np.split(vectors / np.vstack(roots), [len(roots[0])], axis=1)
        (_, x_axis, y_axis), mode = self._cells.axes, mode_axis(self._factors.n_modes)
        (f, g), sigma = self._features, self._factors.sigma
        return {
            "phi": Quantity(phi, [mode], "intrinsic association", sigma),
            "x_scores": Quantity(x, [x_axis, mode], "score", f),
            "y_scores": Quantity(y, [y_axis, mode], "score", g),
            **self._margin_quantities(draws),
            "sigma": Quantity(self._implied_sigma(draws), [mode], "modal correlation", sigma),
        }

    def _implied_sigma(self, draws: Draws) -> np.ndarray:
        log_odds, intercept = self._log_odds(draws), draws["intercept"][:, None]
        (px, _), found = interaction.margins(self._fitted.counts), []
        for batch in batches(len(draws), self._fitted.counts.size):
            conditional = normalised_exp(log_odds(batch, *self._every_row()) + intercept[batch])
            py = np.maximum(px @ conditional, 1e-300)[:, None]
            cdm = np.sqrt(px)[:, None] * (conditional - py) / np.sqrt(py)
            found.append(np.linalg.svd(cdm, compute_uv=False)[:, : self._factors.n_modes])
        return np.concatenate(found)

    @property
    def _features(self) -> list[np.ndarray]:
        return [basis[:, : self._factors.n_modes] for basis in (self._fitted.f, self._fitted.g)]

    def _caveats(self) -> tuple[str, ...]:
        return self._factors.caveats()

    def _gap_at(self, scale: float) -> float:
        if not self._cells.modelled.all():
            raise TypeError("An association with exclude= or diagonal= cannot be swept.")
        (counts,) = self._fitted.counts
        p = scaled_counts(counts, scale) / counts.sum()
        f, g = (features * np.sqrt(scale * self._factors.sigma) for features in self._features)
        return self._gap(f @ g.T, _best_association(p, f, g))

    def _state(self) -> State:
        return super()._state() | self._factors._asdict()

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        return _build(settings, TableModel.restore(state), restore_fields(Factors, state))


def _best_association(p: np.ndarray, f: np.ndarray, g: np.ndarray) -> np.ndarray:
    """Return the best logits of the rank of ``f @ g.T``, starting there, centred both ways."""
    px, py = p.sum(axis=1), p.sum(axis=0)
    roots = np.sqrt(np.concatenate([px, py]))[:, None]

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        x, y = np.split(scaled / roots, [len(p)])
        x[:, -1] = 1  # the last factor carries the intercepts
        logs = log_softmax(x @ y.T + np.log(py), axis=1)
        value, slope = -np.sum(p * logs), px[:, None] * np.exp(logs) - p
        gradient = np.vstack([slope @ y, slope.T @ x]) / roots
        gradient[: len(p), -1] = 0
        return value, gradient

    start = np.column_stack([np.vstack([f, g]), np.zeros(len(roots))]) * roots
    x, y = np.split((minimise(loss, start, 1e-9, 2000) / roots)[:, :-1], [len(p)])
    return (x - px @ x) @ (y - py @ y).T
