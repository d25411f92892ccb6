"""The effect of a categorical predictor with many levels, through its modal features."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.optimize import minimize

from ..core.arguments import Seed, as_generator, check_choice, one_side
from ..core.messages import plural
from ..fit.sides import Side
from ..fit.transform import on_frame
from ..inputs.columns import as_column
from ..inputs.features import frame_of, read_features, rows_like
from ..inputs.layout import Layout
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.encoding import encode
from ..local.results import rms_gap
from ..results.modes import Modes
from ..results.sources import modes_fit
from .builder import Builder, Tensor
from .draws import Draws, Quantity
from .part import Assessment, Part
from .priors import Priors, Slot, check_scale

Unseen = Literal["raise", "zero"]

_KEYS = ("standard_z", "standard_residual", "features", "levels")
_REMEDY = "Pass unseen='zero' to give them no modal effect."


def effect(
    modes: Modes,
    *,
    x: Any = None,
    y: Any = None,
    n_modes: int | None = None,
    name: str = "effect",
    residual: bool = False,
    unseen: Unseen = "raise",
    response: Any = None,
    centered: bool | None = None,
    priors: Priors = None,
) -> "EffectPart":
    """Add the effect Σ σᵢ zᵢ fᵢ(x) of a categorical predictor, as a term for any regression.

    Levels that are alike in the modes get like effects, so a rare level borrows from the others.
    The modes may be regularised, and may come from other data than the regression's.

    Parameters
    ----------
    modes : Modes
    x, y : DataArray, Series, array or list
        Each record's label, of one of the two variables. None may be missing.
    n_modes : int, optional
        By default, all kept modes.
    name : str
        The prefix of the variables.
    residual : bool
        Whether each level also has an exchangeable normal effect of its own.
    unseen : {"raise", "zero"}
        Whether a label that the modes lack is an error, or has only its residual.
    response : array-like, optional
        Each record's response, on the scale of the linear predictor. It adds no likelihood. Its
        ridge regression on the features is the closed form, for starting values and `compare`.
    centered : bool, optional
        Whether to sample z itself, which suits an effect that the data pin down, or z over its
        scale, which suits a faint one. By default the closed form decides; without `response`, z
        is centred from 100 records for each mode. Turn it off if draws diverge.
    priors : dict, optional
        For ``scale``, the root-mean-square size of the modal effect, and ``residual_scale``; both
        are half-normal with sd 1 by default. Or for ``z`` itself, in place of ``scale``.

    Returns
    -------
    EffectPart
        Its ``value`` is the tensor to add to the linear predictor.

    Examples
    --------
    >>> import pymc as pm
    >>> modes = mp.decompose(mp.datasets.housetasks())
    >>> with pm.Model():
    ...     task = mp.models.effect(modes, x=["Laundry", "Repairs", "Laundry"])
    ...     hours = pm.Normal("hours", pm.Normal("mean") + task.value, observed=[2.5, 1.0, 3.0])
    """
    fit, (axis, labels) = modes_fit(modes), one_side(x, y)
    fit.require_symbols("An effect", axis)
    k = fit.count_leading(n_modes)
    size = float(np.linalg.norm(fit.sigma[:k]))
    if size < 1e-12:
        raise ValueError("Every σ is 0, so the modes do not tell the levels apart.")
    side = fit.sides[axis]
    basis = Side(side.alphabet, side.features[:, :k] * fit.sigma[:k], side.marginal)  # σf
    codes, levels, features, shape = _read_levels(labels, basis, unseen)
    if (codes < 0).any():
        raise ValueError(
            f"{levels.name!r} has {plural(np.count_nonzero(codes < 0), 'missing value')}. Drop "
            "those records from the regression, or give them a label and pass unseen='zero'."
        )
    ridge = None
    if response is not None:
        response = _read_response(response, labels)
        ridge = _fit_ridge(features / size, codes, response, residual=residual)
        ridge = ridge._replace(z=ridge.z / size)

    mode = mode_axis(k)
    slots = {"scale": Slot((), check_scale), "z": Slot((mode,))}
    if residual:
        slots["residual_scale"] = Slot((), check_scale)
    if priors is not None and "z" in priors:
        del slots["scale"]
    builder = Builder(name, priors, slots, _KEYS)
    start = ridge or _Ridge(np.zeros(k), np.zeros(len(levels)), 0.5, 0.5, 1)
    if "z" in builder.priors:
        z = builder.given("z", start.z)
    else:
        scale = builder.prior("scale", pm.HalfNormal, start=start.scale)
        if centered is None:
            centered = _is_well_determined(len(codes), len(levels), k, ridge)
        if centered:
            z = builder.random("z", pm.Normal, mode, sigma=scale / size, start=start.z)
        else:
            standard = start.z * size / start.scale
            standard = builder.random("standard_z", pm.Normal, mode, start=standard)
            z = builder.derived("z", standard * scale / size, mode)
    by_level = pt.dot(builder.data("features", features, levels, mode), z)
    if residual:
        spread = builder.prior("residual_scale", pm.HalfNormal, start=start.residual_scale)
        standard = start.residuals / start.residual_scale
        by_level += spread * builder.random("standard_residual", pm.Normal, levels, start=standard)
    value = by_level[builder.data("levels", codes.astype(np.int32), "record")]
    model = f"{plural(len(levels), 'level')} of {levels.name} through {plural(k, 'mode')}"
    model += ", with residuals" if residual else ""
    facts, sizes = {"model": model, "records": f"{len(codes):,}"}, np.bincount(codes)
    value = value if len(shape) == 1 else value.reshape(shape)
    dependence = np.nan if ridge is None else ridge.scale / ridge.noise
    return EffectPart(builder, facts, dependence, value, basis, levels, features, sizes, ridge)


class _Ridge(NamedTuple):
    """The effect's weights and residuals, their scales, and the noise of one record."""

    z: np.ndarray
    residuals: np.ndarray
    scale: float
    residual_scale: float
    noise: float


