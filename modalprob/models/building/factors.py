"""A matrix of rank k between two whitened spaces, whose bases start with the fitted modes."""

from typing import Literal, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...core.arguments import check_choice
from ...labels.alphabet import mode_axis, numbered
from ...sums.cdm import noise_edge
from .builder import Builder, Chart, Tensor
from .priors import Priors, Slot

Form = Literal["auto", "shrinkage", "anchored"]
Sizes = tuple[int, int]

SHRINKAGE_SCALE = 0.3  # the sd of the default prior on each mode's scale


class Factors(NamedTuple):
    """The parameterisation, for `n` records. `spectrum` has every σ, `sizes` the dimensions."""

    form: str
    spectrum: np.ndarray
    n_modes: int
    sizes: Sizes
    n: float

    @classmethod
    def choose(
        cls, form: Form, spectrum: np.ndarray, k: int, sizes: Sizes, n: float, priors: Priors
    ) -> Self:
        """Resolve "auto": anchor the modes if they are too strong to need shrinking."""
        check_choice("form", form, ("auto", "shrinkage", "anchored"))
        if form == "auto":
            is_clear = stand_out(spectrum, k, sizes, n)
            form = "anchored" if is_clear and "scale" not in (priors or {}) else "shrinkage"
        return cls(form, spectrum, int(k), (int(sizes[0]), int(sizes[1])), float(n))

    @property
    def sigma(self) -> np.ndarray:
        """The σ of the modelled modes."""
        return self.spectrum[: self.n_modes]

    def slots(self, names: tuple[str, str]) -> dict[str, Slot]:
        """Return the parameters that take priors, for variables with these names."""
        mode, is_shrunk = mode_axis(self.n_modes), self.form == "shrinkage"
        x = numbered(f"{names[0]}_basis", self.sizes[0] - (0 if is_shrunk else self.n_modes))
        y = numbered(f"{names[1]}_basis", self.sizes[1])
        slots = {
            "x_factors": Slot((x, mode)),
            "y_factors": Slot((y, mode), takes_prior_scale=not is_shrunk),
        }
        return slots | ({"scale": Slot((mode,), takes_prior_scale=True)} if is_shrunk else {})

    def add(self, builder: Builder) -> tuple[Tensor, Tensor]:
        """Add A and B, over (basis, mode), for the matrix ABᵀ. It starts at the modes."""
        (n_x, n_y), k, sigma = self.sizes, self.n_modes, self.sigma
        x_size, y_size = np.sqrt(self.sizes)
        if self.form == "shrinkage":
            builder.target_accept = 0.95  # scales and factors trade off along curved ridges
            width, start = builder.scale_or(SHRINKAGE_SCALE), np.maximum(sigma, 0.01)
            scale = builder.prior("scale", pm.HalfNormal, sigma=width, start=start)
            a = builder.prior("x_factors", pm.Normal, start=np.eye(n_x, k) * x_size)
            b = builder.prior("y_factors", pm.Normal, start=np.eye(n_y, k) * y_size)
            is_default = {"scale", "x_factors", "y_factors"}.isdisjoint(builder.priors)
            if is_default and stand_out(self.spectrum, k, self.sizes, self.n):
                builder.charts.append(self._chart(builder))
            return a / x_size, b * scale / y_size
        a = pt.as_tensor(np.eye(k))
        if n_x > k:
            rest = builder.prior("x_factors", pm.Normal, start=np.zeros((n_x - k, k)))
            a = pt.concatenate([a, rest / x_size])
        width, start = 2 * builder.scale_or(0.5), np.eye(n_y, k) * 2 * sigma
        b = builder.prior("y_factors", pm.Normal, sigma=width, start=start)
        builder.precondition("x_factors", "y_factors")
        return a, b / 2

    def _chart(self, builder: Builder) -> Chart:
        """Separate the directions that the data determine from those that only the prior does.

        Many records confine the shrunk factors to a thin, curved ridge. With A = [I; R]M and
        B diag(scale) = CM⁻ᵀ, the likelihood sees R and C alone, and M and the scales run free.
        """
        (n_x, n_y), k = self.sizes, self.n_modes
        x_size, y_size = np.sqrt(self.sizes)

        def place(log_scale: Tensor, free: Tensor, c: Tensor) -> tuple[list[Tensor], Tensor]:
            # M = Q U. Q comes from the lower triangle, and sinh shortens its Cauchy tails.
            lower, upper, logs = triangles(free[:k], k, k)
            below, ranks = lower - np.eye(k), np.arange(k)
            turn, lengths = orthonormalised(np.eye(k) + pt.sinh(below), k)
            mix = pt.dot(turn, upper)
            a = pt.dot(pt.concatenate([np.eye(k), free[k:]]), mix)
            b = pt.dot(c, pt.linalg.inv(mix).T) * pt.exp(-log_scale)
            jacobian = pt.dot(logs, n_x - n_y - ranks) - n_y * log_scale.sum()
            jacobian += pt.log(pt.cosh(below)).sum() - pt.dot(pt.log(lengths), 2 * (k - ranks) - 1)
            return [log_scale, x_size * a, y_size * b], jacobian

        names = [builder.full_name(key) for key in ("scale", "x_factors", "y_factors")]
        start = [np.log(self.sigma), np.zeros((n_x, k)), np.eye(n_y, k) * self.sigma]
        return Chart(names, start, place)

    def caveats(self) -> tuple[str, ...]:
        """Name modes that are near the noise, or near each other."""
        noise, caveats = noise_edge(self.sizes, self.n), []
        if weak := np.flatnonzero(self.sigma < 2 * noise).tolist():
            finding = f"Mode {weak[0] + 1} is under twice the noise floor ({noise:.2g})"
            is_shrunk = self.form == "shrinkage"
            effect = "the prior shrinks it" if is_shrunk else "anchoring overstates it"
            caveats.append(f"{finding}: {effect}.")
        gaps = -np.diff(self.spectrum[: self.n_modes + 1])
        if close := np.flatnonzero(gaps < 2 / np.sqrt(self.n)).tolist():
            caveats.append(f"Modes {close[0] + 1} and {close[0] + 2} are nearly tied, so they mix.")
        return tuple(caveats)


