"""The fit of two variables that have labels or curves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.arrays import ratio, read_only
from ...fit.pipeline import Fit
from ...fit.sides import Side
from ...fit.transform import Scaling
from ...inputs.records import AnyRecords, AnySamples, Records
from ...labels.alphabet import Alphabet
from ...labels.arrays import by_mode, labelled
from ...sums.cdm import Cdm
from ...sums.crosstab import Crosstab
from .whole import ZERO_SIGMA, Whole

_MOST_RECORDS_KEPT = 1_000_000


class Alignment(NamedTuple):
    """Each mode's position among those that its recipe finds, and its sign beside theirs."""

    order: np.ndarray
    signs: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class ModesFit(Fit[Side]):
    """`crosstab` is the table that was decomposed, if it is at hand.

    `known_inertias` has each label's inertia where the table's own CDM would not give it, and
    `known_whole` does the same for `whole`. The modes of a layer have an `alignment` with those of
    the pooled fit. `batch_profiles` has each batch's distribution over y.
    """

    crosstab: Crosstab | None = None
    known_inertias: tuple[np.ndarray, ...] | None = None
    known_whole: Whole | None = None
    alignment: Alignment | None = None
    batch_profiles: np.ndarray | None = None

    @property
    def alphabets(self) -> tuple[Alphabet, Alphabet]:
        """The labels of x and of y."""
        return self.sides[0].alphabet, self.sides[1].alphabet

    @property
    def dims(self) -> tuple[str, str]:
        """The names of x and y."""
        return self.sides[0].alphabet.name, self.sides[1].alphabet.name

    @property
    def all_sides(self) -> tuple[Side, ...]:
        """The sides of x and y, and then one in the basis of each control."""
        return self.sides + (self.controls.effects[0] if self.controls else ())

    @property
    def regularize(self) -> tuple[float, float]:
        """The regularisation of x and of y."""
        return self.sides[0].regularize, self.sides[1].regularize

    @property
    def penalties(self) -> dict[str, list[float]]:
        """See `Fit`."""
        return {"regularize": list(self.regularize)}

    @property
    def joint(self) -> Crosstab | None:
        """The table, unless the marginals are not its own."""
        return None if self.recipe.has_known_marginals else self.crosstab

    @property
    def records(self) -> Records[Any]:
        """The records to which `refit` gives new weights. Those of a table are its cells."""
        return super().records if self.crosstab is None else self.crosstab.records()

    def refit(self, weights: Any) -> Self:
        """See `Fit.refit`. A cell stands for many records, so a table's are counted anew."""
        fit = super().refit(weights)
        if self.crosstab is None or fit.crosstab is None:
            return fit
        sample = self.crosstab.sample_with(fit.crosstab.table)
        crosstab = replace(fit.crosstab, sample=sample)
        return replace(fit, crosstab=crosstab, sample=sample, kept_records=None)

    def rearranged(self, alignment: Alignment) -> Self:
        """Give the modes another order and other signs."""
        order, signs = alignment
        return replace(
            self,
            sigma=self.sigma[order],
            tied=self.tied[order],
            rough=self.rough[order],
            sides=tuple(side.rearranged(order, signs) for side in self.sides),
            controls=self.controls and self.controls.rearranged(order, signs),
            known_whole=self.known_whole and self.known_whole.rearranged(order),
            alignment=alignment,
        )

    @property
    def has_top_modes(self) -> bool:
        """Whether these are the strongest modes, in falling order."""
        return self.alignment is None or bool((self.alignment.order == range(self.n_modes)).all())

    def require_top_modes(self, what: str) -> None:
        """Raise if aligning a layer's modes with the pooled ones has changed their order."""
        if not self.has_top_modes:
            raise ValueError(
                f"{what} needs the strongest modes, but these are in the order of a pooled fit. "
                "For this layer's own order, pass mp.decompose(modes.joint)."
            )

    @cached_property
    def inertias(self) -> tuple[np.ndarray, ...]:
        """For x and for y, each label's part of Σσ² over all modes."""
        if self.known_inertias is not None:
            return self.known_inertias
        return Cdm(self.require_joint("The inertia").table, self.regularize).inertias()

    @property
    def total_inertia(self) -> float:
        """Σσ² over all modes, however many were kept."""
        return float(self.inertias[0].sum())

    def inertia_shares(self, inertias: np.ndarray) -> np.ndarray:
        """Divide by the total inertia, giving NaN if there is none."""
        return inertias / (self.total_inertia if self.total_inertia > ZERO_SIGMA**2 else np.nan)

    @cached_property
    def whole(self) -> Whole | None:
        """The table that side information or controls restrict. None if the modes are all of it."""
        if self.known_whole is not None or not self.has_side_information:
            return self.known_whole
        if self.crosstab is None:
            return Whole.unknown(self.sides)
        return Whole.of_table(self.crosstab.table, self.sides)

    @property
    def has_side_information(self) -> bool:
        """Whether the features of x or y are held to any."""
        return any(side.side_columns for side in self.sides)

    def table_shares(self) -> np.ndarray:
        """Return each mode's share of the whole table's inertia, or NaN if that has none."""
        if self.whole is None:
            return self.inertia_shares(self.sigma**2)
        return self.sigma**2 / (
            self.whole.inertia if self.whole.inertia > ZERO_SIGMA**2 else np.nan
        )

    def inertia_parts(self) -> xr.DataArray:
        """Split the whole table's inertia among the controls, the side information and the rest."""
        if not self.recipe.has_sampled_rows:
            self.require_no_controls("The split of a table's inertia")
        whole = self.whole or Whole(self.total_inertia, 0.0, ())
        constrained = self.total_inertia * self.has_side_information
        residual = np.maximum(whole.inertia - whole.conditioned - constrained, 0)
        parts = Alphabet("part", pd.Index(["conditioned", "constrained", "residual"]))
        values = np.array([whole.conditioned, constrained, residual])
        return labelled(values, [parts], "inertia_parts", "part of the table's inertia")

    def contributions(self, axis: int) -> np.ndarray:
        """Return each label's share of each mode. Controls leave a feature's variance above 1."""
        shares = self.sides[axis].contributions()
        return shares if self.controls is None else ratio(shares, shares.sum(0, keepdims=True))

    def squared_correlations(self, axis: int) -> np.ndarray:
        """Return each mode's share of each label's inertia, over (label, mode)."""
        if self.whole is not None and (cosines := self.whole.cosines[axis]) is not None:
            return cosines.copy()
        side, inertias = self.sides[axis], self.inertias[axis]
        inertias = np.where(inertias > ZERO_SIGMA**2 * side.metric, inertias, 0)
        return ratio(self.contributions(axis) * self.sigma**2, inertias[:, None], np.nan)

    def table_of_modes(self) -> pd.DataFrame:
        """Tabulate the modes."""
        share = self.inertia_shares(self.sigma**2)
        columns = {"sigma": self.sigma, "inertia": self.sigma**2, "share": share}
        columns |= {"cumulative_share": np.cumsum(share), "tied": self.tied}
        columns["table_share"] = self.table_shares()
        columns |= {"rough": self.rough} if self.may_be_rough else {}
        return pd.DataFrame(columns, pd.RangeIndex(1, self.n_modes + 1, name="mode"))

    def table_of_labels(self, axis: int) -> pd.DataFrame:
        """Tabulate the labels of one variable."""
        side, cos2 = self.sides[axis], self.squared_correlations(axis)
        shares = self.inertia_shares(self.inertias[axis])
        columns = {"mass": side.marginal, "inertia_share": shares, "quality": cos2.sum(axis=1)}
        principal = side.features * self.sigma
        parts = {"principal": principal, "contribution": self.contributions(axis), "cos2": cos2}
        for i in range(self.n_modes):
            columns |= {f"{name}_{i + 1}": part[:, i] for name, part in parts.items()}
        return pd.DataFrame(columns, side.alphabet.coords.indexes[side.alphabet.name])

    def labelled_sigma(self) -> xr.DataArray:
        """Return σ, with a name that says what it is."""
        meaning = "regularised modal covariance" if any(self.regularize) else "modal correlation"
        return by_mode(self.sigma, "sigma", "partial " * bool(self.controls) + meaning)

    def coordinates(self, axis: int, scaling: Scaling = "standard") -> xr.DataArray:
        """Return the features of x or y or, as principal coordinates, those times σ."""
        side, factors = self.sides[axis], self.scale_factors(axis, scaling)
        values = read_only(side.features) if scaling == "standard" else side.features * self.sigma
        return side.by_label(values, "fg"[axis], factors.attrs["long_name"])

    def scale_factors(self, axis: int, scaling: Scaling) -> xr.DataArray:
        """Return what turns features into coordinates, with the coordinates' name."""
        check_choice("scaling", scaling, get_args(Scaling))
        factors = self.sigma if scaling == "principal" else np.ones(self.n_modes)
        attrs = {"long_name": f"{scaling} coordinate of {self.dims[axis]}", "units": "1"}
        return xr.DataArray(factors, dims="mode", name="fg"[axis], attrs=attrs)

    def require_categorical(self, what: str, *axes: int) -> None:
        """Raise for continuous variables on these axes; by default, on both."""
        for side in (self.sides[axis] for axis in axes or (0, 1)):
            if side.is_smooth:
                raise ValueError(
                    f"{what} needs labels, but {side.alphabet.name!r} is continuous. Fit again "
                    "with the basis 'bins'."
                )

    def require_free_features(self, what: str) -> None:
        """Raise for features that are held to curves or to side information, or have controls."""
        self.require_no_controls(what)
        self.require_categorical(what)
        if self.has_side_information:
            raise ValueError(
                f"{what} needs free features, but these modes are constrained by side information. "
                "To ask about the table without it, pass modes.joint."
            )

    def require_unregularised(self, what: str) -> None:
        """Raise if the fit has a penalty."""
        if any(self.regularize):
            raise ValueError(
                f"{what} needs the plain modes, but these were fitted with "
                f"regularize={self.regularize}, which shrinks σ and the features. Fit again "
                "without it: mp.decompose(modes.joint, n_modes=...)."
            )

    def require_joint(self, what: str) -> Crosstab:
        """Return the table, or say why there is none."""
        self.require_no_controls(what)
        if self.joint is None:
            self.require_categorical(what)
            raise ValueError(
                f"{what} needs the table, but these modes have none: they were saved with "
                "joint=False, or come from a stream, from partitions= or from known marginals."
            )
        return self.joint


def keep_if_few(records: AnyRecords | AnySamples) -> Records[Any] | None:
    """Copy a table's records, for a design to be given later, unless that would cost much time."""
    return records.to_keep() if len(records) <= _MOST_RECORDS_KEPT else None
