"""Ways to break the link between x and y, and to keep everything else that real data has.

Each takes a `link`: the share of the records, clusters or steps that keep their true partner.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Sample:
    """Two frames whose categoricals are labels and whose floats are quantities.

    `design` has the arguments that say how they were sampled. With a `control`, x and y are only
    independent given it.
    """

    x: pd.DataFrame
    y: pd.DataFrame
    design: dict[str, Any] = field(default_factory=dict)
    control: pd.Series | None = None

    @property
    def weights(self) -> np.ndarray | None:
        """The weights, which a fit takes."""
        return self.design.get("weights")

    @property
    def units(self) -> dict[str, Any]:
        """The rest of the design, which its tools take."""
        return {name: value for name, value in self.design.items() if name != "weights"}

    def labels(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the labels of x and of y."""
        return self.x.select_dtypes("category"), self.y.select_dtypes("category")

    def numbers(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the quantities of x and of y."""
        return self.x.select_dtypes(float), self.y.select_dtypes(float)


@dataclass(frozen=True)
class Source(ABC):
    """Real records, and the columns that make x and y. `link` is a share that makes a weak link."""

    frame: pd.DataFrame
    x: list[str]
    y: list[str]
    link: float
    control: str | None = None

    @abstractmethod
    def draw(self, rng: np.random.Generator, link: float, is_controlled: bool) -> Sample:
        """Return a sample in which only a share of the units are still linked."""

    def sample(
        self, of_x: np.ndarray, of_y: np.ndarray, is_controlled: bool, **design: Any
    ) -> Sample:
        """Pair these rows of x with those of y."""
        x, y = (_rows(self.frame[names], rows) for names, rows in [(self.x, of_x), (self.y, of_y)])
        control = _rows(self.frame[[self.control]], of_x)[self.control] if is_controlled else None
        return Sample(x, y, design, control)


@dataclass(frozen=True)
class Records(Source):
    """Takes `n` records, and shuffles y. The `weights` go with x.

    With a control, y is shuffled inside its labels, and any link is in the commonest alone.
    With `rare_outcome`, y's first column has that share of its second label in the population, and
    the weights also undo its oversampling, as in a case-control study.
    """

    n: int = 1000
    weights: str | None = None
    rare_outcome: float | None = None

    def draw(self, rng: np.random.Generator, link: float, is_controlled: bool) -> Sample:
        """See `Source`."""
        rows = rng.permutation(len(self.frame))[: self.n]
        layer = self.frame[self.control].cat.codes.values[rows] if is_controlled else 0 * rows
        is_linked = (rng.random(len(rows)) < link) & (layer == np.bincount(layer).argmax())
        partners = rows.copy()
        for code in np.unique(layer):
            shuffled = (layer == code) & ~is_linked
            partners[shuffled] = rng.permutation(rows[shuffled])
        if self.weights is None:
            return self.sample(rows, partners, is_controlled)
        weights = self.frame[self.weights].to_numpy(float)[rows]
        if self.rare_outcome:
            is_case = self.frame[self.y[0]].cat.codes.values[partners] == 1
            weights *= np.where(is_case, self.rare_outcome / is_case.mean(), 1)
        return self.sample(rows, partners, is_controlled, weights=weights)


@dataclass(frozen=True)
class Clusters(Source):
    """Takes `n` of the `groups`, and gives each the y of another, for up to `most` records."""

    groups: str = ""
    n: int = 50
    most: int = 40

    def draw(self, rng: np.random.Generator, link: float, is_controlled: bool) -> Sample:
        """See `Source`."""
        members = list(self.frame.groupby(self.groups, observed=True).indices.values())
        taken = [rng.permutation(members[i]) for i in rng.permutation(len(members))[: self.n]]
        n_linked = round(link * len(taken))
        partners = np.r_[:n_linked, n_linked + rng.permutation(len(taken) - n_linked)]
        sizes = [min(len(taken[i]), len(taken[j]), self.most) for i, j in enumerate(partners)]
        of_x, of_y = (
            np.concatenate([taken[i][:size] for i, size in zip(order, sizes, strict=True)])
            for order in (range(len(taken)), partners)
        )
        groups = np.repeat(np.arange(len(taken)), sizes)
        return self.sample(of_x, of_y, is_controlled, groups=groups)


@dataclass(frozen=True)
class Series(Source):
    """Takes a run of `n` steps, and y from far along the circle, by whole seasons of `period`.

    With `width`, each run also takes only so many of the columns, at random.
    """

    n: int = 1000
    block: int = 20
    period: int = 1
    width: int | None = None

    def draw(self, rng: np.random.Generator, link: float, is_controlled: bool) -> Sample:
        """See `Source`."""
        length = len(self.frame)
        rows = rng.integers(length - self.n + 1) + np.arange(self.n)
        n_seasons = length // self.period
        shift = self.period * rng.integers(n_seasons // 8 + 1, n_seasons - n_seasons // 8)
        partners = np.where(np.arange(self.n) < link * self.n, rows, (rows + shift) % length)
        drawn = self.sample(rows, partners, is_controlled, block=self.block)
        if self.width is None:
            return drawn
        x, y = (side.sample(self.width, axis=1, random_state=rng) for side in (drawn.x, drawn.y))
        return Sample(x, y, drawn.design, drawn.control)


def _rows(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    frame = frame.iloc[rows].reset_index(drop=True)
    labels = frame.select_dtypes("category")
    return frame.assign(**{name: labels[name].cat.remove_unused_categories() for name in labels})
