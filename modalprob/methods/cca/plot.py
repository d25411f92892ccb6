"""``cca.plot``: pictures of the patterns and scores of a CCA."""

from typing import Literal

import xarray as xr
from matplotlib.axes import Axes

from ...core.arguments import check_choice
from ...core.types import ControlsLike, FieldLike
from ...fit.regions import interval_of
from ...inputs.layout import check_alignment
from ...plot.base import Plot
from ...plot.fields import draw_field, draw_scores
from ...plot.spectrum import spectrum
from .draws import drawn_field
from .fit import CCAFit


class CCAPlot(Plot[CCAFit]):
    """Pictures of a CCA. Each draws on `ax`, or on a new figure, and returns the axes.

    `draws` come from `bootstrap` of the same fit, and `prob` is the mass of each interval.
    """

    def spectrum(
        self, *, draws: xr.Dataset | None = None, prob: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Draw σ for each mode. `draws` add intervals and the noise floor."""
        return spectrum(self._fit, self._fit.labelled_sigma(), None, draws, prob, ax)

    def pattern(
        self,
        variable: Literal["x", "y"] = "x",
        *,
        mode: int = 1,
        draws: xr.Dataset | None = None,
        prob: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one pattern: as a map for two dimensions, and as bars or a line for one.

        Parameters
        ----------
        variable : {"x", "y"}
        mode : int
        draws, prob
            Bars and lines get intervals. A map gets a dot in each cell whose interval excludes
            zero. Each cell is tested alone, so about 1 − `prob` of the cells whose true value is
            zero also get a dot.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        check_choice("variable", variable, ("x", "y"))
        axis, index, bounds = "xy".index(variable), self._choose_mode(mode), None
        if draws is not None:
            bounds = interval_of(drawn_field(self._fit, draws, axis, [index]), prob).values
        pattern = self._fit.labelled_patterns(axis).sel(mode=mode, drop=True)
        ax = draw_field(pattern, bounds, prob, ax)
        ax.set_title(f"pattern {mode} of {variable} (σ = {self._fit.sigma[index]:.2f})", loc="left")
        return ax

    def scores(
        self,
        x: FieldLike,
        y: FieldLike,
        *,
        given: ControlsLike | None = None,
        mode: int = 1,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one mode's feature of y against that of x, for paired samples.

        Parameters
        ----------
        x, y, given : samples
            As for `CCA.transform`. Pass new samples to see the correlation without overfitting.
        mode : int
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        index = self._choose_mode(mode)
        s, t = (self._fit.transform(i, data, given)[..., index] for i, data in enumerate((x, y)))
        check_alignment({"x": s, "y": t})
        t = t.transpose(*s.dims) if set(s.dims) == set(t.dims) else t
        return draw_scores(s.values.ravel(), t.values.ravel(), mode, ax)
