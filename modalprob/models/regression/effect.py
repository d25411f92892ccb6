"""The effect of a categorical predictor with many levels, through its modal features."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...core.arguments import Seed, as_generator, check_choice, one_side
from ...core.messages import plural
from ...core.types import ColumnLike, ColumnOrName
from ...fit.sides import Side
from ...fit.transform import on_frame
from ...inputs.columns import as_column
from ...inputs.features import frame_of, read_features, rows_like
from ...inputs.layout import Layout
from ...labels.alphabet import Alphabet, mode_axis
from ...labels.encoding import encode
from ...local.results import rms_gap
from ...methods.pair.result import Modes
from ...methods.pair.sources import modes_fit
from .. import likelihood
from ..building.builder import Builder, PartOptions, Pool, Tensor
from ..building.priors import Priors, Slot, check_scale
from ..diagnostics.checks import CheckFamily, Statistics
from ..diagnostics.comparison import Assessment
from ..diagnostics.loo import Pointwise
from ..diagnostics.shapes import Selection, shape_families
from ..part import Part
from ..sampling.draws import Draws, DrawsLike, Quantity
from ..saving import State, restore_fields
from .ridge import Family, Response, Ridge, divergences, fit_ridge

Unseen = Literal["raise", "zero"]

_REMEDY = "Pass unseen='zero' to give them no modal effect."
_BANDS = 8


def effect(
    modes: Modes,
    *,
    x: ColumnOrName = None,
    y: ColumnOrName = None,
    n_modes: int | None = None,
    name: str = "effect",
    residual: bool = False,
    unseen: Unseen = "raise",
    response: ColumnLike | None = None,
    family: Family | None = None,
    centered: bool | None = None,
    priors: Priors = None,
    prior_scale: float | None = None,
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
        Each record's response. It adds no likelihood. Its ridge regression on the features is the
        closed form, for starting values and `compare`.
    family : {"gaussian", "bernoulli", "poisson"}, optional
        That of the ridge regression, with the identity, logit or log link. By default it follows
        the likelihood that you add. `compare` refuses a likelihood of another family or link; the
        effect itself suits any.
    centered : bool, optional
        Whether to sample z itself, which suits an effect that the data pin down, or z over its
        scale, which suits a faint one. By default the closed form decides; without `response`, z
        is centred from 100 records for each mode. Turn it off if draws diverge.
    priors : dict, optional
        For ``scale``, the root-mean-square size of the modal effect, and ``residual_scale``; both
        are half-normal with sd 1 by default. Or for ``z`` itself, in place of ``scale``.
    prior_scale : float, optional
        Another sd for the default prior on ``scale``.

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
    fit.require_categorical("An effect", axis)
    k = fit.count_leading(n_modes)
    size = float(np.linalg.norm(fit.sigma[:k]))
    if size < 1e-12:
        raise ValueError("Every σ is 0, so the modes do not tell the levels apart.")
    check_choice("family", family, (None, *get_args(Family)))
    side = fit.sides[axis]
    basis = Side(side.alphabet, side.features[:, :k] * fit.sigma[:k], side.marginal)  # σf
    codes, levels, features = records = _read_levels(labels, basis, unseen)
    records.require_complete()
    closed = None
    if response is not None:
        sums = Response.of(codes.ravel(), _read_response(response, labels))
        if family not in (None, *sums.families):
            wanted = "0 or 1" if family == "bernoulli" else "counts"
            raise ValueError(f"With family={family!r}, response must hold {wanted}.")
        closed = _ClosedForm(features, size, sums, residual, family)
    elif family is not None:
        raise ValueError("family describes the response, so it needs response=.")
    if centered is None:
        ridge = closed.ridge if closed else None
        centered = _is_well_determined(codes.size, len(levels), k, ridge)
    design = _EffectDesign(basis, levels, features, size, bool(residual), bool(centered))
    return _build(PartOptions(name, priors, prior_scale), design, records, closed)


class _LevelCodes(NamedTuple):
    """Each record's position among some levels, or −1 if it is missing, and the levels' σf."""

    codes: np.ndarray
    levels: Alphabet
    features: np.ndarray

    def require_complete(self) -> None:
        if n_missing := np.count_nonzero(self.codes < 0):
            raise ValueError(
                f"{self.levels.name!r} has {plural(n_missing, 'missing value')}. Drop those "
                "records from the regression, or give them a label and pass unseen='zero'."
            )


class _EffectDesign(NamedTuple):
    """σf of all labels, the regression's levels and their σf, and ‖σ‖."""

    basis: Side
    levels: Alphabet
    features: np.ndarray
    size: float
    residual: bool
    centered: bool


