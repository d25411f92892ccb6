"""Modal features at work: recommending, clustering, quantising, and scikit-learn estimators."""

from typing import TYPE_CHECKING, Any

from .clusters import cluster
from .codebook import Codebook, quantize
from .metrics import ranking_metrics
from .recommender import Recommender

if TYPE_CHECKING:
    from .additive import ACERegressor
    from .encoders import ManyModesEncoder, ModalEncoder

__all__ = [
    "ACERegressor",
    "Codebook",
    "ManyModesEncoder",
    "ModalEncoder",
    "Recommender",
    "cluster",
    "quantize",
    "ranking_metrics",
]


def __getattr__(name: str) -> Any:
    if name in __all__:  # scikit-learn takes a second to import
        from . import additive, encoders

        return getattr(additive if name == "ACERegressor" else encoders, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
