"""The checks of tables whose rows are samples, on data sets of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import modalprob as mp

from .links import Sample, Source
from .pairs import checks_of_fit
from .trials import Check, Method, test

BY_ROWS = {"groups": "row"}
_WORDS_IN_PASSAGE, _COMMON_WORDS = 500, 300


@dataclass(frozen=True, kw_only=True)
class RowSample(Sample):
    """`y` is a table, and `x` has site variables that were shuffled. One that was not is `real`.

    In `unstructured`, each column of the table was shuffled apart. `groups` are clusters of rows.
    """

    real: pd.Series
    unstructured: pd.DataFrame
    groups: pd.Series | None


@dataclass(frozen=True)
class Rows(Source):
    """Takes `n` rows and `width` columns. With a control, rows are shuffled inside its labels."""

    n: int = 100
    width: int = 100
    groups: str | None = None

    def draw(self, rng: np.random.Generator, link: float, is_controlled: bool) -> Sample:
        """See `Source`."""
        frame = self.frame.sample(min(self.n, len(self.frame)), random_state=rng)
        frame = frame.reset_index(drop=True).rename_axis("row")
        table = frame[rng.permutation(self.y)[: self.width]]
        layer = frame[self.control].cat.codes.values if is_controlled else np.zeros(len(frame))
        layer = np.where(rng.random(len(frame)) < link, -1 - frame.index, layer)

        def partners() -> np.ndarray:
            rows = np.empty(len(frame), int)
            rows[np.argsort(layer, kind="stable")] = np.lexsort((rng.random(len(frame)), layer))
            return rows

        cells = np.column_stack([column[partners()] for column in table.to_numpy().T])
        return RowSample(
            frame[self.x].iloc[partners()].set_axis(frame.index),
            table,
            BY_ROWS,
            frame[self.control] if is_controlled else None,
            real=frame[self.x[0]],
            unstructured=pd.DataFrame(cells, table.index, table.columns),
            groups=frame[self.groups] if self.groups else None,
        )


@dataclass(frozen=True)
class Overdispersed(Source):
    """Gamma-Poisson counts, with sizes of rows and columns that have this `spread` in their logs.

    The link puts the rows into two classes, and is the spread of each column's effect.
    """

    shape: float = 0.5
    spread: float = 0.0

    def draw(self, rng: np.random.Generator, link: float, is_controlled: bool) -> Sample:
        """See `Source`."""
        rows, columns = rng.lognormal(0, self.spread / 2, 60), rng.lognormal(0, self.spread, 40)
        sides = rng.choice([-1.0, 1.0], len(rows))
        means = 10 * np.outer(rows, columns) * np.exp(link * np.outer(sides, rng.normal(size=40)))
        counts = rng.poisson(means * rng.gamma(self.shape, 1 / self.shape, means.shape))
        table = pd.DataFrame(counts).rename_axis("row")
        x = pd.DataFrame({"side": sides, "noise": rng.normal(size=len(rows))}, table.index)
        return RowSample(x, table, BY_ROWS, real=x.side, unstructured=table, groups=None)


@cache
def sources(folder: Path) -> dict[str, Source]:
    """Return the tables. The first site variable of each is a strong one."""
    (cover, soil), (plants, meadows) = mp.datasets.varespec(), mp.datasets.dune()
    soil = soil.assign(acid=(soil.pH < 2.95).astype("category"))
    genes, cells = mp.datasets.pbmc()
    is_myeloid = cells.type.str.contains("Monocyte|Dendritic")
    cells = cells.assign(is_myeloid=1.0 * is_myeloid, depth=genes.sum(axis=1))
    cells["lineage"] = is_myeloid.astype("category")
    words, passages = _passages()
    return {
        "Pastures: percent cover": Rows(
            cover.join(soil), ["Al", "Mo", "Baresoil"], list(cover), 0.7, "acid"
        ),
        "Meadows: cover classes": Rows(
            plants.join(meadows), ["A1", "Management"], list(plants), 0.7, "Use"
        ),
        "Blood: a few huge counts": Rows(
            genes.join(cells), ["is_myeloid", "depth", "type"], list(genes), 0.3, "lineage",
            groups="type",
        ),
        "Austen: passages by words": Rows(
            words.join(passages), ["Position", "Novel"], list(words), 0.5, "Half", groups="Section"
        ),
        "Gamma-Poisson: even": Overdispersed(pd.DataFrame(), [], [], 0.35),
        "Gamma-Poisson: uneven": Overdispersed(pd.DataFrame(), [], [], 0.35, spread=1.5),
    }  # fmt: skip


def _passages() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cut the novels into passages, and count the commonest words in each."""
    text = mp.datasets.austen()
    tokens = pd.DataFrame({"word": text.word.to_series(), "Novel": text.novel.to_series()})
    tokens["passage"] = tokens.index // _WORDS_IN_PASSAGE
    common = tokens[tokens.word.isin(tokens.word.value_counts().index[:_COMMON_WORDS])]
    passages = tokens.groupby("passage")[["Novel"]].first()
    passages = passages.assign(
        Position=passages.index * 1.0,
        Half=passages.index > len(passages) // 2,
        Section=passages.index // 60,
    )
    labels = dict.fromkeys(["Novel", "Half", "Section"], "category")
    return pd.crosstab(common.passage, common.word), passages.astype(labels)


