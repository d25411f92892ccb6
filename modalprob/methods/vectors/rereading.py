"""Make the study of a fit of vectors, which has kept the scores of its held-out records."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.containers import is_chunked
from ...inference.design import Sampling, read_design
from ...inference.rereading import Reader
from ...inference.study import Study
from ...inputs.records import Records
from ...inputs.sample import SampleSize
from .fit import VectorFit
from .reading import read_again


class HeldOutStudy(Study):
    """The held-out records of a fit, under the design that the fit was made with."""

    is_held_out = True

    @property
    def attrs(self) -> dict[str, Any]:
        note = (
            f"This result is for the fitted features, on {self.n:,.0f} records that were not used "
            "to learn or choose them. Other training records would give other features, and the "
            "true σ may be higher."
        )
        return self.sampling.describe(self.fitted.is_weighted) | {"note": note}


class VectorReader(Reader[VectorFit]):
    """A fit has all that its tools need. Arguments that repeat its own are only checked."""

    def read(self, data: Any, sampling: Sampling) -> Records[Any]:
        """`data` is (x, y) or (x, y, given), or a dict of the views and any controls."""
        names, controls = self.fit.recipe.names, self.fit.controls
        if isinstance(data, Mapping) and all(name in data for name in names):
            others = {key: data[key] for key in data if key not in names}
            data = *(data[name] for name in names), others or None
        if not (isinstance(data, tuple | list) and len(data) - len(names) in (0, 1)):
            raise TypeError(f"data= must hold each view's records; got a {type(data).__name__}.")
        by_role = {f"view {name!r}": own for name, own in zip(names, data, strict=False)}
        if controls is not None:
            given = data[-1] if len(data) > len(names) else None
            values = controls.values_in(given, *by_role.values())
            by_role |= {f"the control {name!r}": own for name, own in values.items()}
        if is_chunked(*by_role.values()):
            raise ValueError(
                f"{self.what} needs the records in memory, but Dask holds them. Call .compute() on "
                "them, or on a sample. Tests and intervals of vectors need no data= at all."
            )
        return read_again(self.fit.variables, by_role, sampling.weights)

    def study(self, sampling: Sampling, data: Any = None, n: SampleSize = None) -> Study:
        fit, held_out = self.fit, self.fit.held_out
        if n is not None:
            raise TypeError(
                "n= is for a table. With records, the sample size is their number, so leave n= out."
            )
        for name in sampling.given:
            if not self._is_own(name, getattr(sampling, name)):
                can_refit = name != "strata" and (name == "block" or fit.kept_records is not None)
                raise ValueError(
                    f"{self.what} uses the held-out records and the design that the fit was made "
                    f"with, and cannot take this {name}=. Leave it out"
                    + (f", or fit again with this {name}=." if can_refit else ".")
                )
        if data is not None:
            found = fit.features(self.read(data, Sampling()))[..., 0].T
            if not np.isclose(found, held_out.probe, 1e-4, 1e-5).all(axis=1).any():
                raise ValueError(
                    "data= is not the data of this fit. Leave it out, since the fit has kept the "
                    "scores of its held-out records. To score other records, use "
                    "mp.uncertainty.held_out."
                )
        groups = held_out.unit if held_out.kind == "group" else None
        own, size = Sampling(groups=groups, block=fit.recipe.block), len(held_out.unit)
        return HeldOutStudy(fit.recipe, own, size, known_design=held_out.design, fitted=fit)

    def _is_own(self, name: str, value: Any) -> bool:
        """Say whether a part of a design is known to be the one that the fit was made with."""
        fit, kept = self.fit, self.fit.kept_records
        if name == "block":
            return value == fit.recipe.block
        if kept is None or name == "strata":
            return False
        records, design = read_design(replace(kept, weights=None), Sampling(**{name: value}))
        if name == "weights":
            return np.allclose(records.masses, fit.held_out.weights, 1e-6, 0)
        is_same = np.array_equal(pd.factorize(design.unit)[0], fit.held_out.unit)
        return is_same and fit.held_out.kind == "group"
