"""Gaussian classes with one covariance, whose labels are observed, latent or partly observed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ...core.arguments import Seed, as_generator, as_integer
from ...core.arrays import ratio
from ...core.options import check_dense
from ...core.types import ColumnLike, FieldLike
from ...inputs.features import Dims, read_like
from ...inputs.sample import Sample, SampleSize
from ...labels.alphabet import Alphabet, numbered
from ...local.examples import Examples, read_examples
from ...local.moments import ClassMoments, moments_of
from ...local.numerics import normalised_exp
from ...local.types import JointLike
from ...solvers import clustering
from ...solvers.whitening import whitening_of
from ...sums.table import Table
from .. import categorical
from ..building.builder import Arrays, Builder, PartOptions, Tensor
from ..building.factors import add_cholesky
from ..building.priors import PRIOR_SD, Priors, Slot, check_covariance, check_simplex
from ..categorical import Counted
from ..classifier import ClassifierPart, Training, at_sample_size, linear_logits, read_labels
from ..diagnostics.checks import CheckFamily, Statistics
from ..diagnostics.counts import band_names
from ..diagnostics.loo import Pointwise
from ..diagnostics.shapes import Selection, shape_families
from ..part import Part
from ..sampling.draws import Draws, Quantity
from ..saving import State

_KEYS = ("whitened_means", "cholesky", "coef", "intercept")
_OBSERVED = ("observed", "observed_labels", "unlabelled")
_STARTS = 8
# In standard deviations. Closer classes are not identified without labels, whatever R-hat says.
_LEAST_SEPARATION = 1.5
_EDGES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # of the bands of probability in a check
# The classes' probabilities and means, and the lower Cholesky factor of their covariance.
Parameters = tuple[Tensor, Tensor, Tensor]


def gaussian_mixture(
    features: FieldLike,
    labels: JointLike | None = None,
    *,
    n_classes: int | None = None,
    start: FieldLike | None = None,
    name: str = "mixture",
    dim: Dims = None,
    weights: ColumnLike | None = None,
    n: SampleSize = None,
    missing: Literal["drop", "raise"] = "drop",
    priors: Priors = None,
    prior_scale: float | None = None,
    per_record: bool = False,
    seed: Seed = 0,
) -> "GaussianMixturePart":
    """Add the model s | y ~ N(μ_y, Λ), with latent labels summed out.

    Parameters
    ----------
    features, dim, missing
        As for `modalprob.local.softmax`. The features must not be collinear.
    labels : labels, Joint, Modes or table, optional
        A record whose label is missing has a latent one. If there are such records, a categorical's
        unused categories are classes to be found among them.
    n_classes : int, optional
        Without `labels`, the number of classes. They are labelled 0, 1, … along ``cluster``, in the
        order of their first feature.
    start : DataArray or array, optional
        Without `labels`, a centre for each class, such as the ``centre`` from
        `modalprob.learn.cluster`. The classes then have their number and order.
    name : str
        The prefix of the variables.
    weights, n
        As for `softmax`.
    priors : dict, optional
        For ``weights``, ``means`` and ``covariance``, in the features' own units. By default the
        weights are Dirichlet(1). In units of the total covariance, the means are normal with sd
        2.5, and the covariance has LKJ(2) correlations and half-normal deviations.
    prior_scale : float, optional
        Another sd for the default prior on the means.
    per_record : bool
        Whether to observe each record, as PyMC's own predictive draws need. Otherwise the labelled
        records enter through their counts, means and scatter.
    seed : int or Generator
        For the k-means starts of latent classes.

    Returns
    -------
    GaussianMixturePart

    Examples
    --------
    >>> penguins = mp.datasets.penguins()
    >>> sizes = penguins[["bill_length_mm", "flipper_length_mm"]]
    >>> part = mp.models.gaussian_mixture(sizes, penguins.species)
    >>> part.initvals["mixture_weights"].round(2)
    array([0.44, 0.2 , 0.36])
    >>> part.predict(part.sample(), sizes, average=True)  # doctest: +SKIP
    """
    examples = read_examples(features, labels, dim, weights, missing, keep_unlabelled=True)
    centres = None if start is None else read_like(start, examples.features, "start").values
    if centres is not None:
        if labels is not None or n_classes not in (None, len(centres)) or np.isnan(centres).any():
            raise ValueError(
                "start needs a complete row for each class, and cannot be used together with "
                "labels."
            )
        n_classes = len(centres)
    records = _with_classes(at_sample_size(examples, weights, n), n_classes)
    examples = records.distinct()
    moments = _fit(examples, centres, as_generator(seed))
    if moments.whitening.rank < len(examples.features):
        raise ValueError(
            f"The {len(examples.features)} features are constant or collinear, with rank "
            f"{moments.whitening.rank}, so they have no Gaussian density. Leave some out."
        )
    moments.gaussian_mixture()  # refuses classes without any spread
    points = _ClassPoints.of(records)
    unnamed = np.flatnonzero(examples.table.margins[1] == 0)
    arrays = points.each_record() if per_record else _summarised(examples, moments.whitening.mean)
    training = Training(examples.features, examples.classes, moments, examples)
    return _build(PartOptions(name, priors, prior_scale), training, unnamed, arrays, points)


class _ClassPoints(NamedTuple):
    """The features, the class or −1, and the weight of each record."""

    rows: np.ndarray
    labels: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, examples: Examples) -> Self:
        (rows, labels, mass), latent = examples.table.cells(), np.flatnonzero(examples.unlabelled)
        order = np.argsort(rows := np.append(rows, latent), kind="stable")
        labels = np.append(labels, np.full(len(latent), -1))
        mass = np.append(mass, examples.unlabelled[latent])
        return cls(examples.rows[rows[order]], labels[order].astype(np.int32), mass[order])

    def each_record(self) -> Arrays:
        """Return the data of the observed variables."""
        rows, labels = categorical.repeated(self.mass, self.rows, self.labels)
        known = labels >= 0
        labelled = {"labels": labels[known], "features": rows[known]} if known.any() else {}
        return labelled | ({} if known.all() else {"unlabelled_features": rows[~known]})

    def examples(self, features: Alphabet, classes: Alphabet) -> Examples:
        """Return the distinct rows."""
        n_rows, latent = len(self.rows), self.mass * (self.labels < 0)
        shape, sample = (n_rows, len(classes)), Sample.of_records(n_rows, None)
        table = Table.from_codes(np.arange(n_rows, dtype=np.int32), self.labels, self.mass, shape)
        return Examples(self.rows, table, latent, features, classes, sample).distinct()


@dataclass(frozen=True, eq=False, repr=False)
class GaussianMixturePart(ClassifierPart):
    """From `gaussian_mixture`.

    Its canonical quantities are ``weights``, ``means`` and ``covariance``, and the ``coef`` and
    ``intercept`` of the softmax that they imply. Classes that no label names are matched, draw by
    draw, to those of the starting fit; the model then calls its variables ``raw_means`` and
    ``raw_weights``.

    `loo` scores a record's features together with its label, if it has one; with
    ``conditional=True``, the label alone. `check` takes the shape of each feature and of each pair,
    in each class and among the unlabelled records, and the calibration of the labels.
    """

    _unnamed: np.ndarray

    def set_data(
        self,
        features: FieldLike,
        labels: ColumnLike | None = None,
        *,
        weights: ColumnLike | None = None,
    ) -> None:
        """Give the model other records, whose columns and classes are matched by label.

        Parameters
        ----------
        features : DataArray, Dataset, DataFrame, Series or array
            As for `predict`, with no missing values.
        labels : array-like, optional
            The class of each row. There may be records with a label, or without, only if the model
            was built with some.
        weights : array-like, optional
            How many times each record counts.
        """
        (axis, classes, moments, _), keys = self._training, self.variables
        new = read_like(features, axis, "features")
        labels = np.full(new.rows.shape, np.nan) if labels is None else labels
        values, cells = read_labels(new, labels, weights, classes, may_lack=True)
        points = _ClassPoints(values[cells[0]], cells[1].astype(np.int32), cells[2])
        if {"counts", "unlabelled_weights"}.isdisjoint(keys):
            arrays = points.each_record()
        else:
            arrays = _summarised(points.examples(axis, classes), moments.whitening.mean)
        if lacking := [key for key in arrays if key not in keys]:
            kind = "without" if lacking[0].startswith("unlabelled") else "with"
            raise ValueError(
                f"The model was built on no records {kind} a label, so set_data cannot add such "
                "records. Build it again, or use predict."
            )
        self._builder.set_data(_no_records(keys, self._training) | arrays, points)

    def _parameters_of(self, draws: Draws) -> tuple[np.ndarray, ...]:
        quantities = self._canonical(draws)
        roots = np.linalg.cholesky(quantities["covariance"].values)
        return quantities["weights"].values, quantities["means"].values, roots

    def _pointwise(self, draws: Draws, records: _ClassPoints, conditional: bool) -> Pointwise:
        if conditional:
            return self._pointwise_labels(draws, records)
        (rows, labels, mass), origin = records, self._training.moments.whitening.mean

        def logs(weights: np.ndarray, means: np.ndarray, root: np.ndarray) -> np.ndarray:
            whiten = np.linalg.inv(root).T
            points, centres = (rows - origin) @ whiten, (means - origin) @ whiten
            joint = np.log(weights) - cdist(points, centres, "sqeuclidean") / 2
            each = joint[np.arange(len(rows)), labels]
            each[labels < 0] = np.logaddexp.reduce(joint[labels < 0], axis=1)
            return each - (np.log(np.diag(root)).sum() + len(root) * np.log(2 * np.pi) / 2)

        outcomes = [*rows.T, labels] if (labels >= 0).any() else rows.T
        return Pointwise.collect(draws, map(logs, *self._parameters_of(draws)), mass, outcomes)

    def _pointwise_labels(self, draws: Draws, records: _ClassPoints) -> Pointwise:
        rows, labels, mass = (values[records.labels >= 0] for values in records)
        if len(rows) == 0:
            raise ValueError("conditional=True scores the records' labels, and these have none.")
        n_classes = len(self._training.classes)
        counted = Counted.of(rows, n_classes, np.arange(len(rows)) * n_classes + labels, mass)
        return counted.pointwise(linear_logits(rows, self._canonical(draws)), draws)

    def _replicate(
        self, draws: Draws, records: _ClassPoints, rng: np.random.Generator
    ) -> Statistics:
        categorical.require_replicable(records.mass)
        rows, labels = categorical.repeated(records.mass, records.rows, records.labels)
        (features, classes, *_), latent = self._training, labels < 0
        groups: dict[str, Selection] = {
            f"{'no label' if code < 0 else classes.labels[code]}: ": itemgetter(labels == code)
            for code in np.unique(labels)
        }

        def replicate(weights: np.ndarray, means: np.ndarray, root: np.ndarray) -> np.ndarray:
            drawn = labels.copy()
            drawn[latent] = rng.choice(len(weights), latent.sum(), p=weights)
            return means[drawn] + rng.standard_normal(rows.shape) @ root.T

        families = [*shape_families(features.labels, groups), self._calibration(draws, labels)]
        return Statistics(families, rows, map(replicate, *self._parameters_of(draws)))

    def _calibration(self, draws: Draws, labels: np.ndarray) -> CheckFamily:
        """Count the labelled records in bands of the probability that their label is given."""
        known, quantities = np.flatnonzero(labels >= 0), self._canonical(draws)
        coef, intercept = quantities["coef"].values, quantities["intercept"].values
        if not (uses_draw := draws.have_seen_records):
            coef, intercept = (np.broadcast_to(v.mean(axis=0), v.shape) for v in (coef, intercept))

        def compute(rows: np.ndarray, draw: int) -> np.ndarray:
            chances = normalised_exp(rows[known] @ coef[draw] + intercept[draw])
            bands = np.searchsorted(_EDGES, chances[np.arange(len(known)), labels[known]])
            return np.bincount(bands, minlength=len(_EDGES) + 1)

        names = band_names("the true class", _EDGES) if len(known) else []
        return CheckFamily("calibration", names, compute, are_counts=True, uses_draw=uses_draw)

    def _state(self) -> State:
        keys = list(_no_records(self._builder.variables, self._training))
        return super()._state() | {"unnamed": self._unnamed.tolist(), "data": keys}

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        training, unnamed = Training.restore(state), np.array(state["unnamed"], int)
        return _build(settings, training, unnamed, _no_records(state["data"], training), None)

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        if len(self._unnamed) > 1:
            weights, means = self._relabelled(draws["raw_weights"], draws["raw_means"])
        else:
            weights, means = draws["weights"], draws["means"]
        axis, class_axis, moments, _ = self._training
        covariance, origin, py = draws["covariance"], moments.whitening.mean, moments.py
        offsets, square = (means - origin).mT, (axis, axis.as_second_axis())
        coef = np.linalg.solve(covariance, offsets)
        intercept = np.log(weights) - np.sum(offsets * coef, axis=1) / 2 - origin @ coef
        # Shift both to the gauge of the closed form: Σ Py w = 0 and Σ Py (b − log Py) = 0.
        coef -= (coef * py).sum(axis=-1, keepdims=True)
        intercept -= ((intercept - np.log(py)) * py).sum(axis=-1, keepdims=True)
        return self._softmax_quantities(coef, intercept) | {
            "weights": Quantity(weights, [class_axis], "probability of the class", py),
            "means": Quantity(means, [class_axis, axis], "mean of the class", moments.means),
            "covariance": Quantity(covariance, square, "covariance in a class", moments.within),
        }

    def _relabelled(self, weights: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Match each draw's unnamed classes to the start's, by their standardised means."""
        free, moments = self._unnamed, self._training.moments
        origin, whiten = moments.whitening.mean, np.linalg.inv(np.linalg.cholesky(moments.within)).T
        likeness = (moments.means[free] - origin) @ whiten @ ((means[:, free] - origin) @ whiten).mT
        order = np.tile(np.arange(weights.shape[1]), (len(weights), 1))
        order[:, free] = [free[linear_sum_assignment(one, maximize=True)[1]] for one in likeness]
        draw = np.arange(len(order))[:, None]
        return weights[draw, order], means[draw, order]

    def _caveats(self, quantities: dict[str, Quantity]) -> tuple[str, ...]:
        if len(self._unnamed) == 0:
            return ()
        means, covariance = quantities["means"].values, quantities["covariance"].values
        points = np.linalg.solve(np.linalg.cholesky(covariance), means.mT).mT
        distances = np.linalg.norm(points[:, self._unnamed, None] - points[:, None], axis=-1)
        distances[:, np.arange(len(self._unnamed)), self._unnamed] = np.inf
        separation = np.median(distances.min(axis=(1, 2)))
        if separation >= _LEAST_SEPARATION:
            return ()
        return (
            f"Latent classes are only {separation:.2g} standard deviations apart, so their means "
            "are not identified, whatever R-hat says. Weak dependence needs observed labels.",
        )

    def _gap_at(self, scale: float) -> float:
        moments = self._training.moments.scaled(scale)
        return moments.gap(moments.softmax().coef, moments.gaussian_mixture().coef)


