"""The list of methods, through which `modalprob.load` and the tools of inference reach them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..files import storage
from ..files.sides import Trusted
from ..inference.protocol import Inference
from .additive.file import read_additive_fit
from .additive.inference import AdditiveInference
from .additive.result import ACE
from .cca.file import read_cca
from .cca.inference import CCAInference
from .cca.result import CCA
from .layers.file import read_layers
from .layers.result import Layers
from .many.file import read_many, read_pairs
from .many.inference import ManyInference
from .many.result import ManyModes, PairModes
from .pair.file import read_modes
from .pair.inference import PairInference
from .pair.result import Modes
from .result import Result
from .vectors.file import read_vector_fit
from .vectors.inference import VectorInference, ViewInference
from .vectors.result import VectorModes, ViewModes


class Method(NamedTuple):
    """A kind of `result`, what reads its file, and its `inference` or else the tools' `refusal`."""

    result: type[Result[Any]]
    read: Callable[[storage.Groups, Trusted], Any]
    inference: type[Inference] | None = None
    refusal: str = ""


_OF_PAIRS = (
    "does not take PairModes, whose pairs were chosen for being the strongest. Use "
    "method='joint', or give it one pair."
)
_OF_LAYERS = "takes one layer, from layers.sel, or else layers.pooled."

METHODS = (
    Method(Modes, read_modes, PairInference),
    Method(CCA, read_cca, CCAInference),
    Method(ManyModes, read_many, ManyInference),
    Method(PairModes, read_pairs, refusal=_OF_PAIRS),
    Method(ACE, read_additive_fit, AdditiveInference),
    Method(VectorModes, read_vector_fit, VectorInference),
    Method(ViewModes, read_vector_fit, ViewInference),
    Method(Layers, read_layers, refusal=_OF_LAYERS),
)


def method_of(result: Result[Any]) -> Method:
    """Return the method that made a result."""
    return next(method for method in METHODS if isinstance(result, method.result))
