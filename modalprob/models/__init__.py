"""PyMC models, each beside its closed form.

An adapter adds variables named ``{name}_…`` to the model whose ``with`` block it is called in, or
to a new model, and returns a `Part`. `compare` sets the posterior beside the closed form.
"""

from .binary import AttributesPart, attributes
from .canonical import CCAPart, cca
from .checks import Check
from .comparison import Comparison, Sweep, compare, sweep
from .layered import LayeredAssociationPart
from .level_effect import EffectPart, effect
from .loading import load
from .low_rank import AssociationPart, association
from .mixture import GaussianMixturePart, gaussian_mixture
from .part import Part
from .regression import SoftmaxPart, softmax
from .wyner import CommonInformationPart, common_information

__all__ = [
    "AssociationPart",
    "AttributesPart",
    "CCAPart",
    "Check",
    "CommonInformationPart",
    "Comparison",
    "EffectPart",
    "GaussianMixturePart",
    "LayeredAssociationPart",
    "Part",
    "SoftmaxPart",
    "Sweep",
    "association",
    "attributes",
    "cca",
    "common_information",
    "compare",
    "effect",
    "gaussian_mixture",
    "load",
    "softmax",
    "sweep",
]
