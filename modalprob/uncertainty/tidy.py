"""A fit's estimates and their intervals, as one table."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..fit.draws import drawn_features, drawn_field, drawn_strengths, drawn_variable
from ..fit.pipeline import Fit
from ..fit.regions import interval_of, note_of
from ..inference.labelling import strength_of
from ..methods.additive.draws import check_drawn, names_of_draws
from ..methods.additive.fit import AdditiveFit
from ..methods.cca.fit import CCAFit
from ..methods.layers.fit import LayersFit
from ..methods.many.fit import ManyFit, PairsFit
from ..methods.pair.fit import ModesFit
from ..methods.pair.result import Modes
from ..methods.result import Result, fit_of

# A quantity's name, its variable, the variable's labels, and its estimate over (label, mode).
Rows = tuple[str, Any, list[Any], np.ndarray]


def interval_table(fit: Any, draws: xr.Dataset, *, prob: float = 0.9) -> pd.DataFrame:
    """Return a row for each strength and each value of a feature, with its interval.

    Parameters
    ----------
    fit : Modes, Layers, CCA, ManyModes or ACE
    draws : Dataset
        From `modalprob.bootstrap` or `modalprob.posterior` of `fit`.
    prob : float

    Returns
    -------
    DataFrame
        ``quantity``, ``variable``, ``label`` and ``mode`` say what a row is. The quantities are
        "sigma" or "inertia", "feature" in standard coordinates, and a CCA's "weight" and "pattern".
        An additive fit has "sigma", "importance", "term", "gap", and "g" for its target. Then come
        the fit's ``estimate``, its standard error ``se``, the interval's ``lower`` and ``upper``
        ends, and whether the mode's intervals are ``reliable``. Labels without records and empty
        cells are left out. A curve is given at quantiles of its variable. Layers have a further
        column in front, named after them.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    >>> table = mp.uncertainty.interval_table(modes, mp.bootstrap(modes))
    >>> table.round(2).head(3)
      quantity variable  label  mode  estimate    se  lower  upper  reliable
    0    sigma     None   None     1      0.45  0.01   0.43   0.46      True
    1  feature      eye   blue     1     -0.90  0.07  -1.01  -0.78      True
    2  feature      eye  light     1     -0.99  0.04  -1.04  -0.92      True
    """
    if not isinstance(fit, Result) or isinstance(found := fit_of(fit), PairsFit):
        raise TypeError(f"fit must be Modes, a CCA, ManyModes or ACE; got {type(fit).__name__}.")
    if isinstance(found, LayersFit):
        return _of_layers(found, draws, prob)
    parts = (_terms if isinstance(found, AdditiveFit) else _modes)(found, draws)
    table = pd.concat([_tabulate(rows, drawn, prob) for rows, drawn in parts], ignore_index=True)
    table["reliable"] = note_of(draws, "reliable").astype(bool)[table["mode"] - 1]
    return table


def _of_layers(fit: LayersFit, draws: xr.Dataset, prob: float) -> pd.DataFrame:
    fit.check_drawn(draws)
    tables = []
    for position, layer in fit.layers.items():
        own = draws.isel({fit.axis.name: position, "mode": slice(layer.n_modes)})
        tables.append(table := interval_table(Modes(layer), own, prob=prob))
        table.insert(0, fit.axis.name, [fit.axis.labels[position]] * len(table), True)
    return pd.concat(tables, ignore_index=True)


def _modes(fit: Any, draws: xr.Dataset) -> Iterator[tuple[Rows, xr.DataArray]]:
    strengths = drawn_strengths(fit, draws)
    yield (strength_of(fit)[0], None, [None], fit.sigma[None]), strengths
    yield from _features(fit, draws, list(range(strengths.sizes["mode"])))


def _terms(fit: Any, draws: xr.Dataset) -> Iterator[tuple[Rows, xr.DataArray]]:
    check_drawn(fit, draws)
    yield ("sigma", None, [None], fit.sigma[None]), draws["sigma"]
    names = [*fit.names, fit.recipe.target_name]
    for i, (name, side, key) in enumerate(zip(names, fit.sides, names_of_draws(fit), strict=True)):
        is_shown = (side.marginal[:, None] > 0) | (side.curves is not None)
        estimate, labels = np.where(is_shown, side.features, np.nan), side.alphabet.labels.to_list()
        yield ("g" if key == "g" else "term", name, labels, estimate), _as_one_mode(draws[key])
        if key != "g":
            term, drawn = fit.terms[i], _as_one_mode(draws[["importance", "gaps"]].isel(term=i))
            gap = term.gap_effect if term.gap_share else np.nan
            yield ("gap", name, [None], np.array([[gap]])), drawn["gaps"]
            yield ("importance", name, [None], np.array([[term.importance]])), drawn["importance"]


def _as_one_mode(drawn: Any) -> Any:
    return drawn.expand_dims("mode", -1)


def _features(
    fit: Fit[Any], draws: xr.Dataset, chosen: list[int]
) -> Iterator[tuple[Rows, xr.DataArray]]:
    for i, side in enumerate(fit.sides):
        if isinstance(fit, CCAFit):
            cells = side.field.grid.template
            labels = cells.to_series().index.to_list()
            for quantity, values in ("weight", side.weights), ("pattern", side.patterns):
                estimate = side.on_grid(values, "", "", "").values.reshape(cells.size, -1)
                drawn = drawn_field(fit, draws, i, chosen, of_weights=quantity == "weight")
                yield (quantity, "xy"[i], labels, estimate), drawn
            continue
        if isinstance(fit, ManyFit):
            name, drawn = fit.names[i], drawn_variable(fit, draws, fit.names[i], chosen)
        else:
            name, drawn = side.alphabet.name, drawn_features(cast(ModesFit, fit), draws, i, chosen)
        estimate = np.where(side.marginal[:, None] > 0, side.features, np.nan)
        yield ("feature", name, side.alphabet.labels.to_list(), estimate), drawn


def _tabulate(rows: Rows, drawn: xr.DataArray, prob: float) -> pd.DataFrame:
    quantity, variable, labels, estimate = rows
    k = drawn.sizes["mode"]
    bounds = interval_of(drawn, prob).values.reshape(-1, k, 2)
    errors = drawn.values.std(axis=(0, 1), ddof=1).reshape(-1, k)
    table = pd.DataFrame(
        {
            "quantity": quantity,
            "variable": pd.Series([variable] * (k * len(labels)), dtype=object),
            "label": pd.Series(labels * k, dtype=object),
            "mode": np.arange(1, k + 1).repeat(len(labels)),
            "estimate": estimate[:, :k].T.ravel(),
            "se": errors.T.ravel(),
            "lower": bounds[..., 0].T.ravel(),
            "upper": bounds[..., 1].T.ravel(),
        }
    )
    return table.dropna(subset="estimate")