class _ClosedForm:
    """The ridge regression in the family that was asked for, or else in the likelihood's."""

    def __init__(
        self,
        features: np.ndarray,
        size: float,
        sums: Response,
        residual: bool,
        asked: Family | None,
    ) -> None:
        self.sums, self.asked, self._size = sums, asked, size
        self._fit = partial(fit_ridge, features / size, sums, residual=residual)
        self.refit(asked or ("bernoulli" if "bernoulli" in sums.families else "gaussian"))

    def refit(self, family: Family) -> None:
        ridge = self._fit(family)
        self.family, self.ridge = family, ridge._replace(z=ridge.z / self._size)


def _build(
    settings: PartOptions, design: _EffectDesign, records: _LevelCodes, closed: _ClosedForm | None
) -> "EffectPart":
    levels, mode = design.levels, mode_axis(design.features.shape[1])
    slots = {"scale": Slot((), check_scale, takes_prior_scale=True)}
    slots = {} if "z" in (settings.priors or ()) else slots
    slots["z"] = Slot((mode,), takes_prior_scale=True)
    if design.residual:
        slots["residual_scale"] = Slot((), check_scale)
    codes, start = records.codes, _starts(design, closed)
    arrays = {"features": design.features, "levels": codes.ravel().astype(np.int32)}
    arrays["new_features"] = np.zeros((1, len(mode)))
    builder = Builder(settings, slots, ["standard_z", "standard_residual"], arrays, records)
    if "z" in builder.priors:
        z = builder.given("z", start["z"])
    else:
        width = builder.scale_or(1)
        scale = builder.prior("scale", pm.HalfNormal, sigma=width, start=start["scale"])
        if design.centered:
            z = builder.random("z", pm.Normal, mode, sigma=scale / design.size, start=start["z"])
        else:
            standard = builder.random("standard_z", pm.Normal, mode, start=start["standard_z"])
            z = builder.derived("z", standard * scale / design.size, mode)
        free = z if design.centered else standard
        builder.pools.append(Pool(free.name, scale / design.size, not design.centered))
    by_level = pt.dot(builder.data("features", levels, mode), z)
    if design.residual:
        spread = builder.prior("residual_scale", pm.HalfNormal, start=start["residual_scale"])
        own = builder.random(
            "standard_residual", pm.Normal, levels, start=start["standard_residual"]
        )
        builder.pools.append(Pool(own.name, spread, is_standard=True))
        by_level += spread * own
    else:  # set_data puts the levels that the regression lacks here
        others = builder.data("new_features", "new_level", mode)
        by_level = pt.concatenate([by_level, pt.dot(others, z)])
    value = by_level[builder.checked(builder.data("levels", "record"), by_level.shape[0])]
    if codes.ndim != 1:
        value = value.reshape((-1, *codes.shape[1:]) if codes.ndim else ())

    model = f"{plural(len(levels), 'level')} of {levels.name} through {plural(len(mode), 'mode')}"
    model += ", with residuals" if design.residual else ""
    facts = {"model": model, "records": f"{codes.size:,}"}
    return EffectPart(builder, facts, np.nan, value, design, closed, codes.shape)


def _starts(design: _EffectDesign, closed: _ClosedForm | None) -> dict[str, Any]:
    n_levels, k = design.features.shape
    ridge = closed.ridge if closed else Ridge(np.zeros(k), np.zeros(n_levels), 0.5, 0.5, 1)
    return {
        "z": ridge.z,
        "scale": ridge.scale,
        "standard_z": ridge.z * design.size / ridge.scale,
        "residual_scale": ridge.residual_scale,
        "standard_residual": ridge.residuals / ridge.residual_scale,
    }


def _read_levels(
    labels: Any, basis: Side, unseen: Unseen, fitted: Alphabet | None = None
) -> _LevelCodes:
    """Encode labels. A label is unseen if neither the modes nor the `fitted` levels have it."""
    check_choice("unseen", unseen, ("raise", "zero"))
    alphabet = basis.alphabet
    values, shape = as_column(alphabet.wrap_tuple_label(labels), alphabet.name)
    if len(values) == 0:
        raise ValueError(f"There are no labels of {alphabet.name!r}.")
    codes, levels = encode(values, alphabet.name).without_unused_labels()
    if unseen == "raise":
        alphabet.require(levels if fitted is None else levels[fitted.find(levels) < 0], _REMEDY)
    positions = alphabet.find(levels)
    features = basis.features[positions] * (positions >= 0)[:, None]
    return _LevelCodes(codes.reshape(shape), Alphabet(alphabet.name, levels), features)


