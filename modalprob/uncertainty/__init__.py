"""How far modes can be trusted, and how much data they need.

`modalprob.posterior`, `modalprob.bootstrap` and `modalprob.rank_test` are the usual ways in.
"""

from ..fit.regions import ellipses, intervals
from .bounds import deviation_exponent, mean_square_bound, sample_size, tail_bound
from .floors import noise_floor
from .independence import independence_test
from .scoring import feature_quality, held_out
from .tidy import interval_table
from .validation import cross_validate

__all__ = [
    "cross_validate",
    "deviation_exponent",
    "ellipses",
    "feature_quality",
    "held_out",
    "independence_test",
    "interval_table",
    "intervals",
    "mean_square_bound",
    "noise_floor",
    "sample_size",
    "tail_bound",
]