def stand_out(spectrum: np.ndarray, k: int, sizes: Sizes, n: float) -> bool:
    """Say whether the first k modes are far above both the noise and the rest."""
    last, following = np.append(spectrum, 0)[k - 1 : k + 1]
    # Noise adds about Σ sizes / 2nσ to σ. That should be small beside its sd, 1/√n.
    is_unbiased = sum(sizes) / (2 * np.sqrt(n)) < last / 3
    return bool(is_unbiased and last - following > 2 * noise_edge(sizes, n))


def triangles(free: Tensor, n: int, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Read an n × k matrix as the factors L and U of another, with U's diagonal as logarithms.

    Returns L, whose diagonal is 1; U; and the logarithms. The log Jacobian is Σ (n − j) logs[j].
    """
    logs = pt.sum(free * np.eye(n, k), axis=0)
    upper = free[:k] * (1 - np.tri(k)) + np.eye(k) * pt.exp(logs)
    return np.eye(n, k) + free * np.tri(n, k, -1), upper, logs


def orthonormalised(factors: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Apply Gram-Schmidt, and also return the lengths. Normal factors come out uniform."""
    columns: list[Tensor] = []
    lengths = []
    for mode in range(k):
        column = factors[:, mode]
        for earlier in columns:
            column = column - pt.sum(column * earlier) * earlier
        lengths.append(pt.sqrt(pt.sum(column**2)))
        columns.append(column / lengths[-1])
    return pt.stack(columns, axis=1), pt.stack(lengths)


def aligned(vectors: np.ndarray, modal: np.ndarray) -> np.ndarray:
    """Return the signs, over (draw, 1, mode), that turn draws of vectors towards the modes."""

    def towards(reference: np.ndarray) -> np.ndarray:
        return np.where(np.sum(vectors * reference, axis=1, keepdims=True) < 0, -1, 1)

    return towards(np.mean(vectors * towards(modal), axis=0))  # a weak mode may lie far from them


def add_cholesky(builder: Builder, key: str, start: np.ndarray) -> Tensor:
    """Add the lower Cholesky factor of a covariance, with LKJ(2) and half-normal deviations."""
    size = len(start)
    if size == 1:
        return builder.random(key, pm.HalfNormal, start=start[0, 0])[None, None]
    options = {"n": size, "eta": 2, "sd_dist": pm.HalfNormal.dist(shape=size)}
    packed = builder.add(key, pm.LKJCholeskyCov, compute_corr=False, **options)
    builder.initvals[packed.name] = start[np.tril_indices(size)]
    return pm.math.expand_packed_triangular(size, packed)
