"""``cca.plot``: choose what to draw, and hand it to the pictures."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from ..core.arguments import as_integer, check_choice
from ..fit.cca import CCAFit
from ..fit.transform import field_features
from ..inputs.layout import check_alignment
from .fields import field, scatter
from .spectrum import spectrum


class CCAPlot:
    """Pictures of a CCA. Each draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, fit: CCAFit) -> None:
        self._fit = fit

    def spectrum(self, *, ax: Axes | None = None) -> Axes:
        """Draw σ for each mode."""
        return spectrum(self._fit.labelled_sigma(), self._fit.sigma * np.nan, ax)

    def pattern(
        self, variable: Literal["x", "y"] = "x", *, mode: int = 1, ax: Axes | None = None
    ) -> Axes:
        """Draw one pattern: as a map for two dimensions, and as bars or a line for one.

        Parameters
        ----------
        variable : {"x", "y"}
        mode : int
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        check_choice("variable", variable, ("x", "y"))
        patterns = self._fit.labelled_patterns("xy".index(variable))
        title = f"pattern {mode} of {variable} (σ = {self._fit.sigma[self._index(mode)]:.2f})"
        return field(patterns.sel(mode=mode, drop=True), title, ax)

    def scores(self, x: Any, y: Any, *, mode: int = 1, ax: Axes | None = None) -> Axes:
        """Draw one mode's feature of y against that of x, for paired samples.

        Parameters
        ----------
        x, y : samples
            As for `CCA.transform`. Samples that the fit has not seen show its honest correlation.
        mode : int
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        at = self._index(mode)
        s = field_features(x, self._fit.sides[0], 0)[..., at]
        t = field_features(y, self._fit.sides[1], 1)[..., at]
        check_alignment({"x": s, "y": t})
        t = t.transpose(*s.dims) if set(s.dims) == set(t.dims) else t
        return scatter(s.values.ravel(), t.values.ravel(), mode, ax)

    def _index(self, mode: int) -> int:
        if as_integer("mode", mode) > self._fit.n_modes:
            raise ValueError(f"The modes are numbered 1 to {self._fit.n_modes}; got {mode}.")
        return mode - 1
