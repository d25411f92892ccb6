"""The most detectable attributes of X and Y (Proposition 30, Corollaries 31 and 32)."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import NumberOrPair, Seed, as_generator, check_choice
from ..core.arrays import ratio
from ..core.display import Described, Description
from ..core.messages import plural
from ..core.options import check_dense
from ..core.types import ColumnLike
from ..labels.alphabet import Alphabet, axis_of, mode_axis, numbered
from ..labels.arrays import dataset, labelled
from ..methods.pair.chance import check_top_mode
from .chain import Chain, Which, sign_axis, sign_means, which_attributes
from .geometry import exponent_from_means
from .groups import check_size, draw_tilted, read_groups, simulated
from .results import rms_gap, rounded_down, side_by_side, verdict
from .types import GroupedLabels, JointLike


def max_epsilon(modes: JointLike, *, n_modes: int | None = None) -> tuple[float, float]:
    """Return the largest ε for which the attributes of x, and of y, are distributions.

    For x that is 1 / maxₓ Σᵢ |fᵢ(x)|.

    Parameters
    ----------
    modes : Modes, Joint or table
    n_modes : int, optional
        By default, all kept modes.

    Returns
    -------
    (float, float)

    Examples
    --------
    >>> [round(limit, 3) for limit in mp.local.max_epsilon(mp.datasets.caith(), n_modes=1)]
    [0.635, 0.408]
    """
    return Chain.strongest(modes, n_modes).epsilon


def attributes(
    modes: JointLike, *, epsilon: NumberOrPair | None = None, n_modes: int | None = None
) -> "Attributes":
    """Build the ±1 attributes U of X and V of Y that each variable tells best of the other.

    Parameters
    ----------
    modes : Modes, Joint or table
    epsilon : float or (float, float), optional
        How strongly U shifts X, and V shifts Y. By default, the most that `max_epsilon` allows.
    n_modes : int, optional
        The number of signs in each attribute; by default, one for each kept mode.

    Returns
    -------
    modalprob.local.Attributes

    Examples
    --------
    >>> attributes = mp.local.attributes(mp.datasets.caith(), epsilon=0.2, n_modes=1)
    >>> attributes.conditional("eye", given="u").sel(eye="dark").values.round(3)
    array([0.321, 0.167])
    """
    chain = Chain.strongest(modes, n_modes)
    chain = chain if epsilon is None else chain.with_epsilon(epsilon)
    check_top_mode(chain.fit, "The link between the attributes")
    return Attributes(chain)


@dataclass(frozen=True, eq=False, repr=False)
class Attributes(Described):
    """Attributes in the chain U – X – Y – V, from `attributes`.

    U is uniform on {±1}ᵏ, with P(x|u) = P(x)(1 + εₓ Σ uᵢ fᵢ(x)). V stands likewise to Y and g. The
    dimensions ``u`` and ``v`` label the values with their signs, as in ``"+-"``.

    `statistics` and `posterior` take records in groups, each of which shares its attributes:

    - one-dimensional labels are one group, unless ``groups=`` gives a group for each record;
    - two-dimensional labels have a group in each row, or else samples along ``dim=``;
    - a Joint, such as ``mp.count(ds.user, ds.film)``, counts each group's labels.

    Missing values are left out, so groups of unequal size may be padded with them.
    """

    _chain: Chain

    @property
    def n_modes(self) -> int:
        """k, the number of signs in each attribute."""
        return self._chain.n_modes

    @property
    def epsilon(self) -> tuple[float, float]:
        """εₓ and ε_y."""
        return self._chain.epsilon

    @property
    def max_epsilon(self) -> tuple[float, float]:
        """The largest εₓ and ε_y that give distributions."""
        return self._chain.max_epsilon

    def conditional(self, variable: str, *, given: Literal["u", "v"]) -> xr.DataArray:
        """Return P(x|u), P(y|u), P(x|v) or P(y|v), exactly.

        Parameters
        ----------
        variable : str
            A dimension's name, "x" or "y".
        given : {"u", "v"}

        Returns
        -------
        DataArray
            Over (`given`, `variable`).
        """
        check_choice("given", given, ("u", "v"))
        axis = axis_of(variable, self._chain.fit.dims)
        side = self._chain.fit.sides[axis]
        values = side.marginal * np.maximum(1 + self._chain.tilts("uv".index(given), axis).T, 0)
        alphabet = side.alphabet.renamed_to_avoid({given}, "xy"[axis])
        axes = sign_axis(given, self.n_modes), alphabet
        return labelled(values, axes, f"p{'xy'[axis]}_given_{given}", "conditional probability")

    def probabilities(self) -> xr.DataArray:
        """Return P(u,v) = 4⁻ᵏ (1 + εₓ ε_y Σ σᵢ uᵢ vᵢ), exactly."""
        values = np.maximum(1 + self._chain.coupling(), 0) / 4**self.n_modes
        axes = [sign_axis(name, self.n_modes) for name in "uv"]
        return labelled(values, axes, "puv", "joint probability")

    def exponents(self, *, of: Literal["u", "v"] = "u") -> xr.Dataset:
        """Return the error exponent of deciding each sign from S, and from T.

        For Uᵢ the local exponents are εₓ²/2 and εₓ²σᵢ²/2. The exact ones are those of the test on
        Sᵢ or Tᵢ alone, with the other signs averaged over.

        Parameters
        ----------
        of : {"u", "v"}

        Returns
        -------
        Dataset
            ``local``, ``exact``, ``relative_gap`` and ``applies``, over (``statistic``, ``mode``).
        """
        check_choice("of", of, ("u", "v"))
        slopes = np.array([self._chain.slopes("uv".index(of), axis) for axis in (0, 1)])
        exact = np.empty_like(slopes)
        for (axis, i), slope in np.ndenumerate(slopes):
            p, feature = self._chain.fit.sides[axis].marginal, self._chain.features(axis)[:, i]
            plus, minus = (p * np.maximum(1 + sign * slope * feature, 0) for sign in (1, -1))
            exact[axis, i] = exponent_from_means(plus, minus, feature[:, None])
        axes = Alphabet("statistic", pd.Index(["s", "t"])), mode_axis(self.n_modes)
        return dataset(*side_by_side(slopes**2 / 2, exact, "error exponent", axes))

    def statistics(
        self,
        *,
        x: GroupedLabels = None,
        y: GroupedLabels = None,
        groups: ColumnLike | None = None,
        dim: Hashable | None = None,
    ) -> xr.Dataset:
        """Return each group's mean features, S from x and T from y, which are locally sufficient.

        Parameters
        ----------
        x, y, groups, dim
            Records in groups; see `Attributes`.

        Returns
        -------
        Dataset
            ``s`` and ``t`` over the groups and ``mode``, and each group's number of records, ``n``.
        """
        data = read_groups(self._chain.fit.alphabets, x, y, groups, dim)
        axes, sizes = (data.axis, mode_axis(self.n_modes)), data.sizes
        means = {i: ratio(self._chain.sums(data, i), sizes[:, None], np.nan) for i in data.codes}
        arrays = [labelled(values, axes, "st"[i], "mean feature") for i, values in means.items()]
        return dataset(*arrays, labelled(sizes, axes[:1], "n", "number of records"))

    def posterior(
        self,
        *,
        x: GroupedLabels = None,
        y: GroupedLabels = None,
        groups: ColumnLike | None = None,
        dim: Hashable | None = None,
        of: Which | None = None,
    ) -> xr.Dataset:
        """Infer each group's attributes, exactly and from S or T.

        From m records of x, E[Uᵢ] ≈ tanh(εₓ m Sᵢ). From y alone, E[Uᵢ] ≈ tanh(εₓ σᵢ m Tᵢ).

        Parameters
        ----------
        x, y, groups, dim
            Records in groups; see `Attributes`.
        of : {"u", "v", "uv"}, optional
            What a group shares, as in `simulate`. By default U for x, V for y, and both for both.

        Returns
        -------
        Dataset
            The exact mean of each sign as ``u`` or ``v``, and the local one as ``u_local`` or
            ``v_local``; the exact ``probability`` of each value; and the root-mean-square
            ``relative_gap`` of the local means, with whether they apply, as ``applies``.
        """
        data = read_groups(self._chain.fit.alphabets, x, y, groups, dim)
        of = which_attributes(data, of)
        probability = self._chain.exact_posterior(data, of)
        exact, local = sign_means(probability, self.n_modes), self._chain.local_means(data, of)
        axes, long_name = (data.axis, mode_axis(self.n_modes)), "local posterior mean"
        means = [labelled(local[i], axes, f"{name}_local", long_name) for i, name in enumerate(of)]
        arrays = self._chain.posterior_arrays(data, of, probability)
        return dataset(*arrays, *means, *verdict(rms_gap(local, exact)))

    def simulate(self, n_groups: int, size: int, *, of: Which = "u", seed: Seed = 0) -> xr.Dataset:
        """Draw groups of records (x, y), each group with attributes of its own.

        Parameters
        ----------
        n_groups, size : int
            The number of groups, and of records in each.
        of : {"u", "v", "uv"}
            What a group's records share. Given that, they are independent draws from the chain.
        seed : int or Generator

        Returns
        -------
        Dataset
            The two variables over (``group``, ``sample``), and ``u`` or ``v`` over (``group``,
            ``mode``). Each record, taken alone, has the distribution of the table.
        """
        check_choice("of", of, ("u", "v", "uv"))
        shape, rng = check_size(n_groups, size), as_generator(seed)
        check_dense("The attributes", (4, n_groups, self.n_modes), "Simulate fewer groups")
        *labels, mass = self._chain.fit.require_joint("The simulation").table.cells()
        signs = self._chain.draw_signs(n_groups, of, rng)

        def chance(group: np.ndarray, cell: np.ndarray) -> np.ndarray:
            likelihood = np.ones(len(cell))
            for axis in map("uv".index, of):
                terms = zip(signs[axis].T, self._chain.features(axis).T, strict=True)
                tilt = sum(sign[group] * feature[labels[axis][cell]] for sign, feature in terms)
                likelihood *= (1 + self.epsilon[axis] * tilt) / 2
            return likelihood

        cells = draw_tilted(mass, chance, shape, rng)
        axes = numbered("group", n_groups), mode_axis(self.n_modes)
        hidden = {name: labelled(signs["uv".index(name)], axes, name, "attribute") for name in of}
        return simulated(self._chain.fit.alphabets, [codes[cells] for codes in labels], hidden)

    def _describe(self) -> Description:
        dims, limits = self._chain.fit.dims, self.max_epsilon
        facts = {
            name: f"of {dims[i]}, epsilon {self.epsilon[i]:.4g} (at most {rounded_down(limits[i])})"
            for i, name in enumerate("uv")
        }
        columns = {"sigma": self._chain.fit.sigma[: self.n_modes]}
        columns["correlation of u and v"] = self.epsilon[1] * self._chain.slopes(0, 1)
        table = pd.DataFrame(columns, pd.RangeIndex(1, self.n_modes + 1, name="mode"))
        return Description(f"{plural(self.n_modes, 'sign')} for each variable", facts, table)
