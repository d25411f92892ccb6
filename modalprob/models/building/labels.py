"""The likelihood of one label for each record."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV

from .builder import Tensor


class _LabelsRV(CategoricalRV):
    """Gives `Labels` a type of its own, by which PyMC finds the density."""


class Labels(pm.Categorical):
    """A Categorical over (record, class) that trusts its softmax to give probabilities.

    On NumPy, checking them takes three quarters of the time.
    """

    rv_op = _LabelsRV()

    def logp(value: Tensor, p: Tensor) -> Tensor:
        """Return the log-probability of each label."""
        known = pt.minimum(pt.maximum(value, 0), p.shape[1] - 1).astype(int)
        return pt.switch(pt.eq(known, value), pt.log(p[pt.arange(p.shape[0]), known]), -np.inf)


class _BinaryLabelsRV(BernoulliRV):
    """Does the same for `BinaryLabels`."""


class BinaryLabels(pm.Bernoulli):
    """A Bernoulli of log-odds, whose density takes one softplus for each record and not two."""

    rv_op = _BinaryLabelsRV()

    def logp(value: Tensor, p: Tensor) -> Tensor:
        """Return the log-probability of each label."""
        log_odds = pt.log(p / (1 - p))  # PyTensor cancels this against the sigmoid
        return pt.switch(
            (value < 0) | (value > 1), -np.inf, -pt.softplus((1 - 2 * value) * log_odds)
        )