def _build(
    settings: PartOptions, training: Training, unnamed: np.ndarray, arrays: Arrays, points: Any
) -> GaussianMixturePart:
    axis, class_axis, moments, _ = training
    slots = {
        "weights": Slot((class_axis,), check_simplex),
        "means": Slot((class_axis, axis), takes_prior_scale=True),
        "covariance": Slot((axis, axis.as_second_axis()), check_covariance),
    }
    builder = Builder(settings, slots, _KEYS + _OBSERVED, arrays, points)
    parameters = _parameters(builder, moments, slots, "raw_" if len(unnamed) > 1 else "")
    per_record = {"counts", "unlabelled_weights"}.isdisjoint(arrays)
    if per_record:
        _observe_records(builder, parameters, axis)
    else:
        _observe_summaries(builder, parameters, training)
    if len(unnamed) == 0:
        builder.precondition("weights", "whitened_means", "means", "cholesky")
    facts = {
        "model": f"{len(axis)} features in {len(class_axis)} Gaussian classes of {class_axis.name}",
        "records": training.describe(),
        "likelihood": "each record" if per_record else "summaries, with no observed variable",
    }
    return GaussianMixturePart(builder, facts, training.dependence, training, unnamed)


def _with_classes(examples: Examples, n_classes: int | None) -> Examples:
    if len(examples.classes):
        examples = examples if examples.unlabelled.any() else examples.without_empty_classes()
        if n_classes not in (None, len(examples.classes)) or len(examples.classes) < 2:
            raise ValueError(
                f"The labels name {len(examples.classes)} of the {n_classes or 'two or more'} "
                "classes. To add classes that no record is labelled with, make the labels a "
                "categorical with more categories."
            )
        return examples
    if n_classes is None:
        raise TypeError("Without labels, give the number of classes as n_classes=.")
    shape = len(examples.rows), as_integer("n_classes", n_classes, least=2)
    check_dense("The model", shape, "Use fewer classes")
    class_axis = numbered("cluster", n_classes)
    table = Table(examples.table.csr, (len(examples.rows), n_classes))
    class_axis = class_axis.renamed_to_avoid({examples.features.name}, "y")
    return replace(examples, table=table, classes=class_axis)


