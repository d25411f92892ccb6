"""Softmax with learned features, which is Goodman's RC(k) association model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import log_softmax

from ..api.count import count_records
from ..core.arguments import as_integer
from ..core.messages import plural, warns_once
from ..core.options import check_dense
from ..fit.modes import ModesFit
from ..fit.tables import count_table_modes, plain_modes
from ..inputs.columns import as_column
from ..inputs.doubts import check_classes
from ..inputs.features import rows_like
from ..inputs.pairs import pair_inputs, with_pair_names
from ..inputs.reader import read_in_memory
from ..inputs.sample import SampleSize
from ..inputs.variables import Missing
from ..labels.alphabet import mode_axis
from ..labels.encoding import positions_in
from ..local.information import scaled_counts
from ..local.moments import minimise
from ..local.numerics import normalised_exp
from ..local.results import rms_gap
from ..results.sources import as_free_crosstab, fit_behind
from ..sums.crosstab import Crosstab
from ..sums.table import Table
from . import classes
from .builder import Builder, Tensor
from .draws import Draws, Quantity, batches
from .factors import Factors, Form, aligned
from .part import Assessment, Part
from .priors import Priors, Slot

_KEYS = ("raw_x", "raw_y", "intercept", "phi", "x_scores", "y_scores", "sigma", *classes.CLASS_KEYS)
# Each gradient multiplies by a complete basis of each variable.
_MOST_SYMBOLS = 2_000


@warns_once
def association(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    name: str = "association",
    form: Form = "auto",
    weights: Any = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    priors: Priors = None,
    per_record: bool = False,
) -> "AssociationPart":
    """Add the model P(y|x) ∝ exp(b(y) + Σ φᵢ aᵢ(x) cᵢ(y)), whose scores a and c are learned.

    Locally φ, a and c are σ, f and g.

    Parameters
    ----------
    x, y : Joint, Modes or table; or labels for each record
        Each variable may have up to 2,000 symbols. Those with no records are left out.
    n_modes : int, optional
        The rank. By default, as many modes as were given, or else two.
    name : str
        The prefix of the variables.
    form : {"auto", "shrinkage", "anchored"}
        ``"shrinkage"`` gives each mode a scale, so that modes that are noise fade. ``"anchored"``
        holds the scores of x near f. It samples faster, but overstates weak modes.
        ``"auto"`` anchors if every mode is far above the noise and ``scale`` has no prior.
    weights, missing
        For records; see `modalprob.count`.
    n : float or "effective", optional
        The sample size that weights, or a table that is not of counts, stand for.
    priors : dict, optional
        For ``x_factors``, ``y_factors`` and ``level``: the scores and the bias in orthonormal bases
        that start with the modes, standard normal by default. Under shrinkage also for ``scale``,
        which is about φ and half-normal with sd 0.3 by default.
    per_record : bool
        Whether to observe each record's y, as LOO needs, or the counts for each x.

    Returns
    -------
    AssociationPart

    Examples
    --------
    >>> part = mp.models.association(mp.datasets.caith(), n_modes=1)
    >>> list(part.initvals)
    ['association_x_factors', 'association_y_factors', 'association_level']
    >>> part.canonical(part.sample())["phi"]  # doctest: +SKIP
    """
    full_joint, codes = _read(x, y, weights, missing)
    joint = full_joint.without_empty_symbols()
    if max(joint.table.shape) > _MOST_SYMBOLS:
        raise ValueError(
            f"The association model takes up to {_MOST_SYMBOLS:,} symbols of each variable; got "
            f"{joint.table.shape}. Prune the joint, or use softmax(modes.f, joint)."
        )
    if n_modes is None:
        n_modes = x.n_modes if fit_behind(x) else min(2, max(joint.table.most_modes, 1))
    k = count_table_modes(joint, as_integer("n_modes", n_modes))
    are_repeats = n is None and weights is not None and classes.are_counts(codes[2])
    size = joint.total if are_repeats else joint.sample.size(joint.total, n)
    largest = max(joint.table.shape)  # each variable gets a complete basis
    check_dense("The model", (3, largest, largest), "Prune rare symbols")
    table = Table.from_dense(joint.table.to_dense() * (size / joint.total))
    if per_record:
        records = classes.repeated(codes[2] * (size / joint.total), *codes[:2])
        rows, labels = map(np.searchsorted, full_joint.table.support, records)

    modes = plain_modes(joint, min(joint.table.shape))
    sizes = joint.table.shape[0] - 1, joint.table.shape[1] - 1
    factors = Factors.choose(form, modes.sigma, k, sizes, size, priors)
    builder, logits = _parameters(name, priors, modes, factors)
    if per_record:
        index = builder.data("rows", rows.astype(np.int32), "record")
        likelihood = classes.observe_labels(builder, logits[index], labels)
    else:
        likelihood = classes.observe_counts(builder, logits, table, *joint.alphabets)
    facts = {
        "model": f"{joint.dims[1]} given {joint.dims[0]}, {plural(k, 'mode')}, {factors.form}",
        "records": classes.describe_records(size, joint.sample.n_missing),
        "likelihood": likelihood,
    }
    dependence = float(np.linalg.norm(factors.sigma))
    return AssociationPart(builder, facts, dependence, modes, table, factors)


@dataclass(frozen=True, eq=False, repr=False)
class AssociationPart(Part):
    """From `association`.

    Its canonical quantities are ``phi``, ``x_scores`` and ``y_scores``, the SVD of each draw's
    logits under the marginals, with the signs of the modes; ``intercept``; and ``sigma``, from the
    joint that each draw implies.
    """

    _modes: ModesFit
    _table: Table
    _factors: Factors

    def predict(self, idata: Any, x: Any, *, average: bool = False) -> xr.DataArray:
        """Return P(y|x) for labels of x.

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
        draws, (x_axis, y_axis) = Draws(idata, self._builder), self._modes.alphabets
        values, shape = as_column(x_axis.wrap_tuple_label(x), x_axis.name)
        positions = positions_in(x_axis, values, "")
        logits = self._logits(draws, positions)
        return classes.predict_classes(logits, draws, rows_like(x, shape), y_axis, average)

    def _logits(self, draws: Draws, rows: np.ndarray | None = None) -> classes.Logits:
        """Return the logits of some symbols of x, with NaN for −1; by default, of all."""
        x, y, intercept = draws["raw_x"], draws["raw_y"], draws["intercept"]
        rows = np.arange(x.shape[1]) if rows is None else rows
        missing = np.where(rows < 0, np.nan, 0)[:, None]
        return lambda batch: x[batch][:, rows] @ y[batch].mT + intercept[batch, None] + missing

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        roots = [np.sqrt(side.marginal)[:, None] for side in self._modes.sides]
        x, x_mix = np.linalg.qr(roots[0] * draws["raw_x"])
        y, y_mix = np.linalg.qr(roots[1] * draws["raw_y"])
        x_turn, phi, y_turn = np.linalg.svd(x_mix @ y_mix.mT)
        vectors = np.concatenate([x @ x_turn, y @ y_turn.mT], axis=1)
        vectors *= aligned(vectors, np.vstack(roots) * np.vstack(self._features))
        x, y = np.split(vectors / np.vstack(roots), [len(roots[0])], axis=1)
        (x_axis, y_axis), mode = self._modes.alphabets, mode_axis(self._factors.n_modes)
        (f, g), sigma, py = self._features, self._factors.sigma, self._modes.sides[1].marginal
        return {
            "phi": Quantity(phi, [mode], "intrinsic association", sigma),
            "x_scores": Quantity(x, [x_axis, mode], "score", f),
            "y_scores": Quantity(y, [y_axis, mode], "score", g),
            "intercept": Quantity(draws["intercept"], [y_axis], "softmax bias", np.log(py)),
            "sigma": Quantity(self._implied_sigma(draws), [mode], "modal correlation", sigma),
        }

    def _implied_sigma(self, draws: Draws) -> np.ndarray:
        logits, px, found = self._logits(draws), self._modes.sides[0].marginal, []
        for batch in batches(len(draws), len(px) * self._table.shape[1]):
            conditional = normalised_exp(logits(batch))
            py = np.maximum(px @ conditional, 1e-300)[:, None]
            cdm = np.sqrt(px)[:, None] * (conditional - py) / np.sqrt(py)
            found.append(np.linalg.svd(cdm, compute_uv=False)[:, : self._factors.n_modes])
        return np.concatenate(found)

    @property
    def _features(self) -> list[np.ndarray]:
        return [side.features[:, : self._factors.n_modes] for side in self._modes.sides]

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        (f, g), (px, py) = self._features, (side.marginal for side in self._modes.sides)
        mean = np.tensordot(draws["raw_x"], draws["raw_y"], axes=([0, 2], [0, 2])) / len(draws)
        local = f * self._factors.sigma @ g.T
        divergence = classes.predictive_kl(self._logits(draws), len(draws), local + np.log(py), px)
        gap, caveats = self._gap(local, mean), self._factors.caveats()
        return Assessment("logits", ("phi", "x_scores", "y_scores"), gap, divergence, caveats)

    def _gap_at(self, scale: float) -> float:
        p = scaled_counts(self._table.to_dense(), scale) / self._table.total
        f, g = (features * np.sqrt(scale * self._factors.sigma) for features in self._features)
        return self._gap(f @ g.T, _best_association(p, f, g))

    def _gap(self, local: np.ndarray, exact: np.ndarray) -> float:
        root = np.sqrt(np.outer(*(side.marginal for side in self._modes.sides)))
        return rms_gap(root * local, root * exact)


