"""What every adapter returns."""

from abc import abstractmethod
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from ..core.arguments import Seed, as_generator
from ..core.display import Described, Description
from ..core.messages import ConvergenceWarning, warn
from ..core.options import shows_progress
from ..labels.arrays import dataset
from .builder import Builder, Tensor
from .draws import Draws, Quantity, columns


class Assessment(NamedTuple):
    """How a closed form fares beside the posterior.

    `gap` is the relative distance in `subject`, which is made of the `parameters` named.
    """

    subject: str
    parameters: tuple[str, ...]
    gap: float
    predictive_kl: float
    caveats: tuple[str, ...] = ()
    feature_sd: np.ndarray | None = None  # for each weight, to plot it free of units


@dataclass(frozen=True, eq=False, repr=False)
class Part(Described):
    """The variables that one adapter added to a model, and what can be done with their draws.

    Every part also has a ``predict`` method, whose arguments depend on the model.
    """

    _builder: Builder
    _facts: dict[str, str]
    _dependence: float  # its size, which the closed form takes to be small

    @property
    def name(self) -> str:
        """What the names of the variables start with."""
        return self._builder.name

    @property
    def model(self) -> pm.Model:
        """The model that holds the variables."""
        return self._builder.model

    @property
    def variables(self) -> dict[str, Tensor]:
        """The model's variables and data, by their names less the prefix."""
        return dict(self._builder.variables)

    @property
    def initvals(self) -> dict[str, np.ndarray]:
        """Starting values from the closed form, for ``pm.sample(initvals=...)``."""
        return {name: value.copy() for name, value in self._builder.initvals.items()}

    def sample(
        self,
        *,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 4,
        seed: Seed = 0,
        **options: Any,
    ) -> Any:
        """Sample the whole model with NUTS, from the closed form.

        Parameters
        ----------
        draws, tune, chains : int
        seed : int or Generator
        **options
            For ``pm.sample``. ``initvals`` adds to this part's own, and ``target_accept`` is 0.9
            or more. The sampler is nutpie on PyMC 6, if it is installed, and otherwise PyMC's own.

        Returns
        -------
        InferenceData or DataTree
            As from ``pm.sample``, with the `canonical` quantities added as ``{name}_{quantity}``.

        Warns
        -----
        ConvergenceWarning
            If a canonical quantity has R-hat above 1.02 or an effective sample size below 100, or
            more than 0.5% of the draws diverged.
        """
        sampler = options.get("nuts_sampler") or _default_sampler()
        settings = {
            "random_seed": int(as_generator(seed).integers(2**30)),
            "progressbar": shows_progress(),
            "compute_convergence_checks": False,  # raw factors and labels need not agree
            **({"init": "adapt_diag"} if sampler == "pymc" else {}),  # jitter would lose the start
            **options,
            "nuts_sampler": sampler,
            "initvals": self.initvals | dict(options.get("initvals") or {}),
        }
        if "step" not in options and "nuts" not in options:
            settings.setdefault("target_accept", self._builder.target_accept)
        with self.model:
            idata = pm.sample(draws, tune=tune, chains=chains, **settings)

        found = Draws(idata, self._builder)
        quantities = self._canonical(found)
        for key, quantity in quantities.items():
            self._store(idata, key, found.label(key, quantity))
        if troubles := found.troubles(*found.diagnose(columns(quantities))):
            warn(
                f"The chains of {self.name!r} have not converged: {'; '.join(troubles)}. Raise "
                "draws, tune or target_accept.",
                ConvergenceWarning,
            )
        return idata

    def canonical(self, idata: Any) -> xr.Dataset:
        """Return the draws that have a meaning: in one gauge, with signs and labels aligned.

        Diagnose and summarise these, not the raw variables, whose chains may rightly disagree.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
            The result of sampling, or one of its groups, such as ``idata.prior``.

        Returns
        -------
        Dataset
            Over ``chain``, ``draw`` and the data's own dimensions. ArviZ reads it.
        """
        draws = Draws(idata, self._builder)
        return dataset(*(draws.label(key, q) for key, q in self._canonical(draws).items()))

    @abstractmethod
    def _canonical(self, draws: Draws) -> dict[str, Quantity]: ...

    @abstractmethod
    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment: ...

    @abstractmethod
    def _gap_at(self, scale: float) -> float:
        """Return the gap to the exact solution once the dependence is scaled, without sampling."""

    def _store(self, idata: Any, key: str, array: xr.DataArray) -> None:
        name = self._builder.full_name(key)
        if name not in idata.posterior:
            dims = [self._builder.dims[str(dim)] for dim in array.dims[2:]]
            new = {d: list(self.model.coords[d]) for d in dims if d not in idata.posterior.coords}
            idata.posterior[name] = xr.DataArray(array.values, new, ("chain", "draw", *dims))

    def _describe(self) -> Description:
        free = [v.name for v in self.variables.values() if v in self.model.free_RVs]
        return Description(self.name, {**self._facts, "free variables": ", ".join(free) or "none"})


def _default_sampler() -> str:
    # On PyMC 5, nutpie ignores starting values.
    return "nutpie" if int(pm.__version__.split(".")[0]) >= 6 and find_spec("nutpie") else "pymc"
