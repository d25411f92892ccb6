"""Gaussian variables: covariances that add up, and the closed forms of `modalprob.cca`.

They hold exactly for jointly Gaussian variables, and need a fit without ridge. Logarithms are
natural.
"""

from ..methods.cca.covariance import Covariance
from ..methods.cca.entry import covariance
from .closed_forms import (
    attributes,
    bottleneck,
    bottleneck_curve,
    kl_divergence,
    mehler,
    mutual_information,
    unknown_task,
)
from .noise import denoise, pca
from .wyner import CommonInformation, common_information

__all__ = [
    "CommonInformation",
    "Covariance",
    "attributes",
    "bottleneck",
    "bottleneck_curve",
    "common_information",
    "covariance",
    "denoise",
    "kl_divergence",
    "mehler",
    "mutual_information",
    "pca",
    "unknown_task",
]
