"""Find the records of a fit: those that it kept, or ``data=`` read in its own bases."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..core.containers import as_known, index_of_records, is_anndata, is_chunked
from ..core.messages import DataWarning, byte_size, quietly, warn
from ..fit.pipeline import Fit, Recipe
from ..fit.sides import Side
from ..inputs.again import basis_like
from ..inputs.controls import is_coordinate
from ..inputs.frames import columns_of, is_tuple_name, require_names
from ..inputs.records import MOST_BYTES_KEPT
from ..inputs.sample import SampleSize
from ..inputs.variables import Input
from .design import Sampling
from .study import Study

F = TypeVar("F", bound=Fit[Any])


class PartOfData(NamedTuple):
    """Stands for ``data=`` once it has been read for a larger fit, such as that of all layers."""

    read: Callable[[Sampling], Any]


class Agreement(NamedTuple):
    """A strength as it was `found` again and as it was `fitted`, and how far those may differ."""

    found: float
    fitted: float
    tolerance: float


@dataclass(frozen=True, eq=False)
class Reader(ABC, Generic[F]):
    """Makes the `Study` of a fit. `what` names the tool in errors."""

    fit: F
    what: str

    @abstractmethod
    def read(self, data: Any, sampling: Sampling) -> Any:
        """Read records as the fit did. Those in Dask are followed by their groups and strata."""

    def kept(self, sampling: Sampling, n: SampleSize) -> Any:
        """Return the records or the table that the fit has kept, or None."""
        return self.fit.kept_records

    def other_remedy(self) -> str:
        """Give any further sentence, after a space, for a fit that lacks its records."""
        return ""

    def frame_in(self, data: Any) -> Any:
        """Return the part of `data` whose columns the design may name, or None."""
        return None if isinstance(data, tuple) else data

    def recipe_for(self, study: Study) -> Recipe:
        """Return the recipe that repeats the fit on a study's records."""
        return self.fit.recipe

    def agreement(self, study: Study) -> Agreement:
        """Compare the first σ that a study gives with the fit's own."""
        tolerance = 1e-6 + 2 * self.fit.report.residual
        return Agreement(study.fit(1).sigma[0], self.fit.sigma[0], tolerance)

    def open(self, data: Any, sampling: Sampling) -> tuple[Callable[[Sampling], Any], Sampling]:
        """Return what reads `data` under a design, and the design with its named columns found."""
        frame = self.frame_in(data := _as_data(data))
        sampling = sampling if frame is None else _with_columns_named(sampling, frame)
        if sampling.weights is None:
            sampling = sampling._replace(weights=self._kept_weights_for(data))
        return partial(self.read, data), sampling

    def study(self, sampling: Sampling, data: Any = None, n: SampleSize = None) -> Study:
        """Attach a design to the fit's records. Raise if `data` holds other records."""
        sampling.check()
        if data is None:
            if (source := self.kept(sampling, n)) is None:
                raise ValueError(
                    f"{self.what} needs the records of this fit, which does not have them. Pass "
                    "them as data=. A fit lacks its records if it was loaded or pickled, was made "
                    "from sums, Dask or a stream, or had too many to keep (over a million for a "
                    "table or layers, and otherwise over "
                    f"{byte_size(MOST_BYTES_KEPT)}).{self.other_remedy()}"
                )
            return self._study_of(source, sampling, n)
        lacks_weights = self.fit.is_weighted and sampling.weights is None
        if isinstance(data, PartOfData):
            read = data.read
        else:
            read, sampling = self.open(data, sampling)
        study = self._study_of(read(sampling), sampling, n)
        if sampling.weights is None or self.fit.is_weighted:
            self._check_same_data(study, lacks_weights=lacks_weights)
        else:  # the weights are new, so the fit is found again without them
            self._check_same_data(self._study_of(read(Sampling()), Sampling(), None))
        return study

    def _kept_weights_for(self, data: Any) -> np.ndarray | None:
        """Return the weights that the fit kept, if `data` has a row for each, in any order."""
        kept = self.fit.kept_records
        if kept is None or kept.weights is None or kept.origin is None:
            return None
        with quietly():
            origin = getattr(self.read(data, Sampling()), "origin", None)
        if origin is None or origin.shape != kept.origin.shape:
            return None
        weights = np.zeros(origin.shape)
        weights.flat[kept.origin.positions] = kept.weights
        old, new = index_of_records(kept.origin.template), index_of_records(origin.template)
        if old is None or new is None or not (old.is_unique and new.isin(old).all()):
            return weights
        return pd.Series(weights, old).reindex(new).to_numpy()

    def _study_of(self, source: Any, sampling: Sampling, n: SampleSize) -> Study:
        study = Study.of(self.fit.recipe, source, sampling, n)
        counted = self.fit.kept_records if study.counted is None else study.counted
        return replace(study, recipe=self.recipe_for(study), fitted=self.fit, counted=counted)

    def _check_same_data(self, study: Study, *, lacks_weights: bool = False) -> None:
        found, fitted, tolerance = self.agreement(study)
        if not abs(found - fitted) <= tolerance:
            raise ValueError(
                f"data= is not the data of this fit: its first mode has the strength {found:.8g}, "
                f"and the fit's has {fitted:.8g}."
                + " It was made with weights, so pass weights= too."
                * lacks_weights
            )
        if not self.fit.is_weighted and study.records.total >= 2 * self.fit.total:
            warn(
                f"data= has {study.records.total:,.0f} records, but the fit had "
                f"{self.fit.total:,.0f}. If they are repeats, they overstate the evidence: pass "
                "each record once.",
                DataWarning,
            )


