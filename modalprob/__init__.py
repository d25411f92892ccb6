"""The few features of X and Y that carry their dependence.

P(x,y) = P(x)P(y)(1 + Σ σᵢ fᵢ(x) gᵢ(y)). Start with `decompose`. The public interface is what
``__all__`` lists, here and in the subpackages that it names.
"""

from typing import TYPE_CHECKING

import lazy_loader as _lazy_loader

from . import accessor as _accessor  # noqa: F401 (registers .modal)
from . import bases
from ._version import __version__
from .core.messages import (
    ApproximationWarning,
    ConvergenceWarning,
    DataWarning,
    DegenerateModesWarning,
    ModalprobWarning,
)
from .core.options import set_options
from .maps.dependence import dependence, maximal_correlation
from .methods.additive.entry import ace
from .methods.additive.result import ACE
from .methods.cca.entry import cca
from .methods.cca.result import CCA
from .methods.decompose import decompose
from .methods.decompose_many import decompose_many
from .methods.layers.result import Layers
from .methods.many.result import ManyModes, PairModes
from .methods.pair.count import count
from .methods.pair.joint import Joint
from .methods.pair.result import Modes
from .methods.pair.stream import decompose_stream
from .methods.vectors.result import VectorModes, ViewModes

if TYPE_CHECKING:
    from . import datasets, gaussian, learn, local, models, neural, uncertainty
    from .loading import load
    from .uncertainty.characterization import characterize
    from .uncertainty.draws import bootstrap, posterior
    from .uncertainty.independence import independence_test
    from .uncertainty.rank import rank_test
else:  # What a first fit does not need is imported on first use. PyMC alone takes seconds.
    __getattr__, _, _ = _lazy_loader.attach(
        __name__,
        ["datasets", "gaussian", "learn", "local", "models", "neural", "uncertainty"],
        {
            "loading": ["load"],
            "uncertainty.characterization": ["characterize"],
            "uncertainty.draws": ["bootstrap", "posterior"],
            "uncertainty.independence": ["independence_test"],
            "uncertainty.rank": ["rank_test"],
        },
    )

__all__ = [
    "ACE",
    "CCA",
    "ApproximationWarning",
    "ConvergenceWarning",
    "DataWarning",
    "DegenerateModesWarning",
    "Joint",
    "Layers",
    "ManyModes",
    "ModalprobWarning",
    "Modes",
    "PairModes",
    "VectorModes",
    "ViewModes",
    "__version__",
    "ace",
    "bases",
    "bootstrap",
    "cca",
    "characterize",
    "count",
    "datasets",
    "decompose",
    "decompose_many",
    "decompose_stream",
    "dependence",
    "gaussian",
    "independence_test",
    "learn",
    "load",
    "local",
    "maximal_correlation",
    "models",
    "neural",
    "posterior",
    "rank_test",
    "set_options",
    "uncertainty",
]


def __dir__() -> list[str]:
    return __all__
