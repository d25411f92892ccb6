"""Bayesian canonical correlation analysis: Gaussian x and y that are independent given W."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.linalg import block_diag

from ...core.arguments import as_integer
from ...core.messages import plural
from ...core.types import FieldLike
from ...fit.transform import read_centred
from ...gaussian.wyner import paired_sum
from ...inputs.features import Dims, frame_of
from ...inputs.layout import Layout
from ...inputs.samples import SampleMissing, check_missing, read_samples_in_memory
from ...labels.alphabet import Alphabet, mode_axis, numbered
from ...local.groups import given_sides
from ...local.results import rms_gap
from ...methods.cca.covariance import Covariance, moments_in
from ...methods.cca.fit import CCAFit, CCARecipe, WhitenedPair
from ...sums.moments import SampleMoments
from ..building.builder import Arrays, Builder, PartOptions, Tensor
from ..building.factors import Factors, Form, add_cholesky, aligned
from ..building.priors import Priors, Slot
from ..diagnostics.checks import Statistics
from ..diagnostics.comparison import Assessment
from ..diagnostics.loo import Pointwise
from ..diagnostics.shapes import shape_families
from ..part import Part
from ..sampling.draws import Draws, DrawsLike, Quantity
from ..saving import State, restore_fields

_KEYS = (
    *("whitened_x_mean", "whitened_y_mean", "x_cholesky", "residual_cholesky", "raw_root"),
    *("sigma", "common_information", "x_loadings", "y_loadings", "observed"),
)
# Each variable has a full covariance, whose size is the square of this.
_MOST_FEATURES = 50


def cca(
    x: FieldLike | Covariance,
    y: FieldLike | None = None,
    *,
    n_modes: int = 1,
    name: str = "cca",
    dim: Dims = None,
    form: Form = "auto",
    missing: SampleMissing = "drop",
    priors: Priors = None,
    prior_scale: float | None = None,
    per_record: bool = False,
) -> "CCAPart":
    """Add the model of Gaussian x and y that are independent given a standard normal W.

    W is integrated out, which leaves free covariances of x and y and a cross-covariance of rank k.
    That is sampled as x, and a regression of y on x of rank k, in the coordinates of the fitted
    modes. There the means are normal with sd 2.5, and the covariances are LKJ(2) with half-normal
    deviations.

    Parameters
    ----------
    x, y, dim, missing
        As for `modalprob.cca`. Each may have 50 features, which must not be collinear.
    n_modes : int
        k, the number of components of W.
    name : str
        The prefix of the variables.
    form : {"auto", "shrinkage", "anchored"}
        As for `association`.
    priors : dict, optional
        For ``x_mean`` and ``y_mean``, in their own units; and for ``x_factors``, ``y_factors`` and
        ``scale``, as in `association`.
    prior_scale : float, optional
        As for `association`.
    per_record : bool
        Whether to observe each sample, as PyMC's own predictive draws need, or their moments.

    Returns
    -------
    CCAPart

    Examples
    --------
    >>> part = mp.models.cca(*mp.datasets.life_cycle_savings())
    >>> part.variables["x_mean"].name
    'cca_x_mean'
    >>> part.canonical(part.sample())["sigma"]  # doctest: +SKIP
    """
    if isinstance(x, Covariance) != (y is None) or (per_record and y is None):
        raise TypeError(
            "Give samples of x and y, or a Covariance alone. per_record=True needs the samples."
        )
    given: Any = x
    samples = None if y is None else read_samples_in_memory(x, y, dim)
    for grid in moments_in(given).grids if samples is None else (v.grid for v in samples.variables):
        if len(grid.used) > _MOST_FEATURES:
            raise ValueError(
                f"The model takes up to {_MOST_FEATURES} features of each variable; got "
                f"{len(grid.used):,}. Reduce them first, for example with mp.gaussian.pca."
            )
    moments = moments_in(given) if samples is None else SampleMoments.of(samples)
    if samples is not None:
        check_missing(samples, moments.n, missing)
    pair, n = WhitenedPair.of(moments), moments.n
    if n is None:
        raise ValueError("Inference needs a sample size. Give the Covariance its n=.")
    if sum(pair.cross.shape) < len(moments.mean) or pair.spectrum[0] > 1 - 1e-10:
        raise ValueError(
            f"The {len(moments.mean)} features of x and y are constant or collinear in these "
            f"{plural(n, 'sample')}, so they have no Gaussian density. Leave some out."
        )
    fit = CCARecipe(n_modes=as_integer("n_modes", n_modes)).solve(pair)
    factors = Factors.choose(form, pair.spectrum, n_modes, pair.cross.shape, n, priors)

    rows = None
    if samples is not None:
        rows = np.hstack([field.take() for field in samples.variables], dtype=float)
        rows = rows[~np.isnan(rows).any(axis=1)]
    if rows is not None and per_record:
        arrays = {"samples": rows}
    else:
        arrays = _summarised(n, moments.mean, np.linalg.cholesky(moments.products))
    settings = PartOptions(name, priors, prior_scale)
    part = _build(settings, fit, _ModalFrame.of(fit), factors, arrays, rows)
    part._facts["records"] = moments.sample.describe(n)
    return part


def _build(
    settings: PartOptions,
    fit: CCAFit,
    frame: "_ModalFrame",
    factors: Factors,
    arrays: Arrays,
    rows: np.ndarray | None = None,
) -> "CCAPart":
    means = {"x_mean": Slot(frame.axes[:1]), "y_mean": Slot(frame.axes[1:])}
    builder = Builder(settings, factors.slots(("x", "y")) | means, _KEYS, arrays, rows)
    mean, root = _parameters(builder, factors, frame, _origin(fit))
    if per_record := "samples" in arrays:
        axes, cholesky = ("record", frame.both), frame.loadings @ root
        data = builder.data("samples", *axes)
        builder.observe("observed", pm.MvNormal, data, *axes, mu=mean, cov=cholesky @ cholesky.T)
    else:
        _observe_summaries(builder, frame, mean, root)
    for axis in (*frame.axes, mode_axis(factors.n_modes)):
        builder.dim(axis)
    builder.precondition("whitened_x_mean", "whitened_y_mean", "x_mean", "y_mean")
    builder.precondition("x_cholesky", "residual_cholesky")
    (n_x, n_y), modes = factors.sizes, plural(factors.n_modes, "mode")
    facts = {
        "model": f"{n_x} and {n_y} features, {modes}, {factors.form}",
        "records": "",
        "likelihood": "each record" if per_record else "summaries, with no observed variable",
    }
    return CCAPart(builder, facts, float(np.linalg.norm(factors.sigma)), fit, frame, factors)


def _origin(fit: CCAFit) -> np.ndarray:
    return np.concatenate([field.mean for field in fit.pair.fields])


def _summarised(n: float, mean: np.ndarray, scatter_root: np.ndarray) -> Arrays:
    return {"n": np.array(float(n)), "sample_mean": mean, "scatter_root": scatter_root}


class _ModalFrame(NamedTuple):
    """Whitened coordinates of (x, y), modes first: (x, y) = mean + loadings @ coordinates."""

    axes: tuple[Alphabet, Alphabet]
    loadings: np.ndarray

    @classmethod
    def of(cls, fit: CCAFit) -> "_ModalFrame":
        blocks, axes = [], []
        all_modes = CCARecipe(n_modes=len(fit.pair.spectrum)).solve(fit.pair)
        for axis, side in enumerate(all_modes.sides):
            modes, grid = side.whitened, fit.distinct_grid(axis)
            rest = np.linalg.qr(modes, mode="complete")[0][:, modes.shape[1] :]
            blocks.append(side.field.loadings @ np.hstack([modes, rest]))
            name = str(grid.dims[0]) if len(grid.dims) == 1 else f"{'xy'[axis]}_feature"
            axes.append(Alphabet(name, grid.labels.to_flat_index()))
        return cls((axes[0], axes[1]), block_diag(*blocks))

    @property
    def halves(self) -> tuple[slice, slice]:
        return slice(len(self.axes[0])), slice(len(self.axes[0]), None)

    @property
    def both(self) -> Alphabet:
        return numbered("x_and_y", len(self.loadings))

    def block(self, axis: int) -> np.ndarray:
        return self.loadings[self.halves[axis], self.halves[axis]]


@dataclass(frozen=True, eq=False, repr=False)
class CCAPart(Part):
    """From `cca`.

    Its canonical quantities are ``sigma``, Wyner's ``common_information``, and W's ``x_loadings``
    and ``y_loadings``, from the CCA of each draw's covariance. The closed form is the CCA of the
    samples, which is the maximum of the likelihood, so a gap comes from too few samples.

    `check` takes each feature's quantiles, skewness and kurtosis, and each pair's correlation and
    curvature. It and `loo` need samples, which a Covariance does not have.
    """

    _fit: CCAFit
    _frame: _ModalFrame
    _factors: Factors

    def predict(
        self,
        idata: DrawsLike,
        *,
        x: FieldLike | None = None,
        y: FieldLike | None = None,
        average: bool = False,
    ) -> xr.DataArray:
        """Return the mean of W for samples of x, of y or of both.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        x, y : samples
            As for `modalprob.CCA.transform`.
        average : bool
            Whether to return the mean over the draws, which takes far less memory.

        Returns
        -------
        DataArray
            Over ``chain``, ``draw``, the samples' dimensions and ``mode``.
        """
        given, draws = given_sides(x, y, "samples"), Draws(idata, self._builder)
        (sigma, weights, _), mode, terms = self._modes(draws), mode_axis(self._fit.n_modes), {}
        gain = np.sqrt(sigma) / (1 + sigma * (len(given) - 1))
        for axis, data in given.items():
            field, side = self._fit.pair.fields[axis], "xy"[axis]
            slopes = np.linalg.solve(self._frame.block(axis).T, weights[axis]) * gain[:, None]
            shift = (draws[f"{side}_mean"] - field.mean)[:, None] @ slopes
            centred, rows = read_centred(data, field.grid, field.mean, side)
            frame = frame_of(rows)
            if average:
                slopes, shift = slopes.mean(axis=0), shift.mean(axis=0)
            else:
                frame = draws.expand(frame, len(centred), len(mode))
            frame = frame.expand_dims({"mode": mode.labels}, axis=-1)
            terms[side] = frame.copy(data=(centred @ slopes - shift).reshape(frame.shape))
        return paired_sum(terms).rename("w").assign_attrs(long_name="mean of W", units="1")

    def set_data(self, x: FieldLike, y: FieldLike) -> None:
        """Give the model other samples, as for `predict`. Incomplete ones are left out."""
        fields = zip((x, y), self._fit.pair.fields, "xy", strict=True)
        (x, x_rows), (y, y_rows) = (read_centred(d, f.grid, 0 * f.mean, t) for d, f, t in fields)
        layout = Layout({"x": x_rows, "y": y_rows})
        x_rows, y_rows = (layout.spread(side, layout.columns[side].values) for side in "xy")
        rows = np.hstack([x[x_rows], y[y_rows]], dtype=float)
        if len(rows := rows[~np.isnan(rows).any(axis=1)]) == 0:
            raise ValueError("Nothing is left: every sample has a missing value.")
        arrays = {"samples": rows}
        if "samples" not in self.variables:
            root: Any = np.linalg.qr(rows - rows.mean(axis=0), mode="r")
            root = np.pad(root, [(0, rows.shape[1] - len(root)), (0, 0)])
            root = root.T * np.where(np.diag(root) < 0, -1, 1)
            arrays = _summarised(len(rows), rows.mean(axis=0), root)
        self._builder.set_data(arrays, rows)

    def _gaussians(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Return each draw's mean, and a root of its covariance."""
        means = np.hstack([draws["x_mean"], draws["y_mean"]])
        return means, self._frame.loadings @ draws["raw_root"]

    def _pointwise(self, draws: Draws, records: np.ndarray, conditional: bool) -> Pointwise:
        scored = self._frame.halves[1] if conditional else slice(None)

        def logs(mean: np.ndarray, root: np.ndarray) -> np.ndarray:
            # The root is lower triangular in blocks, so y's residuals are those given x.
            residuals = np.linalg.solve(root, (records - mean).T)[scored]
            squares = np.sum(residuals**2, axis=0) + len(residuals) * np.log(2 * np.pi)
            return -np.linalg.slogdet(root[scored, scored])[1] - squares / 2

        by_draw = map(logs, *self._gaussians(draws))
        return Pointwise.collect(draws, by_draw, np.ones(len(records)), records.T[scored])

    def _replicate(self, draws: Draws, records: np.ndarray, rng: np.random.Generator) -> Statistics:
        gaussians = zip(*self._gaussians(draws), strict=True)
        samples = (mean + rng.standard_normal(records.shape) @ root.T for mean, root in gaussians)
        sides = zip("xy", self._frame.axes, strict=True)
        names = [f"{side}[{label}]" for side, axis in sides for label in axis.labels]
        return Statistics(shape_families(names, {"": lambda rows: rows}), records, samples)

    def _state(self) -> State:
        per_record = "samples" in self._builder.variables
        frame = {"x": self._frame.axes[0], "y": self._frame.axes[1], "frame": self._frame.loadings}
        return {"fit": self._fit, "per_record": per_record, **frame, **self._factors._asdict()}

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        fit, frame = state["fit"], _ModalFrame((state["x"], state["y"]), state["frame"])
        arrays = _summarised(0, _origin(fit), 0 * frame.loadings)
        arrays = {"samples": frame.loadings[:0]} if state["per_record"] else arrays
        return _build(settings, fit, frame, restore_fields(Factors, state), arrays)

    def _modes(self, draws: Draws) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """Return draws of σ, and of each variable's weights and patterns in the frame."""
        covariance = draws["raw_root"] @ draws["raw_root"].mT
        (x, y), k = self._frame.halves, self._fit.n_modes
        roots = np.linalg.cholesky(covariance[:, x, x]), np.linalg.cholesky(covariance[:, y, y])
        cross = np.linalg.solve(roots[0], np.linalg.solve(roots[1], covariance[:, y, x]).mT)
        left, sigma, right = np.linalg.svd(cross, full_matrices=False)
        vectors = left[..., :k], right.mT[..., :k]
        fitted = np.vstack([np.eye(v.shape[1], k) for v in vectors])
        signs = aligned(np.concatenate(vectors, axis=1), fitted)
        pairs = [(root, v * signs) for root, v in zip(roots, vectors, strict=True)]
        weights = [np.linalg.solve(root.mT, v) for root, v in pairs]
        return sigma[:, :k], weights, [root @ v for root, v in pairs]

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        (sigma, _, patterns), fitted = self._modes(draws), self._factors.sigma
        mode, nats = mode_axis(len(fitted)), np.arctanh(np.minimum(sigma, 1 - 1e-16)).sum(axis=1)
        quantities = {
            "sigma": Quantity(sigma, [mode], "canonical correlation", fitted),
            "common_information": Quantity(nats, [], "common information", sum(np.arctanh(fitted))),
        }
        for i, key in enumerate(("x_loadings", "y_loadings")):
            block, axes = self._frame.block(i), (self._frame.axes[i], mode)
            loadings = block @ patterns[i] * np.sqrt(sigma)[:, None]
            closed_form = block[:, : len(mode)] * np.sqrt(fitted)
            quantities[key] = Quantity(loadings, axes, "covariance with W", closed_form)
        return quantities

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        mean = np.mean(draws["raw_root"] @ draws["raw_root"].mT, axis=0)
        (x, y), k = self._frame.halves, self._fit.n_modes
        closed = np.eye(len(mean))
        closed[x, y][:k, :k] = closed[y, x][:k, :k] = np.diag(self._factors.sigma)
        ratio = np.linalg.solve(closed, mean)
        divergence = max(np.trace(ratio) - len(mean) - np.linalg.slogdet(ratio)[1], 0) / 2
        parameters, gap = ("sigma", "x_loadings", "y_loadings"), rms_gap(closed[x, y], mean[x, y])
        return Assessment("cross-covariances", parameters, gap, divergence, self._factors.caveats())

    def _gap_at(self, scale: float) -> float:
        raise TypeError("A CCA cannot be swept: its closed form is exact at any dependence.")