def in_fitted_basis(given: Input, side: Side) -> Input:
    """Have a variable read as it was for the fit, without repeating the warnings about it."""
    basis = basis_like(side.alphabet, side.curves)
    return given._replace(basis=basis, warns_of_gaps=False, warns_of_totals=False)


def with_design_inputs(inputs: Sequence[Input], sampling: Sampling) -> list[Input]:
    """Add groups and strata as further variables, if they must be cut into chunks too."""
    roles = sampling.labels if is_chunked(sampling.weights, *(i.data for i in inputs)) else []
    options: Any = {"optional": True, "warns_of_totals": False}
    return [*inputs, *(Input(getattr(sampling, role), role, role, **options) for role in roles)]


def pair_and_controls(fit: Fit[Any], data: Any) -> tuple[Any, Any, dict[Hashable, Any]]:
    """Split (x, y) or (x, y, given), and find the values of each of the fit's controls."""
    lengths = (2,) if fit.controls is None else (2, 3)
    if not (isinstance(data, tuple | list) and len(data) in lengths):
        expected = "the pair (x, y)" if fit.controls is None else "(x, y, given)"
        raise TypeError(f"data= must be {expected}; got a {type(data).__name__}.")
    x, y, *rest = data
    if fit.controls is None:
        return x, y, {}
    return x, y, fit.controls.values_in(rest[0] if rest else None, x, y)


def _as_data(data: Any) -> Any:
    """Make a tuple of a list of two columns."""
    is_pair = isinstance(data, list) and len(data) == 2 and not isinstance(data[0], list)
    return tuple(data) if is_pair else data if is_anndata(data) else as_known(data)


def _with_columns_named(sampling: Sampling, frame: Any) -> Sampling:
    """Take the columns that ``weights=``, ``groups=`` and ``strata=`` name."""
    given = {role: getattr(sampling, role) for role in ("weights", "groups", "strata")}
    names = {role: name for role, name in given.items() if isinstance(name, str | int | tuple)}
    columns = columns_of(frame) if names else {}
    found = {}
    for role, name in names.items():
        if isinstance(name, tuple) and not is_tuple_name(name, columns):
            continue  # it holds a value for each record
        if name in columns:
            found[role] = columns[name]
        elif not is_coordinate(name, [frame]):
            require_names([name], [*columns, *getattr(frame, "coords", ())], f"{role}=")
        elif role == "weights":  # the design finds its own coordinates among those of the records
            found[role] = frame[name]
    return sampling._replace(**found)
