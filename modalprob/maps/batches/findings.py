"""Judge a batch's results: whether controls determine a variable, and whether σ is mostly noise."""

import numpy as np

from ...core.arrays import ratio
from ...core.messages import quietly
from ...fit.chance import Chance
from ...fit.determined import is_determined
from ...inputs.counts import are_counts_by_series
from ...inputs.reader import read_in_memory
from ...inputs.variables import Input
from ..reading.rules import LABEL_RULES, Rule
from .reader import Batch

_SAMPLE = 500
# The default bins leave more records than this for each degree of freedom, or have fewer of those.
_RECORDS_PER_DEGREE, _FEWEST_DEGREES = 3, 10


def controls_determine(batch: Batch, cell: int, place: int, rules: tuple[int, ...]) -> bool:
    """Say whether x or y is a function of the controls' values, which their splines may miss."""
    records = np.flatnonzero(~np.isnan(batch.values[0][cell]))
    records = records[:: len(records) // _SAMPLE + 1]
    bases = ["spline", *("categorical" if rule in LABEL_RULES else "spline" for rule in rules)]
    inputs = [
        Input(values[cell, records], str(i), str(i), basis)
        for i, (values, basis) in enumerate(
            zip([batch.values[place], *batch.values[2:]], bases, strict=True)
        )
    ]
    with quietly():
        variable, *controls = read_in_memory(inputs, None, "drop").variables
    return is_determined(variable, controls)


def is_mostly_noise(
    batch: Batch, rules: np.ndarray, ranks: np.ndarray, sigma: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Mark the cells with few records for their `ranks`, if chance explains σ₁ or information.

    The `rules` are over (variable, cell).
    """
    n, degrees = _effective_sizes(batch), ranks.prod(axis=1)
    least = _RECORDS_PER_DEGREE * degrees * (degrees >= _FEWEST_DEGREES)
    if len(batch.weights):
        # The default bins never outnumber the records, so floats that seem to do so are codes.
        are_codes = (rules == Rule.BINS_BY_DEFAULT) & (batch.counts <= (ranks + 1).prod(axis=1))
        rows = np.flatnonzero((n < least) & (np.isin(rules, LABEL_RULES) | are_codes).all(axis=0))
        rows = rows[are_counts_by_series(batch.weights[rows], [v[rows] for v in batch.values])]
        n[rows] = batch.weights[rows].sum(axis=1, where=~np.isnan(batch.values[0][rows]))
    if not (is_sparse := n < least).any():
        return is_sparse
    chance = Chance(ranks[:, 0], ranks[:, 1], n)
    # A table's information is about half of its inertia.
    return is_sparse & (chance.explains_sigma(sigma) | (information < chance.inertia))


def _effective_sizes(batch: Batch) -> np.ndarray:
    """Return Kish's number of records."""
    if not len(batch.weights):
        return batch.counts
    weights = batch.weights * ~np.isnan(batch.values[0])
    shares = ratio(weights, weights.sum(axis=1, keepdims=True))
    return ratio(np.ones(len(shares)), np.vecdot(shares, shares))
