"""Get the fit or the table behind an argument that may be a result, a `Joint` or a table."""

from typing import Any

from ...sums.crosstab import Crosstab
from ..result import Result, fit_of
from .fit import ModesFit
from .joint import Joint
from .result import Modes
from .tables import plain_modes


def modes_fit(modes: Any, name: str = "modes") -> ModesFit:
    """Require the result of `modalprob.decompose`."""
    if not isinstance(modes, Modes):
        raise TypeError(
            f"{name} must come from mp.decompose, without vectors; got a {type(modes).__name__}."
        )
    return fit_of(modes)


def fit_behind(source: Any) -> ModesFit | None:
    """Return the fit of modes, or None for anything else."""
    fit = fit_of(source) if isinstance(source, Result) else source
    return fit if isinstance(fit, ModesFit) else None


def as_crosstab(source: Any, what: str) -> Crosstab:
    """Return the table of modes, of a joint, or of anything that `Joint.from_table` reads."""
    if (fit := fit_behind(source)) is not None:
        return fit.require_joint(what)
    if isinstance(source, Result):
        advice = (
            " Pass one layer, from layers.sel, or else layers.pooled."
            if hasattr(source, "pooled")
            else ""
        )
        raise TypeError(
            f"{what} needs a table of two categorical variables, or its modes; got a "
            f"{type(source).__name__}.{advice}"
        )
    if isinstance(source, Crosstab):
        return source
    return (source if isinstance(source, Joint) else Joint.from_table(source))._sums


def as_free_crosstab(source: Any, what: str) -> Crosstab:
    """Do as `as_crosstab` for a method that fits the table anew, without side information."""
    if (fit := fit_behind(source)) is not None:
        fit.require_free_features(what)
    return as_crosstab(source, what)


def as_plain_fit(source: Any, what: str) -> ModesFit:
    """Return modes that have no basis or penalty as they are, and decompose a joint or a table."""
    if (fit := fit_behind(source)) is None:
        return plain_modes(as_crosstab(source, what), None)
    fit.require_free_features(what)
    fit.require_unregularised(what)
    fit.require_top_modes(what)
    return fit
