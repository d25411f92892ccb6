"""The recipes for many variables: all at once, or pair by pair."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from ..core.arguments import check_choice
from ..core.arrays import ratio
from ..core.messages import listing, quote
from ..core.options import check_dense
from ..inputs.records import AnyRecords
from ..labels.arrays import by_mode
from ..solvers.solve import Decomposition
from ..sums.burt import Burt
from .blocks import Blocks
from .modes import Scaling
from .pipeline import Fit, Recipe, finish
from .sides import Side
from .spaces import Space
from .transform import Unseen, sum_of_features

Inertia = Literal["indicator", "burt", "adjusted"]

# A mode weaker than this is rounding error, and has no features of its own.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameFit(Fit[Side]):
    """A fit with a side for each of the variables that have these `names`."""

    names: tuple[Hashable, ...]

    def side(self, name: Hashable) -> Side:
        """Return the features of one variable."""
        if name not in self.names:
            raise ValueError(f"The variables are {listing(self.names)}; got {quote(name)}.")
        return self.sides[self.names.index(name)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ManyFit(FrameFit):
    """`sigma` holds the indicator inertias, and `ranks` each active variable's dimension."""

    ranks: dict[Hashable, int]
    total_burt_inertia: float

    def inertias(self, kind: Inertia) -> tuple[np.ndarray, float]:
        """Return each mode's inertia of one kind, and the total."""
        inertias, n, rank = (
            self.convert(self.sigma, kind),
            len(self.ranks),
            sum(self.ranks.values()),
        )
        adjusted = (self.total_burt_inertia - rank / n**2) * n / (n - 1)
        totals = {"indicator": rank / n, "burt": self.total_burt_inertia, "adjusted": adjusted}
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
        return side.by_symbol(values, "f", f"{scaling} coordinate")

    def scores(self, data: Any, unseen: Unseen, missing: float, scaling: str = "standard") -> Any:
        """Place records, with `missing` for the feature of a missing value."""
        sides = {name: self.side(name) for name in self.ranks}
        factors = self.sigma ** (-0.5 if scaling == "standard" else 0) / len(sides)
        like = by_mode(factors, "f", f"{scaling} coordinate of the record")
        return sum_of_features(data, sides, unseen, missing, like)


@dataclass(frozen=True, eq=False, kw_only=True)
class PairsFit(FrameFit):
    """`pairs` holds the positions of each mode's two variables."""

    pairs: np.ndarray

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

    def _whiten(self, burt: Burt, active: Sequence[int]) -> tuple[list[Space], Blocks]:
        spaces = [Space.of(burt, i) for i in active]
        constant = [self.names[i] for i, s in zip(active, spaces, strict=True) if s.rank == 0]
        if len(active) - len(constant) < 2:
            raise ValueError(
                f"Two variables must vary, but there is only one symbol of {listing(constant)}."
            )
        return spaces, Blocks.of(burt, active, spaces)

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
    """Multiple correspondence analysis of the variables that are not `supplementary`."""

    supplementary: tuple[Hashable, ...] = ()

    def solve(self, sums: Burt) -> ManyFit:
        """Find the top eigenvectors of the matrix of all CDMs."""
        active = [i for i, name in enumerate(self.names) if name not in self.supplementary]
        (spaces, blocks), n_active = self._whiten(sums, active), len(active)
        found = blocks.joint_modes(self._count_modes(sum(blocks.ranks), blocks), self.settings)
        inertias = np.append(found.sigma, found.next_sigma) / n_active
        k = self._count_nonzero_modes(inertias[:-1])
        vectors = [found.vectors[0][rows, :k] * np.sqrt(n_active) for rows in blocks.places]
        report = replace(found.report, residual=found.report.residual / n_active)
        found = Decomposition(inertias[:k], vectors, inertias[k], report)
        ranks = {self.names[i]: rank for i, rank in zip(active, blocks.ranks, strict=True)}
        details: Any = {"ranks": ranks, "total_burt_inertia": blocks.squared_norm() / n_active**2}
        fit = finish(ManyFit, self, sums, spaces, found, names=self.names, **details)
        sides = dict(zip(active, fit.sides, strict=True))
        coefficients = np.zeros((sums.upper.shape[0], k))
        for i, side in sides.items():
            coefficients[sums.columns[i]] = side.coefficients
        coefficients /= n_active * fit.sigma
        every = (sides.get(i) or _regress(sums, i, coefficients) for i in range(len(self.names)))
        return replace(fit, sides=tuple(every))


@dataclass(frozen=True, eq=False, kw_only=True)
class PairsRecipe(_BurtRecipe):
    """The strongest modes of all pairs, of which each gives at most `per_pair`."""

    per_pair: int | None = None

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
        found = Decomposition(sigma[: len(modes)], vectors, -np.inf, worst)
        pairs = np.array([mode.pair for mode in modes])
        return finish(PairsFit, self, sums, spaces, found, names=self.names, pairs=pairs)


def _regress(burt: Burt, position: int, coefficients: np.ndarray) -> Side:
    """Regress the records' scores, ``raw columns @ coefficients``, on a supplementary variable."""
    space, sums = Space.of(burt, position), burt.moments[burt.columns[position]] @ coefficients
    marginal = ratio(space.marginal, space.marginal.sum(keepdims=True))
    if space.formula is None:
        return Side(space.alphabet, ratio(sums, space.marginal[:, None]), marginal)
    coef = np.linalg.lstsq(burt.block(position, position).toarray(), sums, rcond=1e-12)[0]
    formula = replace(space.formula, coef=coef)
    features = formula.apply(space.alphabet.numbers())
    return Side(space.alphabet, features, marginal, formula=formula)