@dataclass(frozen=True, eq=False, repr=False)
class EffectPart(Part):
    """From `effect`. Its canonical quantities are ``z``, ``scale`` and ``residual_scale``.

    `loo` and `check` work on the observed variable that ``value`` feeds, of whatever family.
    `check` takes its spread and shape, overall and within levels, and its mean at each level and
    in bands of the effect.
    """

    _value: Tensor
    _design: _EffectDesign
    _closed: _ClosedForm | None
    _shape: tuple[int, ...]

    @property
    def value(self) -> Tensor:
        """The effect of each record's level, in the shape of the labels."""
        self._require_model()
        return self._value

    def set_data(self, labels: ColumnLike, *, unseen: Unseen = "raise") -> None:
        """Give ``value`` other records. Set the rest of your regression's data yourself.

        Parameters
        ----------
        labels : DataArray, Series, array or list
            None may be missing. With ``residual=True``, they must be levels that the regression
            had, since no other has a residual in the model; `predict` takes any.
        unseen : {"raise", "zero"}
            For labels that neither the modes nor the regression had.
        """
        self._require_model()
        codes, levels, features = records = self._read(labels, unseen)
        records.require_complete()
        fitted = self._design.levels.find(levels.labels)
        if (shape := codes.shape)[1:] != self._shape[1:]:
            raise ValueError(
                f"The labels have the shape {shape}, and only the first axis may differ from that "
                f"of the model's, {self._shape}."
            )
        arrays, is_new = {}, fitted < 0
        if self._design.residual:
            self._design.levels.require(
                levels.labels,
                "The model has no residual effect for them. Use predict for new labels.",
            )
        else:
            arrays["new_features"] = features[is_new] if is_new.any() else 0 * features[:1]
            fitted[is_new] = len(self._design.levels) + np.arange(is_new.sum())
        arrays["levels"] = fitted[codes.ravel()].astype(np.int32)
        self._builder.set_data(arrays, records)

    def predict(
        self,
        idata: DrawsLike,
        labels: ColumnOrName,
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
        codes, levels, features = self._read(labels, unseen)
        fitted = self._design.levels.find(levels.labels)
        frame = frame_of(rows_like(labels, codes.shape))
        if average:
            effects = self._mean_effects(draws, features, fitted)
        else:
            frame = draws.expand(frame, codes.size)
            effects = self._effects(draws, features, fitted, as_generator(seed))
        effects = np.concatenate([effects, np.full((*effects.shape[:-1], 1), np.nan)], axis=-1)
        return on_frame(
            effects[..., codes.ravel()], frame, [], "effect", f"effect of {levels.name}"
        )

    def _read(self, labels: Any, unseen: Unseen) -> _LevelCodes:
        return _read_levels(labels, self._design.basis, unseen, self._design.levels)

    def _effects(
        self, draws: Draws, features: np.ndarray, fitted: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        effects = draws["z"] @ features.T
        if self._design.residual:
            residuals = draws["standard_residual"][:, fitted]
            residuals[:, fitted < 0] = rng.standard_normal((len(draws), int(np.sum(fitted < 0))))
            effects += draws["residual_scale"][:, None] * residuals
        return effects

    def _mean_effects(self, draws: Draws, features: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        effects = features @ draws["z"].mean(axis=0)
        if self._design.residual:
            residuals = draws["residual_scale"] @ draws["standard_residual"] / len(draws)
            effects += residuals[fitted] * (fitted >= 0)
        return effects

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        self._follow_likelihood()
        closed = {} if self._closed is None else self._closed.ridge._asdict()
        mode = mode_axis(self._design.features.shape[1])
        quantities = {"z": Quantity(draws["z"], [mode], "weight of the mode", closed.get("z"))}
        for key in ("scale", "residual_scale"):
            if key in self._builder.variables:
                quantities[key] = Quantity(draws[key], [], "size of the effect", closed.get(key))
        return quantities

    def _follow_likelihood(self) -> None:
        closed, builder = self._closed, self._builder
        if closed is None or closed.asked is not None:
            return
        family = likelihood.family_of(builder.model, self._value)
        if family != closed.family and family in closed.sums.families:
            closed.refit(family)
            for key, start in _starts(self._design, closed).items():
                if builder.full_name(key) in builder.initvals and key not in builder.priors:
                    builder.initvals[builder.full_name(key)] = np.asarray(start, float)

    def _size_of_dependence(self) -> float:
        return self._closed.ridge.scale / self._closed.ridge.noise if self._closed else np.nan

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        if (closed := self._closed) is None:
            raise ValueError("An effect has a closed form only if it was built with response=.")
        likelihood.require_family(draws, self.model, self._value, closed.family)
        ridge, features = closed.ridge, self._design.features
        shares = closed.sums.sizes / closed.sums.sizes.sum()
        exact = self._mean_effects(draws, features, np.arange(len(shares)))
        local = features @ ridge.z + ridge.residuals
        level = ridge.intercept + shares @ local
        exact, local = exact - shares @ exact, local - shares @ local
        divergence = shares @ divergences(level + exact, level + local, closed.family, ridge.noise)
        gap = rms_gap(np.sqrt(shares) * local, np.sqrt(shares) * exact)
        return Assessment("effects", ("z",), gap, float(divergence))

    def _pointwise(self, draws: Draws, records: _LevelCodes, conditional: bool) -> Pointwise:
        return likelihood.pointwise(draws, self.model, self._value)

    def _replicate(
        self, draws: Draws, records: _LevelCodes, rng: np.random.Generator
    ) -> Statistics:
        variable, data = likelihood.outcome_of(self.model, self._value, "check")
        if data.shape != records.codes.shape:
            raise ValueError(
                f"check needs one value of {variable.name!r} for each of the effect's records, in "
                f"the shape {records.codes.shape}; it has {data.shape}."
            )
        codes, name = records.codes.ravel(), variable.name
        sizes = np.bincount(codes)

        def means(values: np.ndarray, _: int = 0) -> np.ndarray:
            return np.bincount(codes, values.ravel()) / sizes

        def residuals(values: np.ndarray) -> np.ndarray:
            return values.ravel() - means(values)[codes]

        def spread(values: np.ndarray, _: int) -> np.ndarray:
            return np.array([values.std(), residuals(values).std(), np.mean(values == 0)])

        columns: dict[str, Selection] = {"": lambda values: values.reshape(-1, 1).astype(float)}
        columns["within levels: "] = lambda values: residuals(values)[:, None]
        spreads = [f"{name}, {what}" for what in ("sd", "sd within levels", "share of zeros")]
        families = [
            CheckFamily("spread", spreads, spread, np.arange(len(spreads))),
            *shape_families([name], columns),
            CheckFamily("levels", [f"mean at {label}" for label in records.levels.labels], means),
            self._calibration(draws, codes),
        ]
        return Statistics(families, data, likelihood.replicates(draws, variable, rng))

    def _calibration(self, draws: Draws, codes: np.ndarray) -> CheckFamily:
        """Average the response over bands of records, from the lowest effect to the highest."""
        _, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
        effects = np.array([value.ravel()[firsts] for (value,) in draws.evaluate([self._value])])
        if not (uses_draw := draws.have_seen_records):
            effects = np.broadcast_to(effects.mean(axis=0), effects.shape)
        ends = np.unique(np.linspace(0, len(codes), _BANDS + 1).round())

        def compute(values: np.ndarray, draw: int) -> np.ndarray:
            order, sums = np.argsort(effects[draw]), np.bincount(codes, values.ravel())
            records, totals = (np.append(0, np.cumsum(each[order])) for each in (sizes, sums))
            return np.diff(np.interp(ends, records, totals)) / np.diff(ends)

        names = [f"mean in band {band} of the effect" for band in range(1, len(ends))]
        return CheckFamily("calibration", names, compute, uses_draw=uses_draw)

    def _state(self) -> State:
        return self._design._asdict() | {"record_shape": list(self._shape[1:])}

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        design = restore_fields(_EffectDesign, state)
        codes = np.zeros((1, *state["record_shape"]), int)
        return _build(settings, design, _LevelCodes(codes, design.levels, design.features), None)

    def _gap_at(self, scale: float) -> float:
        raise TypeError("An effect cannot be swept: it has no likelihood of its own.")


def _is_well_determined(n_records: int, n_levels: int, k: int, ridge: Ridge | None) -> bool:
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
