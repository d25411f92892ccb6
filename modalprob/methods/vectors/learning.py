"""Learn the bases of a fit's views, from records that will not be used to judge it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...bases.columns import Columns
from ...bases.learned import Kernel, Network
from ...core.options import check_dense
from ...core.progress import Progress
from ...inputs.records import Records
from ...inputs.vectors import Vector
from .bumps import Bumps
from .encoding import Encoding
from .fit import LearnedBases, VectorRecipe
from .parts import Parts
from .scores import ControlSpan
from .search import Search
from .training import train_networks

# The search uses at most so many records, and fewer of a wide field. A network trains on more.
_MOST_SEARCHED, _FEWEST_SEARCHED, _NUMBERS_SEARCHED = 15_000, 2000, 2**25
_MOST_TRAINED = 200_000
_MOST_LABELS = 3000
# Under the first metric a real mode may lie behind some of noise, so this many are followed.
_FEWEST_MODES = 4
_MOST_CONTROL_CENTRES, _CANDIDATE_CENTRES = 200, 8000
_CONTROL_WIDTHS = 1, 0.7, 0.5, 0.35


def examples(records: Records[Any], rows: np.ndarray) -> Records[Any]:
    """Return as many of these shuffled rows as it pays to look at."""
    width = sum(variable.values[0].size for variable in records.variables)
    most = np.clip(_NUMBERS_SEARCHED // width, _FEWEST_SEARCHED, _MOST_SEARCHED)
    return records.select(rows[:most])


def learn_bases(
    recipe: VectorRecipe, records: Records[Any], parts: Parts, rng: np.random.Generator
) -> VectorRecipe:
    """Choose the vectors' units, train any networks, and fit the metrics and ridges."""
    train, validate = examples(records, parts.train), records.select(parts.validate)
    bases, n_views = recipe.bases, len(recipe.bases)
    n_modes = recipe.n_modes or recipe.default_modes[1]
    _check_labels(train.variables[:n_views])
    # The controls' bumps must reach the held-out records too. They see nothing of the views.
    everywhere = np.append(parts.held, parts.learn)[:_CANDIDATE_CENTRES]
    candidates = records.select(everywhere) if recipe.joint else train
    controls = control_columns(recipe, candidates, len(parts.held))
    ControlSpan.of(controls, records.select(parts.held)).require_room(recipe.given, "held out")
    span = ControlSpan.of(controls, validate)
    counts = [_count_centres(basis, len(train), n_modes, n_views) for basis in bases]
    check_dense("The kernels", (6, sum(counts), sum(counts)), "Use fewer centres or views")
    choices = list(map(first_choices, train.variables, bases, counts, [train.masses] * n_views))
    with Progress("modalprob", None, recipe.settings.progress) as progress:
        search = Search(train, validate, span, n_views, max(n_modes, _FEWEST_MODES), progress)
        best = search.best_of([*choices, *([own] for own in controls)])
        networks = {i: basis for i, basis in enumerate(bases) if isinstance(basis, Network)}
        if networks and len(best.correlations):
            start: list[Any] = best.columns
            start = [own.encoding if i in networks else own for i, own in enumerate(start)]
            trained = records.select(parts.train[:_MOST_TRAINED])
            best = train_networks(networks, start, trained, search, rng)
        best = search.refined(best, [b.n_updates if isinstance(b, Kernel) else 0 for b in bases])
    columns = list(best.columns)
    for i, (basis, own) in enumerate(zip(bases, best.columns, strict=False)):
        if isinstance(own, Bumps):
            count = _count_final_centres(basis, counts[i], len(parts.learn) / len(train))
            columns[i] = own.centred_on(records.variables[i].values[parts.learn[:count]])
    variables = [replace(own, values=own.values[:0].copy()) for own in records.variables]
    return replace(recipe, learned=LearnedBases(variables, columns, best.ridges * len(train)))


def first_choices(variable: Any, basis: Any, n_centres: int, weights: np.ndarray) -> list[Columns]:
    """Return the columns that a view might start from. Bumps choose a network's units too."""
    if not isinstance(variable, Vector):
        return [variable.columns]
    encoding = Encoding.of(variable, weights)
    if not isinstance(basis, Kernel | Network):
        shape = 6, encoding.width, encoding.width
        check_dense(f"The linear basis of {variable.title}", shape, "Use 'kernel', or mp.cca")
        return list(encoding.choices(np.inf))
    has_own_units = isinstance(basis, Network) and basis.module is not None
    choices = encoding.choices()[: 1 if has_own_units else None]
    return [Bumps.of(own, variable.values, n_centres) for own in choices]


def control_columns(recipe: VectorRecipe, records: Records[Any], n_held: int) -> list[Columns]:
    """Return those of each control, and any bumps of all of them."""
    controls = records.variables[len(recipe.names) :]
    columns = [own.columns for own in controls[: len(recipe.given)]]
    if recipe.joint is not None:
        columns.append(joint_columns(controls[-1], records.masses, n_held, recipe.joint.n_centres))
    return columns


def joint_columns(
    controls: Vector, weights: np.ndarray, n_held: int, n_centres: int | None = None
) -> Bumps:
    """Return bumps of all controls together: by default, as many as `n_held` records can fit."""
    count = n_centres or min(n_held // 4, _MOST_CONTROL_CENTRES)
    encoding = Encoding.of(controls, weights).choices()[0]
    candidates = Bumps.of(encoding, controls.values, max(count, _CANDIDATE_CENTRES))
    for factor in _CONTROL_WIDTHS:  # few controls need few wide bumps, so they can have finer ones
        if (bumps := candidates.widened(factor).spread_out(count)).width > count / 2:
            break
    return bumps


def _count_centres(basis: Any, n_records: int, n_modes: int, n_views: int) -> int:
    """Say how many bumps a view gets in the search. More modes need more, and many views share."""
    if not isinstance(basis, Kernel | Network):
        return 0
    budget = np.clip(20 * n_modes, 600, 1000) * 2 / n_views
    useful = max(10 * np.sqrt(n_records), 50 * n_modes)
    count = max(int(min(budget, useful)), 2 * n_modes)
    return min(getattr(basis, "n_centres", None) or count, n_records)


def _count_final_centres(basis: Any, n_searched: int, growth: float) -> int:
    """Let the centres grow as the records have since the search, up to twice their number.

    Few centres hold a fit back as a ridge does, so more than that could overfit.
    """
    return getattr(basis, "n_centres", None) or int(n_searched * min(growth, 2))


def _check_labels(views: Sequence[Any]) -> None:
    for view in views:
        if not isinstance(view, Vector) and view.columns.width > _MOST_LABELS:
            raise ValueError(
                f"Beside a vector, a variable can have at most {_MOST_LABELS:,} labels, but "
                f"{view.alphabet.name!r} has {view.columns.width:,}. If it is a quantity, give it "
                "the basis 'spline'. Otherwise pool its rare labels."
            )
