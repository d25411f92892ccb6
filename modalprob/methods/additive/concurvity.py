"""Find predictors that the records cannot tell apart, and share their effect among their terms.

Left alone, such terms grow large and cancel, since noise decides how they split their sum. There
are two kinds. Twins are functions of each other, and each gets an equal part of one term. Columns
whose lines add up to a constant get the smallest slopes that give the same sum.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.deferred import scipy, sparse
from ...core.messages import DataWarning, listing, warn
from ...solvers.whitening import whitener
from .priors import Prior
from .smoothing import Coefficients, Problem, Smoothness

# A column repeats others if they leave so little of it that its own slope would have this standard
# error, as a multiple of the target's spread. The share that they leave is kept within these ends.
_VAGUE_SLOPE, _SHARES_LEFT = 0.1, (1e-3, 0.02)
# The same noise in a column takes about this many times as much from its bends as from its line.
_BENDS = 10
# A column is part of a sum if it has this share of the directions that vanish, and if they inflate
# the variance of its slope by this factor.
_LEAST_PART, _LEAST_INFLATION = 0.01, 10
_FEWEST_SPARE_RECORDS = 10
# A difference between columns matters if it passes a test at this level, and explains more of the
# target than the rounding of splines could.
_LEVEL, _ROUNDING = 1e-4, 2e-4
_SLIGHT_RIDGE = 1e-10
# Twins are regressed on each other with this ridge, as a multiple of the share that is left.
_RIDGE_OF_TWINS = 1e-2
# To gauge the noise before the smoothness is known, each feature is shrunk by this many records.
_ROUGH_RIDGE = 20.0


class Overlap(NamedTuple):
    """The positions of `predictors` that repeat each other, and the first of each one's `twins`.

    `mix` turns free coefficients of their `features` into shared ones. `differences` are the
    combinations of those features that sharing gives up.
    """

    predictors: np.ndarray
    twins: np.ndarray
    features: np.ndarray
    mix: np.ndarray
    differences: np.ndarray

    def loses_signal(self, problem: Problem, found: Coefficients, noise: float) -> bool:
        """Test whether the target follows the differences, as it may a start and an end date."""
        rows = problem.of_terms[self.features]
        left = problem.cross_of_terms[self.features] @ found.target
        left -= rows @ problem.by_term(found.coef)
        spread = self.differences.T @ rows[:, self.features] @ self.differences
        root, _ = whitener(spread, atol=_SLIGHT_RIDGE)
        gain = np.sum((left @ self.differences @ root) ** 2)
        return bool(gain > _ROUNDING and gain > noise * scipy.special.chdtri(root.shape[1], _LEVEL))


def find_overlaps(problem: Problem, priors: Sequence[Prior], n: float) -> list[Overlap]:
    """Return the sets of predictors that repeat each other in `n` records."""
    if not _overlaps_within(problem, priors, n, _SHARES_LEFT[1]):
        return []
    _, noise = _solve_roughly(problem, n)
    overlaps = _overlaps_within(problem, priors, n, np.clip(noise / _VAGUE_SLOPE**2, *_SHARES_LEFT))
    # Choosing the smoothness is slow, so spare it for any sharing that plainly loses signal.
    shared = share(problem, overlaps)
    found, noise = _solve_roughly(shared, n)
    return [overlap for overlap in overlaps if not overlap.loses_signal(shared, found, noise)]


def share(problem: Problem, overlaps: Sequence[Overlap]) -> Problem:
    """Return the problem in which the terms of each overlap share their effect."""
    if not overlaps:
        return problem
    mix, twins = sparse.eye_array(len(problem.cross), format="lil"), np.arange(len(problem.places))
    for overlap in overlaps:
        mix[np.ix_(overlap.features, overlap.features)] = overlap.mix
        twins[overlap.predictors] = overlap.twins
    return problem.mixed(mix.tocsr(), twins)


def warn_of_overlaps(overlaps: Sequence[Sequence[Hashable]]) -> None:
    """Name the columns that share an effect."""
    if overlaps:
        sets = "; ".join(listing(names, 10) for names in overlaps)
        warn(
            f"These columns repeat each other, so their effects cannot be told apart: {sets}. "
            "Each set shares one effect among its terms. To see it whole, leave out the repeats.",
            DataWarning,
        )


def _solve_roughly(problem: Problem, n: float) -> tuple[Coefficients, float]:
    """Return coefficients before the smoothness is known, and the variance of a mean residual."""
    found = problem.solve(Smoothness(np.full(len(problem.cross), _ROUGH_RIDGE / n), 1 / n, 1 / n))
    return found, (1 - problem.sigma(found) ** 2) / n


def _overlaps_within(
    problem: Problem, priors: Sequence[Prior], n: float, most_left: float
) -> list[Overlap]:
    owners = np.flatnonzero([prior.has_line for prior in priors])
    lines = np.array([problem.places[i].start for i in owners], int)
    variances, axes = np.linalg.eigh(problem.covariance[np.ix_(lines, lines)])
    are_twins = _are_twins(problem, priors, n, most_left)
    are_linked = are_twins.copy()
    if n >= 2 * len(lines) + _FEWEST_SPARE_RECORDS:  # or else some lines add up by chance
        is_small = variances < most_left / 2
        inflation = axes**2 @ (is_small / variances.clip(_SLIGHT_RIDGE))
        vanishing = axes[:, is_small] * (inflation > _LEAST_INFLATION)[:, None]
        are_linked[np.ix_(owners, owners)] |= np.abs(vanishing @ vanishing.T) > _LEAST_PART
    twins, sets = _first_of_component(are_twins), _first_of_component(are_linked)
    members = (np.flatnonzero(sets == first) for first in np.flatnonzero(np.bincount(sets) > 1))
    overlaps = (_overlap(problem, priors, own, twins[own], most_left) for own in members)
    return [overlap for overlap in overlaps if overlap.differences.any()]


def _are_twins(problem: Problem, priors: Sequence[Prior], n: float, most_left: float) -> np.ndarray:
    """Mark the pairs of predictors of which each explains every part of the other's term."""
    parts = [(i, part) for i, prior in enumerate(priors) for part in prior.parts]
    owners = np.array([i for i, _ in parts])
    part_of = np.repeat(np.arange(len(parts)), [part.features.shape[1] for _, part in parts])
    are_bends = [part.is_chosen and priors[i].has_line for i, part in parts]
    limits = most_left * np.where(are_bends, _BENDS, 1)
    explains = np.zeros((len(priors), len(priors)), bool)
    for i, at in enumerate(problem.places):
        if at.start < at.stop and (n_spare := n - (at.stop - at.start)) >= _FEWEST_SPARE_RECORDS:
            rows = problem.covariance[at]
            known = scipy.linalg.solve_triangular(_factor(rows[:, at]), rows, lower=True)
            left = (1 - np.bincount(part_of, np.einsum("ij,ij->j", known, known))) * n / n_spare
            explains[i] = np.bincount(owners, left > limits, len(priors)) == 0
    return explains & explains.T


