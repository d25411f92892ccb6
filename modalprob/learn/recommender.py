"""Collaborative filtering by the modes of users and items."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Set, ValuesView
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_any_real_numeric_dtype

from ..core.arguments import NumberOrPair, Seed, as_n_modes, as_pair, check_choice
from ..core.containers import as_pandas
from ..core.deferred import sparse
from ..core.display import Described, Description
from ..core.messages import listing, plural, quote, warns_once
from ..core.types import ColumnLike, TableLike
from ..files import storage
from ..files.sides import trust
from ..inputs.columns import as_index, read_weights
from ..labels.alphabet import Alphabet, numbered
from ..labels.arrays import dataset, labelled
from ..labels.indexes import is_missing
from ..methods.pair.file import modes_groups, read_modes
from ..methods.pair.joint import Joint
from ..methods.pair.result import Modes
from ..methods.pair.sources import as_crosstab
from ..methods.pair.tables import TableRecipe
from ..solvers.solve import Settings, Tolerance
from ..sums.crosstab import Crosstab
from .metrics import count_choices, score_lists
from .scorer import Score, Scorer
from .seeds import RandomStateLike, choose_seed

Unseen = Literal["raise", "ignore"]
# One label, or several.
Labels = Hashable | ColumnLike | Iterator[Hashable]

_DEFAULT_MODES = 32
_REMEDY = "Pass unseen='ignore' to allow new ones."


class Recommender(Described):
    """Recommend items from records of who chose what.

    A user's taste u is the mean of the centred features g of their items, which is σf for plain
    modes. Records are signs of interest, so leave out those that mean dislike.

    Parameters
    ----------
    n_modes : int, optional
        By default 32, or a quarter of those that there are if that is fewer.
    score : {"conditional", "attribute"}
        ``"conditional"`` is the rank-k P(item | user) = P(item) + Q(item) u·g(item), where Q is the
        regularised marginal. It can be negative. ``"attribute"`` is u·g(item), which ignores
        popularity: without `regularize`, it ranks rare items first.
    taper : bool
        Whether to average the scores of ranks 1 to k, so that the noisier modes fade out. This
        ranks better than one rank does, and depends less on `n_modes`.
    regularize : float or (float, float)
        For users and for items. See `modalprob.decompose`.
    tol : float or "sampling"
        See `modalprob.decompose`. Rankings settle long before the modes do.
    random_state : int, RandomState or Generator, optional
        Seeds the solver. Without it, `seed` does, so results are always reproducible.
    seed : int or Generator
        The rest of the library's name for `random_state`. Unless it is 0, it takes precedence.

    Examples
    --------
    >>> users = [1, 1, 2, 2, 2, 3, 3, 4, 4]
    >>> items = ["tea", "milk", "tea", "milk", "honey", "beer", "nuts", "beer", "nuts"]
    >>> recommender = mp.learn.Recommender().fit(users, items)
    >>> recommender.recommend(1, n=1)["item"].item()
    'honey'
    """

    def __init__(
        self,
        *,
        n_modes: int | None = None,
        score: Score = "conditional",
        taper: bool = True,
        regularize: NumberOrPair = (0.0, 3.0),
        tol: Tolerance = 0.03,
        random_state: RandomStateLike = None,
        seed: Seed = 0,
    ) -> None:
        check_choice("score", score, ("conditional", "attribute"))
        self._score, self._taper = score, bool(taper)
        self._recipe = TableRecipe(
            n_modes=as_n_modes(n_modes),
            settings=Settings(tol=tol, seed=choose_seed(random_state, seed)),
            regularize=as_pair("regularize", regularize),
        )
        self._fitted: Scorer | None = None

    @warns_once
    def fit(
        self,
        users: Joint | TableLike,
        items: ColumnLike | None = None,
        *,
        weights: ColumnLike | None = None,
        user_dim: Hashable = None,
    ) -> Self:
        """Learn from records, and return this recommender.

        Parameters
        ----------
        users, items : labels
            As for `modalprob.count`. Or `users` alone is a `Joint`, or a table with a row for each
            user, such as a SciPy sparse matrix.
        weights : array-like, optional
            The strength of each record. Repeated records add up.
        user_dim : str, optional
            The name of a table's dimension that holds the users; by default, its rows. A table
            without names has ``"x"`` for its rows and ``"y"`` for its columns.

        Returns
        -------
        Recommender
        """
        self._fitted = None
        if items is None and weights is not None:
            raise TypeError("weights= can only be used with records (users and items).")
        if items is not None and user_dim is not None:
            raise TypeError("user_dim= can only be used with a table, not with users and items.")
        if items is None:
            joint = _with_users_first(as_crosstab(users, "fit"), user_dim)
        else:
            joint = count_choices(users, items, weights)
        joint = _named(joint.without_empty_labels())
        default = min(_DEFAULT_MODES, max(joint.table.most_modes // 4, 1))
        recipe = replace(self._recipe, n_modes=self._recipe.n_modes or default)
        self._fitted = Scorer(recipe.solve(joint), self._score, self._taper)
        return self

    @property
    def modes(self) -> Modes:
        """The modes of users (x) and items (y)."""
        return Modes(self._scorer.fit)

    def recommend(
        self,
        users: Labels = None,
        *,
        n: int = 10,
        allow: Labels = None,
        deny: Labels = None,
        include_seen: bool = False,
        unseen: Unseen = "raise",
    ) -> xr.Dataset:
        """Return the best items for each user.

        Parameters
        ----------
        users : label or labels, optional
            By default, all. One label alone gives a result without the users' dimension.
        n : int
            The length of each list. NaN fills it where there are too few items.
        allow, deny : labels, optional
            The only items to consider, and items never to offer.
        include_seen : bool
            Whether to offer items that the user has already.
        unseen : {"raise", "ignore"}
            With ``"ignore"``, unknown items in `allow` and `deny` are ignored, and an unknown
            user gets the most popular items (under the attribute score, none).

        Returns
        -------
        Dataset
            The items, under their variable's name, and their ``score``, over the users and
            ``position``.
        """
        scorer = self._scorer
        who, is_one = scorer.users, False
        if users is not None:
            is_one = np.ndim(listed := _listed(users, who)) == 0
            who = Alphabet(who.name, _labels(listed, who))
        histories = scorer.histories(_positions(scorer.users, who.labels, unseen))
        ranked = scorer.top(histories, n, self._candidates(allow, deny, unseen), include_seen)
        lists = self._lists(*ranked, [who])
        return lists.isel({lists["score"].dims[0]: 0}) if is_one else lists

    def recommend_for(
        self,
        items: Labels,
        *,
        weights: ColumnLike | None = None,
        n: int = 10,
        allow: Labels = None,
        deny: Labels = None,
        include_seen: bool = False,
        unseen: Unseen = "raise",
    ) -> xr.Dataset:
        """Return the best items for a new user, without refitting.

        Parameters
        ----------
        items : label or labels
            The items that the user has.
        weights : array-like, optional
            The strength of each.
        n, allow, deny, include_seen, unseen
            See `recommend`. `unseen` holds for `items` too, but one of them must be known.

        Returns
        -------
        Dataset
            As from `recommend`, over ``position``.
        """
        history = self._history(items, weights, unseen)
        candidates = self._candidates(allow, deny, unseen)
        best, scores = self._scorer.top(history, n, candidates, include_seen)
        return self._lists(best[0], scores[0], [])

    def similar(self, item: Hashable, *, n: int = 10) -> xr.Dataset:
        """Return the items that are chosen by the same kind of user as `item` is.

        Parameters
        ----------
        item : label
        n : int

        Returns
        -------
        Dataset
            As from `recommend_for`. The ``score`` is the cosine between the items' σg.
        """
        best, cosines = self._scorer.similar(_position(self._scorer.items, item), n)
        return self._lists(best, cosines, [], "cosine of principal coordinates")

    def explain(self, user: Hashable, item: Hashable) -> xr.DataArray:
        """Split an item's score among the items that a user has.

        Parameters
        ----------
        user, item : label

        Returns
        -------
        DataArray
            What each of the user's items adds, the largest first. With ``attrs["baseline"]``, the
            part that is due to popularity, they sum to the score.
        """
        scorer = self._scorer
        history = scorer.histories(np.array([_position(scorer.users, user)]))
        parts, baseline = scorer.parts(history, _position(scorer.items, item))
        order = np.argsort(-parts, kind="stable")
        axes = [scorer.items.take(history.indices[order])]
        title = f"part of the score of {quote(item)}"
        return labelled(parts[order], axes, "contribution", title).assign_attrs(baseline=baseline)

    def evaluate(
        self,
        users: ColumnLike,
        items: ColumnLike,
        *,
        n: int = 10,
        include_seen: bool = False,
        unseen: Unseen = "raise",
    ) -> xr.Dataset:
        """Score the lists against held-out records.

        Parameters
        ----------
        users, items : labels
            Records that the fit did not have. An unknown item counts as missed, but one must be
            known.
        n, include_seen, unseen
            See `recommend`.

        Returns
        -------
        Dataset
            See `ranking_metrics`.
        """
        scorer, held_out = self._scorer, _named(count_choices(users, items))
        who, wanted = held_out.alphabets
        histories = scorer.histories(_positions(scorer.users, who.labels, unseen))
        among_wanted = wanted.find(scorer.items.labels)
        if (among_wanted < 0).all():
            scorer.items.require(wanted.labels)
        best, _ = scorer.top(histories, n, scorer.offered, include_seen)
        return score_lists(np.append(among_wanted, -1)[best], held_out)

    def save(self, path: storage.PathLike) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads. It holds each user's items."""
        groups = modes_groups(self._scorer.fit)
        tol = self._recipe.settings.tol
        groups[storage.ROOT].attrs.update(score=self._score, taper=int(self._taper), tol=tol)
        storage.write(path, "Recommender", groups)

    @property
    def _scorer(self) -> Scorer:
        if self._fitted is None:
            raise ValueError("The recommender has no records yet. Call fit first.")
        return self._fitted

    def _history(self, items: Any, weights: Any, unseen: Unseen) -> sparse.csr_array:
        known = self._scorer.items
        labels = _labels(items, known)
        positions = _positions(known, labels, unseen)
        is_known, n_items = positions >= 0, len(positions)
        if n_items and not is_known.any():
            known.require(labels)
        weights = np.ones(n_items) if weights is None else read_weights(weights)
        if len(weights) != n_items:
            raise ValueError(f"There are {plural(n_items, 'item')}, but {len(weights)} weights.")
        totals = np.bincount(positions[is_known], weights[is_known], len(known))
        return sparse.csr_array(totals[None])

    def _candidates(self, allow: Any, deny: Any, unseen: Unseen) -> np.ndarray:
        items, candidates = self._scorer.items, self._scorer.offered
        for listed, is_denied in ((allow, False), (deny, True)):
            if listed is not None:
                labels = _labels(listed, items)  # NaN pads our own lists
                positions = _positions(items, labels[~is_missing(labels)], unseen)
                candidates = candidates[np.isin(candidates, positions, invert=is_denied)]
        return candidates

    def _lists(
        self, best: np.ndarray, scores: np.ndarray, axes: list[Alphabet], title: str = ""
    ) -> xr.Dataset:
        items, axes = self._scorer.items, [*axes, numbered("position", best.shape[-1], first=1)]
        return dataset(
            labelled(items.labels_at(best), axes, items.name, "recommended item"),
            labelled(scores, axes, "score", title or f"{self._score} score"),
        )

    def _describe(self) -> Description:
        facts = {
            "score": self._score + ", tapered" * self._taper,
            "regularize": listing(self._recipe.regularize),
        }
        if self._fitted is None:
            return Description("not fitted", facts)
        sides = {"users": self._fitted.users, "items": self._fitted.items}
        facts = {role: alphabet.describe() for role, alphabet in sides.items()} | facts
        return Description(plural(self.modes.n_modes, "mode"), facts)