def _fit(examples: Examples, given: np.ndarray | None, rng: np.random.Generator) -> ClassMoments:
    """Return the moments of the classes, with latent labels shared out by EM."""
    rows, mass, n_classes = examples.rows, examples.unlabelled, len(examples.classes)
    if not mass.any():
        return moments_of(rows, examples.table)
    if len(rows) <= n_classes:
        raise ValueError(f"{n_classes} classes need more than {len(rows)} distinct records.")
    check_dense("The model", (len(rows), n_classes), "Use fewer classes")
    known, whitening = examples.table.to_dense(), whitening_of(rows, examples.mass)

    def improve(clusters: np.ndarray) -> clustering.Clustering:
        start = 0.99 * np.eye(n_classes)[clusters] + 0.01 / n_classes
        return clustering.fit_mixture(whitening.apply(rows), mass, known, start)

    centred = rows - whitening.mean
    if given is not None:
        clusters = clustering.squared_distances(centred, given - whitening.mean).argmin(axis=1)
        return moments_of(rows, Table.from_dense(mass[:, None] * improve(clusters).memberships))

    # Whitening would shrink the directions that separate the clusters, so k-means gets z-scores.
    scores = ratio(centred, np.sqrt(np.diag(whitening.covariance)))
    is_named = known.any(axis=0)
    anchors = known.T[is_named] @ scores / known.sum(axis=0)[is_named, None]
    order = np.argsort(~is_named, kind="stable")

    def attempt() -> clustering.Clustering:
        centres = clustering.spread_centres(scores, mass, n_classes, anchors, rng)
        if is_named.any():
            clusters = clustering.squared_distances(scores, centres).argmin(axis=1)
        else:
            clusters = clustering.kmeans(scores, mass, centres)
        return improve(order[clusters])

    best = max((attempt() for _ in range(1 if is_named.all() else _STARTS)), key=lambda m: m.score)
    shares = known + mass[:, None] * best.memberships
    free = shares[:, ~is_named]
    shares[:, ~is_named] = free[:, np.argsort(scores[:, 0] @ free / free.sum(axis=0))]
    return moments_of(rows, Table.from_dense(shares))


