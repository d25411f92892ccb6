"""Read the arguments that all the tools share, and hand them to the method that they concern."""

from typing import Any, TypeAlias

from ..bases.builtin import kind_of
from ..core.arguments import Seed
from ..core.messages import DataWarning, warn
from ..core.types import TableLike
from ..inference.design import Sampling
from ..inference.protocol import Inference
from ..inference.rereading import with_design_inputs
from ..inference.study import Study
from ..inputs.pairs import pair_inputs, read_pair
from ..inputs.sample import SampleSize
from ..inputs.variables import MOST_FLOAT_LEVELS, Missing, holds_floats
from ..methods.pair.inference import PairInference
from ..methods.pair.joint import Joint
from ..methods.pair.restricted import BasisRecipe
from ..methods.pair.sources import as_crosstab
from ..methods.pair.tables import TableRecipe
from ..methods.registry import method_of
from ..methods.result import Result, fit_of
from ..methods.vectors.entry import fit_vectors
from ..methods.vectors.result import VectorModes
from ..methods.vectors.views import Views, are_vectors
from ..solvers.solve import Settings

# What a tool is asked about: a fit, a table, or the values of x for each record.
Subject: TypeAlias = Result[Any] | Joint | TableLike


def inference_class(result: Result[Any], what: str) -> type[Inference]:
    """Return what answers for a result's method. `what` names the tool in errors."""
    method = method_of(result)
    if method.inference is None:
        raise TypeError(f"{what} {method.refusal}")
    return method.inference


def read_inference(
    what: str,
    x: Any,
    y: Any,
    sampling: Sampling,
    *,
    data: Any = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    bases: tuple[Any, Any] | None = None,
    seed: Seed = 0,
) -> Inference:
    """Read a fit, a table, or the records of x and y. `bases` is None if the tool takes none.

    Vectors are fitted first, with this `seed`.
    """
    sampling.check()
    if y is None and any(basis is not None for basis in bases or ()):
        raise TypeError("x_basis= and y_basis= can only be used with records (x and y).")
    if y is not None and not isinstance(x, Result) and are_vectors([x, y], bases or ()):
        views = Views.of_pair(x, y, [*(bases or (None, None)), None])
        x, y = VectorModes(fit_vectors(views, sampling, missing, None, Settings(seed=seed))), None
        sampling = Sampling()
    if isinstance(x, Result):
        if y is not None:
            raise TypeError(f"{what} of a fit takes no y=. Pass the fit's records as data=.")
        kind = inference_class(x, what)
        return kind.of(kind.reader(fit_of(x), what).study(sampling, data, n))
    if data is not None:
        raise TypeError(
            "data= is for the records of a fit, which must then be the only argument. Without a "
            "fit, pass the columns themselves as x and y."
        )
    if y is None:
        return PairInference.of(Study.of(TableRecipe(), as_crosstab(x, what), sampling, n))
    inputs = pair_inputs(x, y, bases, allows_curves=True)
    if any(kind_of(given.basis) == "side information" for given in inputs):
        raise TypeError(
            f"{what} takes side information only as part of a fit. Call mp.decompose first, and "
            "pass its result."
        )
    inputs = [
        given._replace(asks_of_whole_floats=False, prefers_quantity=bases is not None)
        for given in inputs
    ]
    records = read_pair(with_design_inputs(inputs, sampling), sampling.weights, missing)
    if bases is None:
        _warn_of_whole_floats(records)
    recipe = BasisRecipe() if any(v.is_smooth for v in records.variables) else TableRecipe()
    return PairInference.of(Study.of(recipe, records, sampling, n))


def _warn_of_whole_floats(records: Any) -> None:
    for variable in records.variables[:2]:
        labels = variable.alphabet.labels
        if not variable.is_smooth and len(labels) > MOST_FLOAT_LEVELS and holds_floats(labels):
            warn(
                f"{variable.alphabet.name!r} holds {len(labels):,} different whole numbers as "
                "floats, which are taken for labels. If they are labels, make it a categorical. "
                "For a quantity, pass the modes of mp.decompose with the basis 'spline'.",
                DataWarning,
            )