def _read(
    x: Any, y: Any, weights: Any, missing: Missing
) -> tuple[Crosstab, tuple[np.ndarray, ...]]:
    """Return the joint, and the x, y and weight of each record, or of each cell of a table."""
    if y is None:
        if weights is not None:
            raise TypeError("weights= can only be used with records: a table holds its own.")
        joint = as_free_crosstab(x, "The association model")
        return joint, joint.table.cells()
    records = with_pair_names(read_in_memory(pair_inputs(x, y), weights, missing))
    if weights is None:  # weights may count repeats of a record
        for variable in records.variables:
            check_classes(variable.alphabet.name, variable.alphabet.labels, len(records))
    mass = np.ones(len(records)) if records.weights is None else records.weights
    return count_records(records, (0, 0), "drop"), (
        *(variable.values for variable in records.variables),
        mass,
    )


def _parameters(
    name: str, priors: Priors, modes: ModesFit, factors: Factors
) -> tuple[Builder, Tensor]:
    """Add the factors and the bias. Returns the logits over (x, y)."""
    f, g = (_complete_basis(side.features, side.marginal) for side in modes.sides)
    (x, y), mode, slots = modes.alphabets, mode_axis(factors.n_modes), factors.slots(modes.dims)
    builder = Builder(name, priors, slots | {"level": Slot(slots["y_factors"].axes[:1])}, _KEYS)
    a, b = factors.add(builder)
    x_factors, y_factors = pt.dot(f, a), pt.dot(g, b)
    level = builder.prior("level", pm.Normal, start=np.zeros(g.shape[1]))
    builder.derived("raw_x", x_factors, x, mode)
    builder.derived("raw_y", y_factors, y, mode)
    intercept = builder.derived("intercept", np.log(modes.sides[1].marginal) + pt.dot(g, level), y)
    return builder, x_factors @ y_factors.T + intercept


def _complete_basis(features: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """Extend features to a basis of all centred functions, orthonormal under the marginal."""
    root = np.sqrt(marginal)[:, None]
    vectors, _ = np.linalg.qr(np.hstack([root, root * features]), mode="complete")
    return np.hstack([features, vectors[:, 1 + features.shape[1] :] / root])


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
