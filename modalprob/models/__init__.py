"""PyMC models, each beside its closed form.

An adapter adds variables named ``{name}_…`` to the model whose ``with`` block it is called in, or
to a new model, and returns a `Part`. `compare` tests the closed form against the posterior.
"""

from .comparing import compare, sweep
from .diagnostics.checks import Check
from .diagnostics.comparison import Comparison, Sweep
from .latent.attributes import AttributesPart, attributes
from .latent.cca import CCAPart, cca
from .latent.mixture import GaussianMixturePart, gaussian_mixture
from .latent.wyner import CommonInformationPart, common_information
from .loading import load
from .part import Part
from .regression.effect import EffectPart, effect
from .regression.softmax import SoftmaxPart, softmax
from .tables.association import AssociationPart, association
from .tables.layered import LayeredAssociationPart
from .tables.sparse import SparseAssociationPart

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
    "SparseAssociationPart",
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