def _overlap(
    problem: Problem, priors: Sequence[Prior], own: np.ndarray, twins: np.ndarray, most_left: float
) -> Overlap:
    features = np.r_[tuple(problem.places[i] for i in own)]
    owner = np.repeat(np.arange(len(own)), [priors[i].n_features for i in own])
    covariance, identity = problem.covariance[np.ix_(features, features)], np.eye(len(features))
    mix = identity.copy()
    for member, first in enumerate(twins):
        if (n_twins := np.count_nonzero(twins == first)) > 1:
            mine, all_twins = owner == member, twins[owner] == first
            slopes = _regress(covariance[np.ix_(all_twins, all_twins)], mine[all_twins])
            mix[np.ix_(mine, all_twins)] = slopes / n_twins

    has_line = np.array([priors[i].has_line for i in own])[owner]
    is_line = has_line & (np.diff(owner, prepend=-1) > 0)
    variances, axes = np.linalg.eigh(covariance[np.ix_(is_line, is_line)])
    vanishing = axes[:, variances < most_left / 2]
    mix[:, is_line] -= mix[:, is_line] @ vanishing @ vanishing.T
    differences = (identity - mix)[:, is_line | ~has_line]
    # Together the twins have the prior of one term.
    n_twins = np.bincount(twins)[twins[owner]]
    return Overlap(own, twins, features, mix / np.sqrt(n_twins), differences)


def _regress(covariance: np.ndarray, mine: np.ndarray) -> np.ndarray:
    """Regress the features of all twins on those of one.

    The ridge grows with what is left, or else the curves would chase that noise in thin tails.
    """
    rows = covariance[mine]
    known = scipy.linalg.solve_triangular(_factor(rows[:, mine]), rows, lower=True)
    left = 1 - np.sum(known[:, ~mine] ** 2) / covariance.diagonal()[~mine].sum()
    ridge = max(_RIDGE_OF_TWINS * left, _SLIGHT_RIDGE)
    return scipy.linalg.cho_solve((_factor(rows[:, mine], ridge), True), rows)


def _factor(covariance: np.ndarray, ridge: float = _SLIGHT_RIDGE) -> np.ndarray:
    """Return Cholesky's factor. The ridge keeps a curve smooth where no record holds it."""
    return np.linalg.cholesky(covariance + ridge * np.eye(len(covariance)))


def _first_of_component(are_linked: np.ndarray) -> np.ndarray:
    """Give each node of a graph the first node that it is connected to."""
    if not np.triu(are_linked, 1).any():
        return np.arange(len(are_linked))
    _, component = scipy.sparse.csgraph.connected_components(are_linked, directed=False)
    return np.unique(component, return_index=True)[1][component]