def _read_levels(
    labels: Any, basis: Side, unseen: Unseen
) -> tuple[np.ndarray, Alphabet, np.ndarray, tuple[int, ...]]:
    """Return each record's level, the levels, their features, and the records' shape."""
    check_choice("unseen", unseen, ("raise", "zero"))
    alphabet = basis.alphabet
    values, shape = as_column(alphabet.wrap_tuple_label(labels), alphabet.name)
    if len(values) == 0:
        raise ValueError(f"There are no labels of {alphabet.name!r}.")
    codes, levels = encode(values, alphabet.name).without_unused_labels()
    positions = alphabet.require(levels, _REMEDY) if unseen == "raise" else alphabet.find(levels)
    features = basis.features[positions] * (positions >= 0)[:, None]
    return codes, Alphabet(alphabet.name, levels), features, shape


@dataclass(frozen=True, eq=False, repr=False)
class EffectPart(Part):
    """From `effect`. Its canonical quantities are ``z``, ``scale`` and ``residual_scale``."""

    _value: Tensor
    _basis: Side
    _levels: Alphabet
    _features: np.ndarray
    _sizes: np.ndarray
    _ridge: _Ridge | None

    @property
    def value(self) -> Tensor:
        """The effect of each record's level, in the shape of the labels."""
        return self._value

    def predict(
        self,
        idata: Any,
        labels: Any,
        *,
        average: bool = False,
        unseen: Unseen = "raise",
        seed: Seed = 0,
    ) -> xr.DataArray:
        """Return the effect of some labels, whether or not the regression had them.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        labels : DataArray, Series, array, list or one label
            A missing value gives NaN.
        average : bool
            Whether to return the mean over the draws, which takes far less memory.
        unseen : {"raise", "zero"}
            For labels that neither the modes nor the regression had.
        seed : int or Generator
            For the residuals of new levels, which are drawn from their prior.

        Returns
        -------
        DataArray
            Over ``chain``, ``draw`` and the labels' dimensions.
        """
        draws = Draws(idata, self._builder)
        check_choice("unseen", unseen, ("raise", "zero"))
        codes, levels, features, shape = _read_levels(labels, self._basis, "zero")
        fitted = self._levels.find(levels.labels)
        if unseen == "raise":
            self._basis.alphabet.require(levels.labels[fitted < 0], _REMEDY)
        frame = frame_of(rows_like(labels, shape))
        if average:
            effects = self._mean_effects(draws, features, fitted)
        else:
            frame = draws.expand(frame, len(codes))
            effects = self._effects(draws, features, fitted, as_generator(seed))
        effects = np.concatenate([effects, np.full((*effects.shape[:-1], 1), np.nan)], axis=-1)
        return on_frame(effects[..., codes], frame, [], "effect", f"effect of {levels.name}")

    def _effects(
        self, draws: Draws, features: np.ndarray, fitted: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        effects = draws["z"] @ features.T
        if "residual_scale" in self._builder.variables:
            residuals = draws["standard_residual"][:, fitted]
            residuals[:, fitted < 0] = rng.standard_normal((len(draws), int(np.sum(fitted < 0))))
            effects += draws["residual_scale"][:, None] * residuals
        return effects

    def _mean_effects(self, draws: Draws, features: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        effects = features @ draws["z"].mean(axis=0)
        if "residual_scale" in self._builder.variables:
            residuals = draws["residual_scale"] @ draws["standard_residual"] / len(draws)
            effects += residuals[fitted] * (fitted >= 0)
        return effects

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        closed = {} if self._ridge is None else self._ridge._asdict()
        mode = mode_axis(self._features.shape[1])
        quantities = {"z": Quantity(draws["z"], [mode], "weight of the mode", closed.get("z"))}
        for key in ("scale", "residual_scale"):
            if key in self._builder.variables:
                quantities[key] = Quantity(draws[key], [], "size of the effect", closed.get(key))
        return quantities

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        if (ridge := self._ridge) is None:
            raise ValueError("An effect has a closed form only if it was built with response=.")
        shares = self._sizes / self._sizes.sum()
        exact = self._mean_effects(draws, self._features, np.arange(len(shares)))
        local = self._features @ ridge.z + ridge.residuals
        exact, local = (np.sqrt(shares) * (e - shares @ e) for e in (exact, local))
        divergence = np.sum((exact - local) ** 2) / (2 * ridge.noise**2)
        return Assessment("effects", ("z",), rms_gap(local, exact), float(divergence))

    def _gap_at(self, scale: float) -> float:
        raise TypeError("An effect cannot be swept: it has no likelihood of its own.")


def _is_well_determined(n_records: int, n_levels: int, k: int, ridge: _Ridge | None) -> bool:
    if ridge is None:
        return n_records >= 100 * k
    variance = ridge.noise**2 / n_records + ridge.residual_scale**2 / n_levels
    return ridge.scale**2 / k > 5 * variance


def _read_response(response: Any, labels: Any) -> np.ndarray:
    dims = list(response.dims) if isinstance(response, xr.DataArray) else None
    values, rows, _ = read_features(response, "response", dims)
    layout = Layout({"labels": labels, "response": rows})
    if values.shape[1] > 1 or layout.shape != layout.columns["labels"].shape:
        raise ValueError("response must have one number for each label.")
    if np.isnan(values).any() or np.ptp(values) == 0:
        raise ValueError("response must vary, and have no missing values.")
    return values[layout.spread("response", layout.columns["response"].values), 0]


def _fit_ridge(
    features: np.ndarray, levels: np.ndarray, response: np.ndarray, *, residual: bool
) -> _Ridge:
    """Fit response = intercept + features[level] @ z + residual[level] + noise.

    Everything is normal, and the three scales maximise the marginal likelihood.
    """
    unit = response.std()
    response = (response - response.mean()) / unit
    sizes = np.bincount(levels)
    means = np.bincount(levels, response) / sizes
    scatter = np.sum((response - means[levels]) ** 2)
    design = np.column_stack([features, np.ones(len(features))])

    def solve(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        prior, level_variance, noise = np.exp(2 * logs) * [1, residual, 1]
        precision = 1 / (level_variance + noise / sizes)
        penalty = np.append(np.full(features.shape[1], 1 / prior), 0)
        information = design.T * precision @ design + np.diag(penalty)
        weights = np.linalg.solve(information, design.T @ (precision * means))
        misfit = means - design @ weights
        deviance = precision @ misfit**2 + penalty @ weights**2 + scatter / noise
        deviance += np.linalg.slogdet(information)[1] - np.log(precision).sum()
        deviance += features.shape[1] * np.log(prior) + (len(levels) - len(sizes)) * np.log(noise)
        return deviance, weights[:-1], level_variance * precision * misfit

    start = np.log([0.3, 0.3, 0.8])
    best = minimize(lambda logs: solve(logs)[0], start, method="Nelder-Mead", bounds=[(-7, 4)] * 3)
    _, z, residuals = solve(best.x)
    return _Ridge(unit * z, unit * residuals, *(unit * np.exp(best.x)))
