"""Closed forms that hold where the dependence is weak, each beside the exact value or its bounds.

Logarithms are natural, so information is in nats. Nothing here needs PyMC.
"""

from .binary_attributes import Attributes, attributes, max_epsilon
from .classifiers import class_probabilities, gaussian_mixture, h_score, softmax, unknown_task
from .compression import bottleneck, bottleneck_curve
from .geometry import error_exponent, feature_vector, information_vector, kl_divergence
from .information import mutual_information, scale_dependence
from .wyner import CommonInformation, common_information

__all__ = [
    "Attributes",
    "CommonInformation",
    "attributes",
    "bottleneck",
    "bottleneck_curve",
    "class_probabilities",
    "common_information",
    "error_exponent",
    "feature_vector",
    "gaussian_mixture",
    "h_score",
    "information_vector",
    "kl_divergence",
    "max_epsilon",
    "mutual_information",
    "scale_dependence",
    "softmax",
    "unknown_task",
]
