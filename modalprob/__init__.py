"""The few features of X and Y that carry their dependence.

P(x,y) = P(x)P(y)(1 + Σ σᵢ fᵢ(x) gᵢ(y)). Start with `decompose`. The public interface is what
``__all__`` lists, here and in the subpackages that it names.
"""

from . import accessor as _accessor  # noqa: F401 (registers .modal)
from . import datasets, local
from ._version import __version__
from .core.messages import (
    ApproximationWarning,
    ConvergenceWarning,
    DataWarning,
    DegenerateModesWarning,
    ModalprobWarning,
)
from .core.options import set_options
from .data.counting import count
from .data.joint import Joint
from .loading import load
from .modes.decompose import decompose
from .modes.result import Modes

__all__ = [
    "ApproximationWarning",
    "ConvergenceWarning",
    "DataWarning",
    "DegenerateModesWarning",
    "Joint",
    "ModalprobWarning",
    "Modes",
    "__version__",
    "count",
    "datasets",
    "decompose",
    "load",
    "local",
    "set_options",
]
