"""What every adapter returns."""

import logging
import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import xarray as xr
from pymc.stats.convergence import log_warnings, warn_divergences, warn_treedepth

from ..core.arguments import Seed, as_generator, as_integer, as_probability
from ..core.display import Described, Description
from ..core.messages import ConvergenceWarning, listing, warn
from ..files.storage import PathLike
from ..labels.arrays import dataset
from . import saving
from .building.builder import Builder, PartOptions, Tensor
from .diagnostics.checks import Check, Statistics, run_check
from .diagnostics.comparison import Assessment
from .diagnostics.convergence import (
    diagnose,
    divergence_problems,
    variable_problems,
    warn_if_untrusted,
)
from .diagnostics.loo import Pointwise, leave_one_out
from .sampling.approximation import Approximation, approximate
from .sampling.draws import Draws, DrawsLike, Quantity, columns
from .sampling.results import as_dataset
from .sampling.run import run
from .saving import State

# The subclasses of Part, by the names that files record.
PART_CLASSES: dict[str, type["Part"]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Part(Described):
    """The variables that one adapter added to a model, and what can be done with their draws.

    Every part also has the methods ``predict`` and ``set_data``, whose arguments depend on the
    model.
    """

    _builder: Builder
    _facts: dict[str, str]
    _dependence: float  # its size, which the closed form takes to be small
    _saves_records: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        PART_CLASSES.setdefault(cls.__name__, cls)

    def __post_init__(self) -> None:
        _parts_of(self._builder.model.root).append(self)

    @property
    def name(self) -> str:
        """What the names of the variables start with."""
        return self._builder.name

    @property
    def model(self) -> pm.Model:
        """The model that holds the variables."""
        self._require_model()
        return self._builder.model

    @property
    def variables(self) -> dict[str, Tensor]:
        """The model's variables and data, by their names less the prefix."""
        self._require_model()
        return dict(self._builder.variables)

    @property
    def initvals(self) -> dict[str, np.ndarray]:
        """Starting values from the closed form, for ``pm.sample(initvals=...)``."""
        self._follow_likelihood()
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
        """Sample the whole model, with all its parts, from the closed form.

        Where a part's posterior is about normal, its mode is found from the closed form, and the
        sampler works in coordinates that the curvature there whitens. The draws are those of the
        model's own variables all the same. What is compiled is kept for the next call, also after
        ``set_data``.

        Parameters
        ----------
        draws, tune, chains : int
        seed : int or Generator
        **options
            For ``pm.sample``. ``initvals`` adds to the parts' own, and ``target_accept`` is 0.9 or
            more. The sampler is nutpie on PyMC 6, if it is installed and can take the model and
            the options, and otherwise PyMC's own. ``model`` may be one that ``pm.do`` or
            ``pm.observe`` made from this one.

        Returns
        -------
        InferenceData or DataTree
            As from ``pm.sample``, with the `canonical` quantities added as ``{name}_{quantity}``.

        Warns
        -----
        ConvergenceWarning
            If a canonical quantity or a variable of your own has R-hat above 1.02 or an effective
            sample size below 100, or more than 0.5% of the draws diverged.
        """
        model = options.pop("model", None) or self.model.root
        parts = self._ready_parts(model)
        builders = [part._builder for part in parts]
        ours = {variable.name for builder in builders for variable in builder.variables.values()}
        if options.get("var_names") is not None:  # canonical draws are made of the parts' own
            kept = ours.union(options["var_names"])
            unknown = kept - ours - set(model.named_vars)
            options["var_names"] = [v.name for v in model.unobserved_RVs if v.name in kept]
            options["var_names"] += sorted(unknown)
        options |= {"draws": draws, "tune": tune, "chains": chains}
        idata = run(model, builders, as_generator(seed), options)

        found = Draws(idata, self._builder)
        theirs = [v.name for v in (*model.free_RVs, *model.deterministics) if v.name not in ours]
        troubles = {
            name: variable_problems(found, name) for name in theirs if name in idata.posterior
        }
        stored = {part.name: columns(part._store_canonical(idata)) for part in parts}
        troubles = {name: diagnose(found, values)[2] for name, values in stored.items()} | troubles
        troubles[self.name] += divergence_problems(found)
        if not options.get("compute_convergence_checks") and not options.get("quiet"):
            log_warnings([*warn_divergences(idata), *warn_treedepth(idata)])
        if findings := [(name, "; ".join(said)) for name, said in troubles.items() if said]:
            sentences = (f"The chains of {n!r} have not converged: {said}." for n, said in findings)
            warn(f"{' '.join(sentences)} Raise draws, tune or target_accept.", ConvergenceWarning)
        return idata

    def approximate(self, *, draws: int = 1000, seed: Seed = 0) -> Any:
        """Draw from an approximation to the whole model's posterior, without compiling anything.

        The proposal is a Laplace approximation, and importance sampling corrects it. The effects of
        a pooled column, an `effect` or a non-centred term of your own are first integrated out of
        their scale. A model may have 1,000 parameters, which must be continuous.

        An association that is sparse, or has shrinkage and over 50 labels of each variable, has no
        such limit if it is alone and has its default priors. It is approximated label by label; see
        `SparseAssociationPart`.

        Parameters
        ----------
        draws : int
        seed : int or Generator

        Returns
        -------
        InferenceData or DataTree
            As from `sample`, with one chain. The group ``optimum`` has the estimate that the draws
            surround: the mode or, where there are scales, the best fit given their likely values.
            The ``attrs`` hold the ``pareto_k`` and the ``effective_size`` of the importance
            weights, any ``problem``, and what the intervals ``leave_out``.

        Raises
        ------
        ValueError
            If no mode can be found. `sample` does not need one.

        Warns
        -----
        ConvergenceWarning
            If the draws cannot be trusted: Pareto k is above 0.7, or the weights are too uneven.
            `loo`, `check` and `compare` then warn too.
        """
        began, parts = time.perf_counter(), self._ready_parts(self.model.root)
        found = self._approximate(as_integer("draws", draws, least=2), as_generator(seed))
        idata = found.result(self.model.root, time.perf_counter() - began)
        for part in parts:
            part._store_canonical(idata)
        if found.leave_out:
            logging.getLogger("pymc").info("The intervals leave out %s.", found.leave_out)
        if found.problem:
            message = f"The approximation cannot be trusted: {found.problem}. Use part.sample()."
            warn(message, ConvergenceWarning)
        return idata

    def canonical(self, idata: DrawsLike) -> xr.Dataset:
        """Return the identified quantities: in one gauge, with signs and labels aligned.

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

    def loo(self, idata: DrawsLike, *, conditional: bool = False) -> Any:
        """Estimate how well the model predicts each record from all the others, by PSIS-LOO.

        One record is left out, also where the likelihood uses counts or summaries. Records that
        are alike are computed once.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
            Draws from the posterior, given the data that the part now holds.
        conditional : bool
            Whether a model of a joint density scores only y given x, as the other models always
            do. For a mixture, that is the label of each record that has one.

        Returns
        -------
        ELPDData
            As from ``az.loo(..., pointwise=True)``, ready for ``az.compare``. The records are in
            the order given, and those of a table in the order of its cells. ``az.compare`` refuses
            two results whose records do not line up, or that score different variables.
        """
        draws, records = Draws(idata, self._builder), self._builder.current_records()
        draws.require_posterior("loo")
        draws.check_data(
            self._builder.arrays, "than the part holds, so loo cannot use them. Sample again."
        )
        warn_if_untrusted(draws)
        return leave_one_out(self._pointwise(draws, records, conditional), draws)

    def check(
        self, idata: DrawsLike, *, replicates: int = 400, prob: float = 0.9, seed: Seed = 0
    ) -> Check:
        """Compare statistics of the data with those of data that the draws predict.

        The class of each part says which families of statistics it takes, and each family gets a
        p-value. After ``set_data`` the new records are checked, and with ``idata.prior`` the prior.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        replicates : int
            About how many of the draws replicate the data.
        prob : float
            The mass of the equal-tailed intervals.
        seed : int or Generator

        Returns
        -------
        Check
        """
        prob, most = as_probability("prob", prob), as_integer("replicates", replicates, least=20)
        draws, records = Draws(idata, self._builder, most), self._builder.current_records()
        warn_if_untrusted(draws)
        (rng,) = as_generator(seed).spawn(1)  # the data may have been simulated from that very seed
        return run_check(self.name, self._replicate(draws, records, rng), len(draws), prob)

    def save(self, path: PathLike, idata: DrawsLike) -> None:
        """Write the part and its draws to a netCDF file, for `load`. No records go into it.

        Parameters
        ----------
        path : str or path-like
        idata : InferenceData, DataTree or Dataset

        Warns
        -----
        ModalprobWarning
            If the model has priors or variables of your own. Their draws are saved, and the loaded
            part predicts, but their code cannot be.
        """
        builder, draws = self._builder, Draws(idata, self._builder)
        draws.require_posterior("save")
        self._canonical(Draws(idata, builder, 1))  # refuses the draws of another model
        root, ours = builder.model.root, set(builder.variables.values())
        theirs = [v.name for v in (*root.basic_RVs, *root.potentials) if v not in ours]
        state = self._state() | {
            "class": type(self).__name__,
            "name": self.name,
            "prefix": builder.model.prefix,
            "dims": builder.dims,
            "prior_scale": None if builder.settings.prior_scale is None else builder.scale_or(0),
            "own_priors": list(builder.priors),
            "variables": list(dict.fromkeys([*theirs, *builder.lost_variables])),
        }
        groups = {"posterior": draws.with_checksums()}
        others = (name for name in saving.DRAW_GROUPS[1:] if hasattr(idata, name))
        groups |= {name: as_dataset(getattr(idata, name)) for name in others}
        saving.write(path, state, groups)
        saving.warn_of_unsaved_code(state)

    @abstractmethod
    def _canonical(self, draws: Draws) -> dict[str, Quantity]: ...

    @abstractmethod
    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment: ...

    @abstractmethod
    def _gap_at(self, scale: float) -> float:
        """Return the gap to the exact solution once the dependence is scaled, without sampling."""

    @abstractmethod
    def _pointwise(self, draws: Draws, records: Any, conditional: bool) -> Pointwise: ...

    @abstractmethod
    def _replicate(self, draws: Draws, records: Any, rng: np.random.Generator) -> Statistics: ...

    @abstractmethod
    def _state(self) -> State:
        """Return what `_restore` needs. Files hold it, so its keys can never change."""

    @classmethod
    @abstractmethod
    def _restore(cls, state: State, settings: PartOptions) -> "Part": ...

    def _approximate(self, n_draws: int, rng: np.random.Generator) -> Approximation:
        builders = [part._builder for part in _parts_of(self.model.root)]
        return approximate(self.model.root, builders, n_draws, rng)

    def _ready_parts(self, model: pm.Model) -> list["Part"]:
        """Return all parts of this one's model, if `model` can be fitted with them."""
        parts = _parts_of(self.model.root)
        for part in parts:
            part._check_ready(model)
            part._follow_likelihood()
        return parts

    def _follow_likelihood(self) -> None:
        """Refit the closed form for a likelihood that the user has added since."""

    def _size_of_dependence(self) -> float:
        return self._dependence

    def _require_model(self) -> None:
        if lost := self._builder.lost_priors:
            raise ValueError(
                f"The file could not hold the code of {listing(lost)}, so this part predicts but "
                "has no model. Pass that code again when loading: mp.models.load(path, priors=..., "
                "offset=...)."
            )

    def _require_first_records(self, what: str) -> None:
        if self._builder.lost_records:
            raise ValueError(
                f"{what} needs the records behind the closed form, which a file does not hold. "
                "Build the part on those records again, and use it with the loaded draws."
            )

    def _check_ready(self, model: pm.Model) -> None:
        if lost := [name for name in self._builder.lost_variables if name not in model.named_vars]:
            raise ValueError(
                f"The saved model also had {listing(lost)}. To sample it again, define those "
                "inside `with pm.Model():`, and call mp.models.load there."
            )
        if self._builder.lacks_outcomes and model is self.model.root:
            raise ValueError(
                f"{self.name!r} holds no observed outcomes to sample from. Give it some with "
                "part.set_data."
            )

    def _store_canonical(self, idata: Any) -> dict[str, Quantity]:
        """Add the canonical draws to the posterior, and return them."""
        builder, draws = self._builder, Draws(idata, self._builder)
        quantities = self._canonical(draws)
        for key, quantity in quantities.items():
            if (name := builder.full_name(key)) not in idata.posterior:
                dims = [builder.dims[axis.name] for axis in quantity.axes]
                new = {d: list(self.model.coords[d]) for d in dims if d not in idata.posterior.dims}
                values = draws.label(key, quantity).values
                idata.posterior[name] = xr.DataArray(values, new, ("chain", "draw", *dims))
        return quantities

    def _describe(self) -> Description:
        model = self._builder.model
        free = [v.name for v in self._builder.variables.values() if v in model.free_RVs]
        return Description(self.name, {**self._facts, "free variables": ", ".join(free) or "none"})


def _parts_of(model: pm.Model) -> list[Part]:
    """Return the list of a model's parts, which is stored on the model itself."""
    return vars(model).setdefault("modalprob_parts", [])