def _parameters(
    builder: Builder, moments: ClassMoments, slots: dict[str, Slot], prefix: str
) -> Parameters:
    (class_axis, axis), origin = slots["means"].axes, moments.whitening.mean
    total = np.linalg.cholesky(moments.whitening.covariance)
    start, flat = 0.999 * moments.py + 0.001 / len(class_axis), np.ones(len(class_axis))
    weights = builder.prior("weights", pm.Dirichlet, a=flat, start=start, key=f"{prefix}weights")
    if "means" in builder.priors:
        means = builder.given("means", moments.means, key=f"{prefix}means")
    else:
        start = np.linalg.solve(total, (moments.means - origin).T).T
        sigma = builder.scale_or(PRIOR_SD)
        whitened = builder.whitened("whitened_means", class_axis, axis, start=start, sigma=sigma)
        means = origin + pt.dot(whitened, total.T)
        means = builder.derived(f"{prefix}means", means, class_axis, axis)
    if "covariance" in builder.priors:
        covariance = builder.given("covariance", moments.within)
    else:
        start = np.linalg.solve(total, np.linalg.cholesky(moments.within))
        root = pt.dot(total, add_cholesky(builder, "cholesky", start))
        covariance = builder.derived("covariance", root @ root.T, *slots["covariance"].axes)
    return weights, means, pt.linalg.cholesky(covariance)