def _constrained(table: pd.DataFrame, variables: pd.DataFrame, **options: Any) -> mp.Modes:
    return mp.decompose(table, x_basis=mp.bases.SideInformation(variables), **options)


def _checks_of_variables(
    kind: str, fit: mp.Modes, sample: Sample, rng: np.random.Generator
) -> Iterator[Check]:
    yield test(
        f"independence_test, {kind}", lambda: mp.independence_test(fit, **BY_ROWS, seed=rng).p_value
    )
    yield from checks_of_fit(kind, fit, sample, rng)


def _checks(sample: Any, rng: np.random.Generator) -> Iterator[Check]:
    table = sample.y
    yield from _checks_of_variables("site variables", _constrained(table, sample.x), sample, rng)
    yield from checks_of_fit(
        "free modes", mp.decompose(sample.unstructured, n_modes=1), sample, rng
    )
    ranked = partial(mp.rank_test, draws=99, seed=rng)

    noise = pd.DataFrame(rng.standard_t(3, (len(table), 2)), table.index, ["a", "b"])
    of_noise = _constrained(table, noise)
    yield test("rank_test, noise", lambda: ranked(of_noise, n_modes=1, **BY_ROWS).p_value[0])
    effort = pd.Series(rng.lognormal(0, 0.7, len(table)), table.index)
    of_effort = _constrained(table.mul(effort, axis=0), effort.to_frame())
    yield test("rank_test, effort", lambda: ranked(of_effort, n_modes=1, **BY_ROWS).p_value[0])
    beside = _constrained(table, sample.x.iloc[:, 1:].assign(real=sample.real))
    yield test("rank_test, second mode", lambda: ranked(beside, n_modes=2, **BY_ROWS).p_value[1])
    if (groups := sample.groups) is not None:
        of_groups = _constrained(table, noise.groupby(groups, observed=True).transform("first"))
        yield test(
            "rank_test, noise of groups",
            lambda: ranked(of_groups, n_modes=1, groups=groups).p_value[0],
        )


def _controlled_checks(sample: Any, rng: np.random.Generator) -> Iterator[Check]:
    for option in "given", "batch":
        held = {option: sample.control, "n_modes": 1}
        fit = _constrained(sample.y, sample.x, **held)
        yield from _checks_of_variables(f"site variables, {option}=", fit, sample, rng)
        fit = mp.decompose(sample.unstructured, **held)
        yield from checks_of_fit(f"free modes, {option}=", fit, sample, rng)


METHODS = [Method(_checks), Method(_controlled_checks, is_controlled=True)]
