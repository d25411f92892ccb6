"""Modal features at work: recommending, clustering, quantising, and scikit-learn estimators."""

from typing import TYPE_CHECKING

import lazy_loader as _lazy_loader

from .clusters import cluster
from .codebook import Codebook, quantize
from .metrics import ranking_metrics
from .recommender import Recommender
from .typologies import typology

if TYPE_CHECKING:
    from .additive import ACEClassifier, ACERegressor
    from .encoders import ManyModesEncoder, ModalEncoder
else:  # scikit-learn takes a second to import
    __getattr__, _, _ = _lazy_loader.attach(
        __name__,
        [],
        {
            "additive": ["ACEClassifier", "ACERegressor"],
            "encoders": ["ManyModesEncoder", "ModalEncoder"],
        },
    )

__all__ = [
    "ACEClassifier",
    "ACERegressor",
    "Codebook",
    "ManyModesEncoder",
    "ModalEncoder",
    "Recommender",
    "cluster",
    "quantize",
    "ranking_metrics",
    "typology",
]


def __dir__() -> list[str]:
    return __all__