def _parameters(
    builder: Builder, factors: Factors, frame: _ModalFrame, origin: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Add the means, in their own units, and the joint Cholesky factor in the frame."""
    means = []
    for i, (side, axis) in enumerate(zip("xy", frame.axes, strict=True)):
        key, centre = f"{side}_mean", origin[frame.halves[i]]
        if key in builder.priors:
            means.append(builder.given(key, centre))
        else:
            basis = numbered(f"{builder.name}_{side}_component", len(axis))
            whitened = builder.whitened(f"whitened_{key}", basis, start=np.zeros(len(axis)))
            means.append(builder.derived(key, centre + pt.dot(frame.block(i), whitened), axis))
    (p, q), (a, b) = factors.sizes, factors.add(builder)
    x_root = add_cholesky(builder, "x_cholesky", np.eye(p))
    unexplained = np.sqrt(1 - np.pad(factors.sigma, (0, q - factors.n_modes)) ** 2)
    residual_root = add_cholesky(builder, "residual_cholesky", np.diag(unexplained))
    top = pt.concatenate([x_root, np.zeros((p, q))], axis=1)
    bottom = pt.concatenate([b @ (a.T @ x_root), residual_root], axis=1)
    axes = frame.both, frame.both.as_second_axis()
    return pt.concatenate(means), builder.derived("raw_root", pt.concatenate([top, bottom]), *axes)


def _observe_summaries(builder: Builder, frame: _ModalFrame, mean: Tensor, root: Tensor) -> None:
    variable, size = frame.both, builder.data("n")
    offset = pt.sqrt(size) * (builder.data("sample_mean", variable) - mean)
    deviations = builder.data("scatter_root", variable, variable.as_second_axis())
    deviations = pt.concatenate([deviations, offset[:, None]], axis=1)
    white = pt.dot(np.linalg.inv(frame.loadings), deviations)
    misfit = pt.sum(pt.linalg.solve_triangular(root, white, lower=True) ** 2)
    constant = np.linalg.slogdet(frame.loadings)[1] + len(variable) * np.log(2 * np.pi) / 2
    builder.potential("observed", -size * (pt.log(pt.diagonal(root)).sum() + constant) - misfit / 2)