def read_recommender(groups: storage.Groups) -> Recommender:
    """Undo `Recommender.save`."""
    fit, facts = read_modes(groups, trust(())), groups[storage.ROOT].attrs
    options = {name: facts[name] for name in ("score", "taper", "tol")}
    loaded = Recommender(n_modes=fit.n_modes, regularize=fit.regularize, **options)
    loaded._fitted = Scorer(fit, loaded._score, loaded._taper)
    return loaded


def _with_users_first(joint: Crosstab, user_dim: Hashable) -> Crosstab:
    """Transpose a table whose columns are the users."""
    if user_dim is None:
        return joint
    # A name that results use themselves, such as "mode", has been given the suffix of its side.
    for rows, columns in ((str(user_dim),) * 2, (f"{user_dim}_x", f"{user_dim}_y")):
        if joint.dims[0] == rows:
            return joint
        if joint.dims[1] == columns:
            return joint.transpose()
    raise ValueError(
        f"user_dim must be one of the table's dimensions, {listing(joint.dims)}; got "
        f"{quote(user_dim)}."
    )


def _named(joint: Crosstab) -> Crosstab:
    """Call nameless variables ``user`` and ``item``, and keep the results' own names free."""
    users, items = joint.alphabets
    if set(joint.dims) == {"x", "y"}:
        users, items = replace(users, name="user"), replace(items, name="item")
    taken = {"score", "position"}
    alphabets = users.renamed_to_avoid(taken, "x"), items.renamed_to_avoid(taken, "y")
    return replace(joint, alphabets=alphabets)


def _listed(given: Any, alphabet: Alphabet) -> Any:
    needs_list = isinstance(given, Set | Iterator | ValuesView)
    return list(given) if needs_list else alphabet.wrap_tuple_label(given)


def _labels(given: Any, alphabet: Alphabet) -> pd.Index:
    given = _listed(as_pandas(given), alphabet)
    labels = alphabet.labels[:0] if np.size(given) == 0 else as_index(given, alphabet.name)
    if labels.inferred_type == "boolean" and is_any_real_numeric_dtype(np.asarray(alphabet.labels)):
        raise TypeError(f"Give labels of {alphabet.name!r}, not a mask of True and False.")
    return labels


def _positions(alphabet: Alphabet, labels: pd.Index, unseen: Unseen) -> np.ndarray:
    check_choice("unseen", unseen, ("raise", "ignore"))
    return alphabet.require(labels, _REMEDY) if unseen == "raise" else alphabet.find(labels)


def _position(alphabet: Alphabet, label: Any) -> int:
    positions = alphabet.require(_labels(label, alphabet))
    if len(positions) != 1:
        raise TypeError(f"Give one label of {alphabet.name!r}; got {len(positions)}.")
    return int(positions[0])
