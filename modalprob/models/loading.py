"""Open a saved part."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import pymc as pm

from ..bases.protocol import FittedBasis
from ..core.messages import listing
from ..files.sides import trust
from ..files.storage import PathLike
from . import saving
from .building.builder import PartOptions
from .building.priors import STAND_IN, Priors
from .part import PART_CLASSES
from .regression.offsets import OffsetLike
from .sampling.results import as_idata


def load(
    path: PathLike,
    *,
    priors: Priors = None,
    offset: OffsetLike | None = None,
    bases: Collection[type[FittedBasis]] = (),
) -> tuple[Any, Any]:
    """Read a part and its draws from a file that `Part.save` wrote.

    The part predicts at once. Like an adapter, this also adds its variables to the model whose
    ``with`` block it is called in, or to a new one. Only an association keeps its counts: give any
    other part records with ``set_data``.

    Parameters
    ----------
    path : str or path-like
    priors : dict, optional
        The priors of your own that the part was built with. Only its ``model`` needs them.
    offset : tensor, optional
        Likewise, the offset of a softmax.
    bases : list of classes, optional
        Your own bases, as for `modalprob.load`.

    Returns
    -------
    part : Part
    idata : InferenceData or DataTree
        The posterior, and the sampler's statistics or an approximation's optimum.

    Examples
    --------
    ```python
    part, idata = mp.models.load("fit.nc")
    part.predict(idata, new_frame, average=True)
    ```
    """
    state, groups = saving.read(path, trust(bases))
    if state["class"] not in PART_CLASSES:
        raise ValueError(f"{path} holds a {state['class']}, which only a newer modalprob reads.")
    priors, has_offset = dict(priors or {}), state.get("has_offset", False)
    extra = [key for key in priors if key not in state["own_priors"]]
    if extra or (offset is not None and not has_offset):
        raise ValueError(
            f"The saved part was not given {listing(extra or ['offset'])}, so its draws would not "
            "belong to this model. Leave that out of mp.models.load."
        )
    lost = [key for key in state["own_priors"] if key not in priors]
    # Stand-ins for the lost priors give the draws their names. That model stays hidden.
    priors |= dict.fromkeys(lost, STAND_IN)
    lost += ["offset"] if has_offset and offset is None else []
    with ExitStack() as stack:
        if lost or pm.Model.get_context(error_if_none=False) is None:
            stack.enter_context(pm.Model(state["prefix"], model=None))
        settings = PartOptions(state["name"], priors, state["prior_scale"], state["dims"])
        part = PART_CLASSES[state["class"]]._restore(state | {"offset": offset}, settings)
    builder = part._builder
    builder.lost_priors, builder.lost_variables = lost, state["variables"]
    if not part._saves_records:
        builder.records, builder.lacks_outcomes, builder.lost_records = None, True, True
        part._facts["records"] = "not in the file"
    return part, as_idata(groups, groups["posterior"].attrs)