def _observe_records(builder: Builder, parameters: Parameters, axis: Alphabet) -> None:
    """Add observed variables for the labelled and for the unlabelled records."""
    weights, means, cholesky = parameters
    if "labels" in builder.inputs:
        labels = builder.data("labels", "record")
        builder.observe("observed_labels", pm.Categorical, labels, "record", p=weights)
        data = builder.data("features", "record", axis)
        mu = means[builder.checked(labels, means.shape[0])]
        builder.observe("observed", pm.MvNormal, data, "record", axis, mu=mu, chol=cholesky)
    if "unlabelled_features" in builder.inputs:
        axes = "unlabelled_record", axis
        data = builder.data("unlabelled_features", *axes)
        components = pm.MvNormal.dist(means, chol=cholesky)
        builder.observe("unlabelled", pm.Mixture, data, *axes, w=weights, comp_dists=components)


def _observe_summaries(builder: Builder, parameters: Parameters, training: Training) -> None:
    """Add the same log-likelihood from class summaries, and from distinct unlabelled rows."""
    (weights, means, cholesky), (axis, class_axis) = parameters, training[:2]
    origin = training.moments.whitening.mean
    whiten = pt.linalg.solve_triangular(cholesky, np.eye(len(axis)), lower=True).T
    log_peak = -pt.log(pt.diagonal(cholesky)).sum() - len(axis) * np.log(2 * np.pi) / 2
    if "counts" in builder.inputs:
        counts = builder.data("counts", class_axis)
        between = (builder.data("sample_means", class_axis, axis) - means) @ whiten
        within = builder.data("scatter_root", axis.as_second_axis(), axis) @ whiten
        by_class = pt.log(weights) + log_peak - pt.sum(between**2, axis=1) / 2
        builder.potential("observed", pt.sum(counts * by_class) - pt.sum(within**2) / 2)
    if "unlabelled_weights" in builder.inputs:
        rows = builder.data("unlabelled_features", "unlabelled_row", axis)
        mass = builder.data("unlabelled_weights", "unlabelled_row")
        points, centres = (rows - origin) @ whiten, (means - origin) @ whiten
        logits = points @ centres.T + pt.log(weights) - pt.sum(centres**2, axis=1) / 2
        by_row = pt.logsumexp(logits, axis=1) + log_peak - pt.sum(points**2, axis=1) / 2
        builder.potential("unlabelled", pt.sum(mass * by_row))


