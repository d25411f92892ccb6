"""Softmax with learned features, which is Goodman's RC(k) association model."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from scipy.sparse.linalg import svds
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
from ..building.builder import Arrays, PartOptions
from ..building.factors import SHRINKAGE_SCALE, Factors, Form
from ..building.priors import Priors
from ..part import Part
from ..sampling.approximation import Approximation
from ..sampling.draws import Draws, DrawsLike, Quantity, batches
from ..saving import State, restore_fields
from . import interaction, layered, sparse
from .cells import MOST_DENSE_LABELS, lay_out
from .entries import read_entries
from .identification import check_scores_identified
from .labelwise import Factored, fit_labelwise
from .scores import canonical_scores
from .table_part import Fitted, LogOdds, TableModel, TablePart

_KEYS = ("raw_x", "raw_y", "phi", "x_scores", "y_scores", "sigma")
_LABELWISE = 50  # labels of each variable, from which importance sampling stands no chance
_LANCZOS = 40  # labels for each mode, from which a whole SVD is slower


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
    form: Form | Literal["sparse"] = "auto",
    weights: ColumnLike | None = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    priors: Priors = None,
    prior_scale: float | None = None,
    per_record: bool = False,
) -> "AssociationPart | layered.LayeredAssociationPart | sparse.SparseAssociationPart":
    """Add the model P(y|x) ∝ exp(b(y) + Σ φᵢ aᵢ(x) cᵢ(y)), whose scores a and c are learned.

    Locally φ, a and c are σ, f and g. With `by`, each layer has its own b, and its own strength of
    an association that all layers share.

    Parameters
    ----------
    x, y : Joint, Modes or table; or labels for each record
        Each variable may have up to 2,000 labels, and in the sparse form the table may have two
        billion cells. Labels with no records are left out.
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
    form : {"auto", "shrinkage", "anchored", "sparse"}
        Without `by`. ``"shrinkage"`` gives each mode a scale, so that modes that are noise fade.
        ``"anchored"`` holds the scores of x near f. It samples faster, but overstates weak modes.
        ``"sparse"`` also shrinks, with the same prior for every label's scores, and never forms
        the whole table. It takes no `exclude`, `diagonal` or `per_record`, and does not run on JAX.
        ``"auto"`` is sparse past 2,000 labels. Otherwise it anchors if every mode is far above the
        noise and ``scale`` has no prior.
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
        summing to zero. In the sparse form the factors and ``level`` are over the labels
        themselves, and ``level`` has sd 10.
    prior_scale : float, optional
        The sd of the default prior on the size of the association: 0.3 in the shrinkage and
        sparse forms, and otherwise 0.5, if not given.
    per_record : bool
        Whether to observe each record's y, or the counts for each x.

    Returns
    -------
    AssociationPart, LayeredAssociationPart or SparseAssociationPart

    Examples
    --------
    >>> part = mp.models.association(mp.datasets.caith(), n_modes=1)
    >>> list(part.initvals)
    ['association_x_factors', 'association_y_factors', 'association_level']
    >>> part.canonical(part.sample())["phi"]  # doctest: +SKIP
    """
    check_choice("layers", layers, ("scale", "unidiff"))
    check_choice("form", form, ("auto", "shrinkage", "anchored", "sparse"))
    check_choice("diagonal", diagonal, (None, "free"))
    if by is None and layers != "scale":
        raise ValueError("layers= says how layers differ, so it needs by=.")
    if by is not None and form != "auto":
        raise ValueError("form cannot be combined with by. Set the prior with prior_scale=.")
    if layers == "unidiff" and n_modes is not None:
        raise ValueError("n_modes cannot be combined with layers='unidiff', whose pattern is free.")
    entries = read_entries(x, y, by, weights, missing, exclude is not None)
    settings = PartOptions(name, priors, prior_scale)
    is_plain = by is None and exclude is None and diagonal is None and not per_record
    is_large = max(map(len, entries.used())) > MOST_DENSE_LABELS
    if form == "sparse" or (form == "auto" and is_plain and is_large):
        if not is_plain:
            raise ValueError(
                "form='sparse' cannot be combined with exclude, diagonal or per_record."
            )
        crosstab, records = sparse.read(entries, n)
        closed = sparse.ClosedForm.of(crosstab, _rank(x, crosstab, n_modes, 2))
        return sparse.build(settings, closed, records, entries.sample.n_missing)

    cells, counted = lay_out(entries, by is not None, exclude, diagonal == "free", n)
    counts = counted.counts.reshape(cells.shape)
    pooled = Crosstab(cells.axes[1:], Table.from_dense(counts.sum(axis=0)), entries.sample)
    k, n_missing = _rank(x, pooled, n_modes, 2 if by is None else 1), entries.sample.n_missing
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


def _rank(source: object, crosstab: Crosstab, n_modes: int | None, usual: int) -> int:
    """Read ``n_modes=``. Without it, take as many modes as were given, or else the `usual`."""
    if n_modes is None:
        given = fit_behind(source)
        n_modes = (
            min(usual, max(crosstab.table.most_modes, 1)) if given is None else len(given.sigma)
        )
    return count_table_modes(crosstab, as_integer("n_modes", n_modes))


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

    `check` takes the count of each cell, the calibration and the dispersion.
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
        marginals, sigma = interaction.margins(self._fitted.counts), self._factors.sigma
        implied = self._implied_sigma(draws), [mode_axis(len(sigma))], "modal correlation", sigma
        return {
            **canonical_scores(draws, self._cells.axes[1:], marginals, self._features, sigma),
            **self._margin_quantities(draws),
            "sigma": Quantity(*implied),
        }

    def _approximate(self, n_draws: int, rng: np.random.Generator) -> Approximation:
        builder, (counts, f, g, *_) = self._builder, self._fitted
        is_plain = self._factors.form == "shrinkage" and self._cells.modelled.all()
        is_large = min(self._factors.sizes) >= _LABELWISE
        if not (is_large and is_plain and builder.has_default_model):
            return super()._approximate(n_draws, rng)
        # Independent factors in orthonormal bases are independent scores, wider for rare labels.
        (px, py), (n_x, n_y) = interaction.margins(counts), self._factors.sizes
        table, width = (
            Table.from_dense(builder.current_records().counts),
            builder.scale_or(SHRINKAGE_SCALE),
        )
        fit = fit_labelwise(table, self._features[0], (n_x * px, n_y * py), float(width))

        def variables(factored: Factored) -> Arrays:
            x, y, intercept = factored
            return {
                "x_factors": np.sqrt(n_x) * (f.T * px) @ x,
                "y_factors": np.sqrt(n_y) * (g.T * py) @ y / fit.y.scale,
                "level": (intercept - np.log(py)) * py @ g,
            }

        return fit.approximation(builder, (px, py), variables, n_draws, rng)

    def _implied_sigma(self, draws: Draws) -> np.ndarray:
        log_odds, intercept = self._log_odds(draws), draws["intercept"][:, None]
        (px, _), found = interaction.margins(self._fitted.counts), []
        for batch in batches(len(draws), self._fitted.counts.size):
            conditional = normalised_exp(log_odds(batch, *self._every_row()) + intercept[batch])
            py = np.maximum(px @ conditional, 1e-300)[:, None]
            cdm = np.sqrt(px)[:, None] * (conditional - py) / np.sqrt(py)
            found.append(_largest_singular_values(cdm, self._factors.n_modes))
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


def _largest_singular_values(matrices: np.ndarray, k: int) -> np.ndarray:
    if min(matrices.shape[1:]) < _LANCZOS * k:
        return np.linalg.svd(matrices, compute_uv=False)[:, :k]
    found = [svds(matrix, k, tol=1e-6, return_singular_vectors=False, rng=0) for matrix in matrices]
    return -np.sort(-np.array(found))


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
