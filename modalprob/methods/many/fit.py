"""The recipes for many variables: all at once, or pair by pair."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import check_choice
from ...core.arrays import ratio, read_only
from ...core.blas import single_threaded_blas
from ...core.messages import ConvergenceWarning, listing, plural, quote, warn
from ...core.options import check_dense
from ...fit.chance import Chance, count_cells, effective_size
from ...fit.degeneracy import Summand, check_few_records, check_owners
from ...fit.pipeline import Fit, Recipe, finish
from ...fit.sides import Side
from ...fit.spaces import Space
from ...fit.transform import Scaling, Unseen, sum_of_features
from ...inputs.counts import are_counts
from ...inputs.records import AnyRecords
from ...labels.alphabet import Alphabet, mode_axis
from ...labels.arrays import by_mode, labelled
from ...labels.indexes import is_missing
from ...solvers.solve import Decomposition
from ...sums.burt import Burt
from .blocks import Blocks
from .checks import REPEATED, joint_noise_edge, warn_of_passive_modes, warn_of_repeats
from .ordinal import Scales, Scored, levels_of

Inertia = Literal["indicator", "burt", "adjusted"]

# A mode weaker than this is rounding error, and has no features of its own.
_NEGLIGIBLE = 1e-9
# Each step towards the scorings decomposes a dense matrix of up to this size.
_MOST_WITH_SCORINGS = 2500
# The largest inertia of noise varies, so a mode must exceed its typical excess by this factor.
_NEAR_EDGE = 1.15
# In fewer records than this, variables may repeat each other by chance.
_FEWEST_TO_JUDGE = 20
# This many of the first modes are checked for being made by passive answers.
_FIRST_MODES = 3


def odds(mass: np.ndarray) -> np.ndarray:
    """Return mass / (1 − mass), or NaN for a label that no record has, or that all have."""
    return ratio(mass, (1 - mass) * (mass > 0) * (mass < 1 - 1e-12), np.nan)


def _variable_axis(names: Sequence[Hashable]) -> Alphabet:
    """Return the dimension ``variable``."""
    return Alphabet("variable", pd.Index(list(names), tupleize_cols=False))


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameFit(Fit[Side]):
    """A fit with a side for each of the variables that have these `names`.

    `associations` has the root mean square σ of each pair of active variables. Early files lack it.
    """

    names: tuple[Hashable, ...]
    associations: np.ndarray | None = None

    @property
    def active(self) -> list[Hashable]:
        """The names of the variables that shape the modes."""
        return [n for n in self.names if n not in getattr(self.recipe, "supplementary", ())]

    def require_values(self, name: Hashable) -> None:
        """Raise for a supplementary variable that has only gaps."""
        if not self.side(name).marginal.any():
            raise ValueError(f"{quote(name)} is missing for every record, so it has no labels.")

    def is_plain(self, name: Hashable) -> bool:
        """Say whether a variable has labels, each of which is free to take any score."""
        return not self.side(name).is_smooth

    @property
    def association_name(self) -> str:
        """What the `associations` are called. They are Cramér's V only for plain variables."""
        are_plain = all(map(self.is_plain, self.active))
        return "Cramér's V" if are_plain else "root mean square correlation of the features"

    def labelled_associations(self) -> xr.DataArray:
        """Return the `associations` as a labelled matrix, or raise if there are none."""
        if self.associations is None:
            raise ValueError(
                "This fit was saved by an early release, without its associations. Fit it again."
            )
        axis, values = _variable_axis(self.active), read_only(self.associations)
        return labelled(values, [axis, axis.as_second_axis()], "association", self.association_name)

    def side(self, name: Hashable) -> Side:
        """Return the features of one variable."""
        if name not in self.names:
            raise ValueError(f"The variables are {listing(self.names)}; got {quote(name)}.")
        return self.sides[self.names.index(name)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ManyFit(FrameFit):
    """`sigma` holds the indicator inertias, and `ranks` each active variable's dimension.

    `variances` are those of the active variables' features, over (variable, mode).
    `own_burt_inertia` is the part of the Burt inertia that comes from pairing each variable with
    itself. A passive label's features give its place on the map, but do not enter the scores.

    A supplementary variable's marginal is that of the records that have a value of it. If it has
    gaps, `answered` holds those records' share of the weight, or NaN if an early file lacks it.
    """

    recipe: ManyRecipe
    ranks: dict[Hashable, int]
    variances: np.ndarray
    total_inertia: float
    total_burt_inertia: float
    own_burt_inertia: float
    answered: Mapping[Hashable, float] = field(default_factory=dict)

    strength_name = "inertia"

    @property
    def chance_inertia(self) -> float:
        """The typical first inertia of independent variables, or 0 for an unknown sample size."""
        chance = Chance.of(self.sample, self.total, 1, 1, n_cells=count_cells(self.sides))
        if chance is None:
            return 0.0
        # Noise leaves a rising scoring of k labels with about 1 + 1/2 + … + 1/k distinct values.
        ranks = [
            np.sum(1 / np.arange(1, np.count_nonzero(self.side(name).marginal) + 1))
            if rank and self.is_ordinal(name)
            else rank
            for name, rank in self.ranks.items()
        ]
        return min((1 + joint_noise_edge(np.array(ranks), chance.n)) / len(ranks), 1)

    @property
    def are_mostly_noise(self) -> np.ndarray:
        """Whether each inertia is at most slightly above `chance_inertia`."""
        even = 1 / len(self.ranks)
        return self.sigma - even < _NEAR_EDGE * (self.chance_inertia - even)

    def is_passive(self, name: Hashable) -> np.ndarray:
        """Mark a variable's passive labels."""
        return self.recipe.is_passive(name, self.side(name).alphabet)

    def is_ordinal(self, name: Hashable) -> bool:
        """Say whether a variable has one monotone scoring."""
        return name in self.recipe.ordinal

    def is_plain(self, name: Hashable) -> bool:
        """See `FrameFit`."""
        return super().is_plain(name) and not (self.is_ordinal(name) or self.is_passive(name).any())

    @property
    def association_name(self) -> str:
        """See `FrameFit`."""
        are_ordinal = all(map(self.is_ordinal, self.active))
        return "absolute correlation of the scorings" if are_ordinal else super().association_name

    def shaping_side(self, name: Hashable) -> Side:
        """Return a variable's features as they enter the scores, with zeros for passive labels."""
        side, is_passive = self.side(name), self.is_passive(name)
        return (
            replace(side, features=side.features * ~is_passive[:, None])
            if is_passive.any()
            else side
        )

    def masses(self, name: Hashable) -> np.ndarray:
        """Return each label's share of all records, including those that have a gap."""
        return self.side(name).marginal * self.answered.get(name, 1)

    def contributions(self, name: Hashable) -> np.ndarray:
        """Return each label's share of each mode, which is zero unless the label is active."""
        if name not in self.ranks:
            return np.zeros_like(self.side(name).features)
        return self.shaping_side(name).contributions() / len(self.ranks)

    def scoring(self, name: Hashable) -> np.ndarray:
        """Return an ordinal variable's rising scoring, with NaN for passive labels."""
        side, is_passive = self.shaping_side(name), self.is_passive(name)
        variances = self.variances[self.active.index(name)]
        scores = ratio(
            side.features[:, np.argmax(variances)], np.sqrt(variances.max(keepdims=True))
        )
        levels = levels_of(side.alphabet, is_passive)
        mass, levels = side.marginal * ~np.isnan(levels), np.nan_to_num(levels)
        trend = mass * (levels - ratio(mass @ levels, mass.sum(keepdims=True))) @ scores
        return np.where(is_passive | (side.marginal == 0), np.nan, scores * np.copysign(1, trend))

    def correlation_ratios(self) -> xr.DataArray:
        """Return the share of each mode's variance that each variable explains."""
        own, rows = dict(zip(self.ranks, self.variances, strict=True)), []
        for name, side in zip(self.names, self.sides, strict=True):
            centred = side.features - side.marginal @ side.features
            answered = np.nan_to_num(self.answered.get(name, 1), nan=1)
            rows.append(own[name] if name in own else answered * side.marginal @ centred**2)
        axes = [_variable_axis(self.names), mode_axis(self.n_modes)]
        are_plain = all(map(self.is_plain, self.names))
        meaning = "correlation ratio η²" if are_plain else "share of the mode's variance"
        return labelled(np.array(rows) * self.sigma, axes, "correlation_ratio", meaning)

    def inertias(self, kind: Inertia) -> tuple[np.ndarray, float]:
        """Return each mode's inertia of one kind, and the total."""
        inertias, n = self.convert(self.sigma, kind), len(self.ranks)
        adjusted = (self.total_burt_inertia - self.own_burt_inertia) * n / (n - 1)
        totals = {
            "indicator": self.total_inertia,
            "burt": self.total_burt_inertia,
            "adjusted": adjusted,
        }
        return inertias, totals[kind]

    def convert(self, indicator: Any, kind: Inertia) -> Any:
        """Turn indicator inertias into those of another kind."""
        check_choice("inertia", kind, get_args(Inertia))
        if kind == "adjusted":
            n = len(self.ranks)
            return (np.maximum(indicator - 1 / n, 0) * n / (n - 1)) ** 2
        return indicator**2 if kind == "burt" else indicator

    def shares(self, kind: Inertia) -> np.ndarray:
        """Return each mode's share of the total inertia, or NaN if there is none."""
        inertias, total = self.inertias(kind)
        return inertias / (total if total > 1e-12 else np.nan)

    def coordinates(self, name: Hashable, scaling: Scaling, kind: Inertia) -> xr.DataArray:
        """Return a variable's features or, as principal coordinates, those times √inertia."""
        check_choice("scaling", scaling, get_args(Scaling))
        side, scale = self.side(name), np.sqrt(self.inertias(kind)[0])
        values = side.features * (scale if scaling == "principal" else 1)
        return side.by_label(values, "f", f"{scaling} coordinate")

    def scores(self, data: Any, unseen: Unseen, missing: float, scaling: str = "standard") -> Any:
        """Place records, with `missing` for the feature of a missing value."""
        sides = {name: self.shaping_side(name) for name in self.ranks}
        factors = self.sigma ** (-0.5 if scaling == "standard" else 0) / len(sides)
        like = by_mode(factors, "f", f"{scaling} coordinate of the record")
        missing = 0.0 if self.recipe.are_gaps_passive else missing
        # Without its passive labels a feature is not centred.
        means = [
            s.marginal @ s.features for name, s in sides.items() if self.is_passive(name).any()
        ]
        return sum_of_features(data, sides, unseen, missing, like, -np.sum(means, axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class PairsFit(FrameFit):
    """`pairs` holds the positions of each mode's two variables."""

    pairs: np.ndarray

    @property
    def noise(self) -> dict[str, str]:
        """A line for the repr if σ₁ is close to what independent variables would give."""
        first, second = (self.sides[i].rank for i in self.pairs[0])
        chance = Chance.of(self.sample, self.total, first, second, n_cells=count_cells(self.sides))
        return chance.describe(self.sigma[0], None) if chance else {}

    def scores(self, data: Any, unseen: Unseen, missing: float) -> Any:
        """Return f + g of each mode, with `missing` for the feature of a missing value."""
        like = by_mode(np.ones(self.n_modes), "f", "sum of the pair's features")
        sides = dict(zip(self.names, self.sides, strict=True))
        return sum_of_features(data, sides, unseen, missing, like)


@dataclass(frozen=True, eq=False, kw_only=True)
class _BurtRecipe(Recipe):
    names: tuple[Hashable, ...]

    def sums(self, records: AnyRecords) -> Burt:
        """Count every pair of variables."""
        return Burt.of(records)

    def space(self, burt: Burt, position: int) -> Space:
        """Return the features that one variable may have."""
        return Space.of(burt, position)

    def _whiten(self, burt: Burt, active: Sequence[int]) -> tuple[list[Space], Blocks]:
        spaces = [self.space(burt, i) for i in active]
        constant = [self.names[i] for i, s in zip(active, spaces, strict=True) if s.rank == 0]
        if len(active) - len(constant) < 2:
            raise ValueError(
                f"At least two active variables must vary. These are constant: {listing(constant)}."
            )
        return spaces, Blocks.of(burt, active, spaces)

    def _check_repeats(self, fit: FrameFit, burt: Burt) -> None:
        """Warn of repeated variables. Scorings may agree by themselves, so all features count."""
        if burt.n_with_weight < _FEWEST_TO_JUDGE:
            return
        active = [self.names.index(name) for name in fit.active]
        repeats: dict[int, list[Hashable]] = {}
        for pair in np.argwhere(np.triu(np.asarray(fit.associations) > REPEATED, 1)):
            if pair[1] in repeats:
                continue
            _, blocks = self._whiten(burt, positions := [active[i] for i in pair])
            norms = blocks.squared_norms()
            if norms[0, 1] > REPEATED**2 * norms.diagonal().max():
                repeats[pair[1]] = [self.names[i] for i in positions]
        warn_of_repeats(list(repeats.values()))

    def _count_modes(self, n_available: int, blocks: Blocks) -> int:
        n_modes = self.choose_n_modes(n_available, "which is all that these variables have")
        check_dense("The result", (len(blocks.root), n_modes), "Ask for fewer modes with n_modes=")
        return n_modes

    def _count_nonzero_modes(self, strengths: np.ndarray) -> int:
        n_nonzero = int(np.count_nonzero(strengths > _NEGLIGIBLE))
        if n_nonzero == 0:
            raise ValueError("Every pair of variables is exactly independent, so there is no mode.")
        self.choose_n_modes(n_nonzero, "since all further modes of these records are zero")
        return n_nonzero


@dataclass(frozen=True, eq=False, kw_only=True)
class ManyRecipe(_BurtRecipe):
    """Multiple correspondence analysis of the variables that are not `supplementary`.

    `passive` has the labels of each variable that do not shape the modes. The scorings of `ordinal`
    variables are the best for the first `n_scored` modes.
    """

    supplementary: tuple[Hashable, ...] = ()
    passive: Mapping[Hashable, Sequence[Any]] = field(default_factory=dict)
    are_gaps_passive: bool = False
    ordinal: tuple[Hashable, ...] = ()
    n_scored: int = 0

    def is_passive(self, name: Hashable, alphabet: Alphabet) -> np.ndarray:
        """Mark a variable's passive labels."""
        is_passive = is_missing(alphabet.labels) & self.are_gaps_passive
        if name in self.passive:
            found = alphabet.find(pd.Index(list(self.passive[name]), tupleize_cols=False))
            is_passive[found[found >= 0]] = True
        return is_passive

    def space(self, burt: Burt, position: int) -> Space:
        """See `_BurtRecipe`."""
        space, name = Space.of(burt, position), self.names[position]
        if not (is_passive := self.is_passive(name, space.alphabet)).any():
            return space
        if not space.marginal[~is_passive].any():
            raise ValueError(f"{quote(name)} has only passive labels. Leave that variable out.")
        return replace(space, is_passive=is_passive)

    def levels(self, name: Hashable, alphabet: Alphabet, shaping: Any) -> np.ndarray | None:
        """Return the ranks of an ordinal variable's `shaping` labels, and None for any other."""
        if name not in self.ordinal:
            return None
        levels = levels_of(alphabet, self.is_passive(name, alphabet))[shaping]
        return pd.Series(levels).rank().to_numpy()  # a label without weight leaves no gap

    def score(self, scales: Scales, matrices: np.ndarray, roots: np.ndarray) -> Scored:
        """Find the scorings for a stack of whitened Burt matrices."""
        limits = self.settings.fine_tol, self.settings.max_iter
        return scales.optimise(matrices, roots, self.n_scored, *limits)

    def solve(self, sums: Burt) -> ManyFit:
        """Find the top eigenvectors of the matrix of all CDMs."""
        active = [i for i, name in enumerate(self.names) if name not in self.supplementary]
        (spaces, whole), n_active = self._whiten(sums, active), len(active)
        names = [self.names[i] for i in active]
        blocks, scored = self._with_scorings(whole, names, spaces)
        n_modes = self._count_modes(sum(blocks.ranks), blocks)
        found = blocks.joint_modes(n_modes, self.settings, effective_size(sums))
        inertias = np.append(found.sigma, found.next_sigma) / n_active
        k = self._count_nonzero_modes(inertias[:-1])
        stacked = found.vectors[0][:, :k] * np.sqrt(n_active)
        report = replace(found.report, residual=found.report.residual / n_active)
        has_settled = scored is None or scored.change <= self.settings.fine_tol
        if scored is not None:
            stacked = scored.scorings[0] @ stacked
            report = replace(report, n_iter=scored.n_steps, converged=has_settled)
        vectors, norms = [stacked[rows].copy() for rows in whole.places], blocks.squared_norms()
        details: Any = {
            "ranks": dict(zip(names, blocks.ranks, strict=True)),
            "variances": np.array([np.sum(part**2, axis=0) for part in vectors]),
            "associations": _associations(norms, blocks.ranks),
            "total_inertia": blocks.trace() / n_active,
            "total_burt_inertia": norms.sum() / n_active**2,
            "own_burt_inertia": norms.trace() / n_active**2,
        }
        found = Decomposition(
            inertias[:k], vectors, inertias[k], report, found.rough[:k] | (not has_settled)
        )
        fit = finish(ManyFit, self, sums, spaces, found, names=self.names, **details)
        return _with_the_rest_placed(fit, sums, dict(zip(active, spaces, strict=True)))

    def check(self, fit: ManyFit, sums: Burt, records: Any) -> None:
        """See `Recipe`."""
        self._check_repeats(fit, sums)
        shaping = replace(fit, sides=tuple(map(fit.shaping_side, fit.names)))
        active = list(map(fit.names.index, fit.ranks))
        has_rare_labels = check_few_records(shaping, sums, active)
        if sums.n_with_weight >= _FEWEST_TO_JUDGE:
            warn_of_passive_modes(*_explained_by_passive(shaping, sums))
        if are_counts(records):
            return
        for mode in np.flatnonzero(~fit.are_mostly_noise[:2])[int(has_rare_labels) :]:
            terms = {i: _summand(shaping.sides[i], mode) for i in active}
            variance = len(active) ** 2 * fit.sigma[mode]
            check_owners(f"Mode {mode + 1}", terms, variance, records)

    def _with_scorings(
        self, blocks: Blocks, names: list[Hashable], spaces: list[Space]
    ) -> tuple[Blocks, Scored | None]:
        """Reduce each ordinal variable to its scoring."""
        if not self.ordinal:
            return blocks, None
        levels = [self.levels(n, s.alphabet, s.support) for n, s in zip(names, spaces, strict=True)]
        if (size := len(blocks.root)) > _MOST_WITH_SCORINGS:
            raise ValueError(
                f"A fit with ordinal variables can have at most {_MOST_WITH_SCORINGS:,} labels and "
                f"basis functions in all, but this one has {size:,}. Round or bin the variables "
                "that have many values."
            )
        scales = Scales.of([rows.stop - rows.start for rows in blocks.places], levels)
        with single_threaded_blas():  # the matrices are small
            scored = self.score(scales, blocks.to_dense()[None], blocks.root.clip(0)[None])
        if scored.change > self.settings.fine_tol:
            warn(
                f"The scorings of the ordinal variables still change by {scored.change:.2g} after "
                f"{plural(scored.n_steps, 'step')}. Raise max_iter, or ask for another n_modes.",
                ConvergenceWarning,
            )
        return blocks.reduced(scored.scorings[0], [own is not None for own in levels]), scored


@dataclass(frozen=True, eq=False, kw_only=True)
class PairsRecipe(_BurtRecipe):
    """The strongest modes of all pairs. Each pair gives at most `per_pair` of them."""

    per_pair: int | None = None

    saved_counts = "n_modes", "per_pair"

    def solve(self, sums: Burt) -> PairsFit:
        """Rank the pairs, and decompose the best."""
        spaces, blocks = self._whiten(sums, range(len(self.names)))
        per_pair = self.per_pair or max(blocks.ranks)
        n_modes = self._count_modes(int(blocks.most_by_pair(per_pair).sum()), blocks)
        modes = blocks.pair_modes(n_modes, per_pair, self.settings)
        sigma = np.array([mode.sigma for mode in modes])
        modes = modes[: self._count_nonzero_modes(sigma)]
        vectors = [np.zeros((rows.stop - rows.start, len(modes))) for rows in blocks.places]
        for i, mode in enumerate(modes):
            for variable, vector in zip(mode.pair, mode.vectors, strict=True):
                vectors[variable][:, i] = vector
        worst = max((mode.report for mode in modes), key=lambda r: (not r.converged, r.residual))
        rough = np.array([mode.is_rough for mode in modes])
        found = Decomposition(sigma[: len(modes)], vectors, -np.inf, worst, rough)
        pairs = np.array([mode.pair for mode in modes])
        details: Any = {
            "pairs": pairs,
            "associations": _associations(blocks.squared_norms(), blocks.ranks),
        }
        return finish(PairsFit, self, sums, spaces, found, names=self.names, **details)

    def check(self, fit: PairsFit, sums: Burt, records: Any) -> None:
        """Warn of modes that a few records make, but only if they fill the top tenth of all."""
        self._check_repeats(fit, sums)
        if check_few_records(fit, sums, range(len(self.names)), fit.n_modes // 10):
            return
        if not (are_counts(records) or fit.noise):
            mode = (fit.n_modes - 1) // 10
            terms = {i: _summand(fit.sides[i], mode) for i in fit.pairs[mode]}
            check_owners(f"Mode {mode + 1}", terms, 2 + 2 * fit.sigma[mode], records)


def _summand(side: Side, mode: int) -> Summand:
    """Return one variable's term of a mode, with its mean, which passive labels move from 0."""
    return Summand(side, mode, mean=0 if side.is_smooth else side.marginal @ side.features[:, mode])


def _explained_by_passive(fit: ManyFit, burt: Burt) -> np.ndarray:
    """Return the first modes' R² on the number of passive answers, and on which those are.

    The second is adjusted for its number of terms. Both are 0 for a mode that is mostly noise. The
    features of the `fit` must be zero at passive labels.
    """
    k = min(fit.n_modes, _FIRST_MODES)
    if not (names := [name for name in fit.ranks if fit.is_passive(name).any()]):
        return np.zeros((2, k))
    columns = dict(zip(fit.names, burt.columns, strict=True))
    scores, flags = np.zeros((len(burt.sums), k)), np.zeros((len(burt.sums), len(names)))
    for name in fit.ranks:
        scores[columns[name]] = fit.side(name).coefficients[:, :k]
    scores /= len(fit.ranks) * np.sqrt(fit.sigma[:k])
    for i, name in enumerate(names):
        flags[columns[name], i] = fit.is_passive(name)
    means = burt.sums / burt.total
    products = (burt.moments @ flags - np.outer(means, means @ flags)).T
    own, with_scores = products @ flags, products @ scores
    variance = own.sum(keepdims=True)[0]
    by_number = ratio(with_scores.sum(axis=0) ** 2, variance * (variance > _NEGLIGIBLE))
    slopes, _, rank, _ = np.linalg.lstsq(own, with_scores, rcond=1e-10)
    unexplained, df = 1 - np.sum(slopes * with_scores, axis=0), burt.n_with_weight - 1
    by_pattern = 1 - unexplained * df / (df - rank) if df > rank else np.zeros(k)
    return np.array([by_number, by_pattern]) * ~fit.are_mostly_noise[:k]


def _associations(squared_norms: np.ndarray, ranks: Sequence[int]) -> np.ndarray:
    """Return the root of the mean of each pair's σ², and NaN for a constant."""
    # A variable's squared norm with itself is its rank, or a little less if it has passive labels.
    own = np.diag(squared_norms) * np.greater(ranks, 0)
    return np.sqrt(ratio(squared_norms, np.minimum.outer(own, own), np.nan)).clip(max=1)


def _with_the_rest_placed(fit: ManyFit, burt: Burt, spaces: Mapping[int, Space]) -> ManyFit:
    """Put passive labels and supplementary variables at the mean scores of their records."""
    sides = dict(zip(spaces, fit.sides, strict=True))
    coefficients = np.zeros((burt.upper.shape[0], fit.n_modes))
    for i, side in sides.items():
        coefficients[burt.columns[i]] = side.coefficients / (len(sides) * fit.sigma)
    for i in range(len(fit.names)):
        if i not in sides:
            sides[i] = _regress(burt, i, coefficients)
        elif (is_passive := spaces[i].is_passive) is not None:
            sides[i].features[is_passive] = _regress(burt, i, coefficients).features[is_passive]
    shares = {
        name: float(burt.marginal(i).sum())
        for i, name in enumerate(fit.names)
        if i not in spaces and burt.variables[i].columns.sum_to_one
    }
    answered = {name: share for name, share in shares.items() if share < 1 - 1e-9}
    return replace(fit, sides=tuple(sides[i] for i in range(len(fit.names))), answered=answered)


def _regress(burt: Burt, position: int, coefficients: np.ndarray) -> Side:
    """Regress the records' scores, ``columns @ coefficients`` less their mean, on a variable."""
    space, mean_scores = Space.of(burt, position), burt.sums @ coefficients / burt.total
    sums = burt.moments[burt.columns[position]] @ coefficients
    sums -= np.outer(burt.marginal(position), mean_scores)
    marginal = ratio(space.marginal, space.marginal.sum(keepdims=True))
    if (formula := space.formula) is None:
        return Side(space.alphabet, ratio(sums, space.marginal[:, None]), marginal)
    own = burt.block(position, position).toarray() - np.outer(formula.centre, formula.centre)
    formula = replace(formula, coef=np.linalg.lstsq(own, sums, rcond=1e-12)[0])
    features = formula.apply(formula.basis.grid(space.alphabet))
    return Side(space.alphabet, features, marginal, formula=formula)