def _summarised(examples: Examples, origin: np.ndarray) -> Arrays:
    """Return the data of `_observe_summaries`."""
    arrays = {}
    if examples.table.n_cells:
        arrays["counts"] = examples.table.margins[1]
        arrays["sample_means"], arrays["scatter_root"] = _summaries(examples, origin)
    if (latent := examples.unlabelled > 0).any():
        arrays["unlabelled_features"] = examples.rows[latent]
        arrays["unlabelled_weights"] = examples.unlabelled[latent]
    return arrays


def _no_records(keys: Collection[str], training: Training) -> Arrays:
    """Return data of these names that add nothing to the likelihood."""
    size, n_classes = map(len, training[:2])
    arrays: Arrays = {
        "labels": np.zeros(0, np.int32),
        "features": np.zeros((0, size)),
        "counts": np.zeros(n_classes),
        "sample_means": np.zeros((n_classes, size)),
        "scatter_root": np.zeros((size, size)),
        "unlabelled_features": np.zeros((0, size)),
        "unlabelled_weights": np.zeros(0),
    }
    return {key: values for key, values in arrays.items() if key in keys}


def _summaries(examples: Examples, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' means, and a square R for which RᵀR is the scatter about them."""
    centred, (rows, labels, mass) = examples.rows - origin, examples.table.cells()
    offsets = ratio(examples.table.to_scipy().T @ centred, examples.table.margins[1][:, None])
    root = np.linalg.qr(np.sqrt(mass)[:, None] * (centred[rows] - offsets[labels]), mode="r")
    return origin + offsets, np.pad(root, [(0, len(origin) - len(root)), (0, 0)])
