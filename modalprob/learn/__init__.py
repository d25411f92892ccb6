"""Modal features at work: recommending, clustering, quantising, and scikit-learn estimators."""

from typing import TYPE_CHECKING

import lazy_loader as _lazy_loader

from .clusters import cluster
from .codebook import Codebook, quantize
from .metrics import ranking_metrics
from .recommender import Recommender

if TYPE_CHECKING:
    from .additive import ACERegressor
    from .encoders import ManyModesEncoder, ModalEncoder
else:  # scikit-learn takes a second to import
    __getattr__, _, _ = _lazy_loader.attach(
        __name__,
        [],
        {"additive": ["ACERegressor"], "encoders": ["ManyModesEncoder", "ModalEncoder"]},
    )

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


def __dir__() -> list[str]:
    return __all__
