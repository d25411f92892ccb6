"""The reports of `compare` and `sweep`, on how far a closed form is from the exact answer."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.arrays import ratio
from ...core.display import Described, Description
from ...labels.alphabet import Alphabet
from ...labels.arrays import dataset, labelled, scalar
from ...local.results import TOLERANCE
from ..sampling.draws import Draws, Quantity, columns, interval_ends
from .convergence import diagnose, divergence_problems

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A closed form within this many posterior standard deviations cannot be told from the posterior.
_INDISTINCT = 2.0
# Past this many, a parameter is named as far off.
_FAR = 3.0


class Assessment(NamedTuple):
    """How accurate a closed form is, as its part measures it.

    `gap` is the relative distance in `subject`, which is made of the `parameters` named.
    """

    subject: str
    parameters: tuple[str, ...]
    gap: float
    predictive_kl: float
    caveats: tuple[str, ...] = ()
    feature_sd: np.ndarray | None = None  # for each weight, to plot it free of units


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Described):
    """A closed form beside a posterior, from `compare`."""

    _name: str
    _table: xr.Dataset
    _assessment: Assessment
    _dependence: float
    _tolerance: float
    _problem: str

    @property
    def gap(self) -> float:
        """The root-mean-square distance between the two, over the size of the posterior mean.

        It is taken of the logits that the weights give, so it is free of the features' units; of
        the groups' posteriors, for hidden attributes; and of the levels' effects, for an effect.
        """
        return self._assessment.gap

    @property
    def predictive_kl(self) -> float:
        """KL(posterior predictive ‖ closed form), in nats for each record or group."""
        return self._assessment.predictive_kl

    @property
    def dependence(self) -> float:
        """The size of what the closed form takes to be small.

        That is √Σσ² of the features and classes; ε of attributes; √ν of W; and for an effect, its
        scale over that of the noise.
        """
        return self._dependence

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.02, each ESS at least 100, and divergences at most 0.5%.

        For the draws of `Part.approximate`, whether it gave no warning.
        """
        return not self._problem

    @property
    def serves(self) -> bool | None:
        """Whether `gap` is within the tolerance; None if the chains have not converged."""
        return bool(self.gap <= self._tolerance) if self.converged else None

    @property
    def verdict(self) -> str:
        """Whether the closed form is accurate, and which parameters are far off, in words."""
        if not self.converged:
            opening = f"No verdict: the {self._problem}."
            return " ".join([opening, *self._assessment.caveats])
        opening = (
            f"The closed-form approximation is {'' if self.serves else 'not '}accurate here: its "
            f"{self._assessment.subject} differ from the posterior's by {self.gap:.1%}, at a "
            f"dependence of {self.dependence:.2g}. That costs {self.predictive_kl:.2g} nats in "
            "each prediction."
        )
        return " ".join([opening, *self._on_precision(), *self._assessment.caveats])

    def to_dataset(self) -> xr.Dataset:
        """Return the comparison of each quantity, and the overall figures.

        Returns
        -------
        Dataset
            Over ``quantity``, with its ``parameter`` as a coordinate: ``closed_form``,
            ``posterior_mean``, ``posterior_sd``, ``lower``, ``upper``, ``z_score``,
            ``relative_gap``, ``r_hat`` and ``ess``. The last gap is relative to the parameter's
            root-mean-square posterior mean. Approximate draws add the ``optimum`` that
            they surround. Then ``gap``, ``predictive_kl`` and ``dependence``.
        """
        overall = dataset(
            scalar(self.gap, "gap", f"relative gap of the {self._assessment.subject}"),
            scalar(self.predictive_kl, "predictive_kl", "predictive KL divergence", "nat"),
            scalar(self.dependence, "dependence", "size of the dependence"),
        )
        return self._table.copy(deep=True).assign(overall).assign_attrs(verdict=self.verdict)

    def summary(self) -> pd.DataFrame:
        """Return a row for each quantity, with the columns of `to_dataset`."""
        return self._table.drop_vars("parameter").to_dataframe()

    def plot(self, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw each quantity's posterior interval, with its closed form beside it.

        Parameters
        ----------
        parameter : str, optional
            By default, the one that the verdict is about, or else the first. Of more than 30
            quantities, those with the largest z-scores are shown.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from ...plot.comparison import intervals

        names = pd.unique(self._table["parameter"].values).tolist()
        parameter = parameter or next(iter(self._assessment.parameters), names[0])
        check_choice("parameter", parameter, names)
        table, title = self._table.isel(quantity=self._table["parameter"] == parameter), parameter
        if parameter == "coef" and self._assessment.feature_sd is not None:
            sizes = table[["closed_form", "posterior_mean", "lower", "upper"]]
            table = table.assign(sizes * xr.DataArray(self._assessment.feature_sd, dims="quantity"))
            title = "coef × the feature's standard deviation"
        return intervals(table, title, ax)

    def _on_precision(self) -> list[str]:
        table = self._table.to_dataframe().dropna(subset="z_score")
        table = table.assign(z=table["z_score"].abs()).sort_values("z", ascending=False)
        if table.empty:
            return []
        worst, far = table.iloc[0], table["parameter"][table["z"] > _FAR].unique().tolist()
        if far:
            names = " and ".join(filter(None, [", ".join(far[:-1]), far[-1]]))
            return [
                f"{'Even so, it' if self.serves else 'It'} is far off in {names}: it puts "
                f"{table.index[0]} at {worst['closed_form']:.3g}, which is {worst['z']:.1f} "
                f"standard deviations from the posterior's {worst['posterior_mean']:.3g}."
            ]
        reach = f"No parameter is off by more than {worst['z']:.1f} posterior standard deviations"
        is_indistinct = not self.serves and worst["z"] <= _INDISTINCT
        return [
            reach + (", so the data are too few to tell the two apart." if is_indistinct else ".")
        ]

    def _describe(self) -> Description:
        verdict = textwrap.fill(self.verdict, 88, subsequent_indent=" " * len("verdict  "))
        return Description(self._name, {"verdict": verdict}, self.summary())


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Described):
    """The gap of a closed form at several strengths of dependence, from `sweep`."""

    _name: str
    _table: xr.Dataset

    def to_dataset(self) -> xr.Dataset:
        """Return ``dependence`` and ``gap``, as in a `Comparison`, over ``scale``."""
        return self._table.copy(deep=True)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the gap against the dependence, on logarithmic axes, and return them."""
        from ...plot.comparison import gap_curve

        return gap_curve(self._table, self._name, TOLERANCE, ax)

    def _describe(self) -> Description:
        is_small = (self._table["gap"] <= TOLERANCE).values
        reach = self._table["scale"].values[np.logical_and.accumulate(is_small)]
        fact = f"up to {reach[-1]:.3g} of the dependence" if len(reach) else "at none of the scales"
        return Description(self._name, {"accurate": fact}, self._table.to_dataframe())


def tabulate(
    quantities: dict[str, Quantity], optimum: dict[str, Quantity], draws: Draws, prob: float
) -> tuple[xr.Dataset, list[str]]:
    """Return each quantity's closed form and posterior, and any problems with their chains."""
    names, parameters = [], []
    for key, quantity in quantities.items():
        cells = [", ".join(map(str, cell)) for cell in product(*(a.labels for a in quantity.axes))]
        names += [f"{key}[{cell}]" if quantity.axes else key for cell in cells]
        parameters += [key] * len(cells)
    values = columns(quantities)
    local = np.concatenate([np.ravel(quantity.closed_form) for quantity in quantities.values()])
    mean, sd = values.mean(axis=0), values.std(axis=0)
    r_hat, ess, problems = diagnose(draws, values)
    sizes = np.sqrt(pd.Series(mean**2).groupby(parameters).transform("mean").to_numpy())
    described = {
        "closed_form": (local, "closed form"),
        **({"optimum": (columns(optimum)[0], "optimum")} if optimum else {}),
        "posterior_mean": (mean, "posterior mean"),
        "posterior_sd": (sd, "posterior standard deviation"),
        **interval_ends(values, prob),
        "z_score": (ratio(local - mean, sd * ~np.isnan(ess), np.nan), "gap in standard deviations"),
        "relative_gap": (ratio(np.abs(local - mean), sizes, np.nan), "relative gap"),
        "r_hat": (r_hat, "rank-normalised split R-hat"),
        "ess": (ess, "bulk effective sample size"),
    }
    axes = [Alphabet("quantity", pd.Index(names))]
    table = dataset(*(labelled(v, axes, name, title) for name, (v, title) in described.items()))
    table = table.assign_coords(parameter=("quantity", parameters)).assign_attrs(prob=prob)
    return table, problems + divergence_problems(draws)
