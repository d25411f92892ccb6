"""Gather what is doubtful about a map's input, for one warning."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any

import numpy as np

from modalprob_kernels.levels import MOST_LEVELS

from ...core.containers import as_pandas, is_chunked
from ...core.messages import ApproximationWarning, DataWarning, listing, warn
from ...inputs.columns import as_column, name_of, read_weights
from ...inputs.counts import describe_counts, look_like_counts
from ...inputs.doubts import RECORDS_PER_NUMBER, describe_total
from ...inputs.frames import split_weights
from ...labels.encoding import encode
from .inputs import is_frame
from .rules import FEW_RECORDS
from .variables import Name

LEAST_SHARE_LEFT = 0.001
FEWEST_GROUPS = 10
_MOST_NAMED = 20
# Among the thousands of cells of a grid, a few get their σ₁ from a few records by chance.
_LEAST_SHARE_OF_CELLS = 0.01
# Likewise some seem to be autocorrelated for too long.
_LEAST_SHARE_OF_TESTS = 0.15
# A map that is noise in places is normal.
_LEAST_SHARE_OF_NOISE = 0.5
_RANK_INSTEAD = " A ranking, mp.dependence(frame, target), takes columns with any number of labels."


class Flag(IntFlag):
    """A finding about one cell.

    Infinite values and too many labels are flagged in a frame's columns, and otherwise raise.
    """

    X_CROWDED = 1
    Y_CROWDED = 2
    RARE_MODE = 4
    X_INFINITE = 8
    X_MANY_LABELS = 16
    AUTOCORRELATED = 32
    LONG_BLOCK = 64
    X_DETERMINED = 128
    Y_DETERMINED = 256
    FEW_GROUPS = 512
    MOSTLY_NOISE = 1024
    Y_INFINITE = 2048
    Y_MANY_LABELS = 4096


def infinite_values(name: Name, where: str = "") -> str:
    """Say that a variable has infinite values."""
    return f"{name} has infinite values{where}. Replace them with NaN."


def too_many_labels(name: Name) -> str:
    """Say that a variable has more labels than a table may."""
    return (
        f"{name} has more than {MOST_LEVELS} different labels in one series. If it is a quantity, "
        f"pass {name.format_basis_argument('bins')}, and convert any text with pd.to_numeric or "
        "pd.to_datetime. Otherwise leave it out, or pool its rare labels."
    )


@dataclass
class Doubts:
    """The findings of one call, by kind, in the order in which they were made."""

    unusable: dict[Name, str] = field(default_factory=dict)
    infinite: list[Name] = field(default_factory=list)
    crowded: list[Name] = field(default_factory=list)
    rare_modes: list[tuple[Name, Name]] = field(default_factory=list)
    incomplete: list[Name] = field(default_factory=list)
    controls: list[Name] = field(default_factory=list)
    determined: list[Name] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    autocorrelated: list[tuple[Name, Name]] = field(default_factory=list)
    few_groups: list[tuple[Name, Name]] = field(default_factory=list)
    noisy: list[tuple[Name, Name]] = field(default_factory=list)
    persistent: list[Name] = field(default_factory=list)
    n_tested: int = 0
    n_untested: int = 0
    most_untested_steps: int = 0

    def add_remark(self, remark: str | None) -> None:
        """Add a finding that is already in words, unless it is None."""
        if remark:
            self.remarks.append(remark)

    def add_without_modes(self, name: Name, n_complete: np.ndarray, *, has_target: bool) -> None:
        """Note why a column has no σ at all, unless the reason is known already."""
        if name in self.determined:
            reason = f"The controls determine {name} completely."
        elif not n_complete.any():
            where = "wherever the target is not" if has_target else "in every record that counts"
            reason = f"{name} is missing {where}."
        else:
            other = ", or the target is constant in the records that have both" * has_target
            reason = f"{name} is constant{other}."
        self.unusable.setdefault(name, reason)

    def check_block(self, block: int) -> None:
        """Raise if no cell has enough samples for the block."""
        if self.n_untested and not self.n_tested:
            raise ValueError(
                f"block= can be at most {self.most_untested_steps // 2}, which is half of the "
                f"{self.most_untested_steps:,} valid samples of the longest series; got {block}."
            )

    def add_untested(self, flags: np.ndarray, n_steps: np.ndarray) -> None:
        """Count the cells that have too few steps for the given block."""
        too_few = n_steps[(flags & int(Flag.LONG_BLOCK)) > 0]
        self.n_untested += len(too_few)
        self.most_untested_steps = int(too_few.max(initial=self.most_untested_steps))

    def add_flags(
        self, flags: np.ndarray, x: np.ndarray, y: np.ndarray, names: Sequence[Name], n_tested: int
    ) -> None:
        """Note the flags of cells. `x` and `y` broadcast to them, and are indexes into `names`."""
        self.n_tested += n_tested
        if not flags.any():
            return

        def flagged(numbers: np.ndarray, flag: Flag) -> np.ndarray:
            return np.broadcast_to(numbers, flags.shape)[(flags & int(flag)) > 0]

        def named(of_x: Flag, of_y: Flag) -> list[Name]:
            return [names[i] for i in np.union1d(flagged(x, of_x), flagged(y, of_y))]

        too_many = named(Flag.X_MANY_LABELS, Flag.Y_MANY_LABELS)
        self.unusable |= {name: too_many_labels(name) + _RANK_INSTEAD for name in too_many}
        self.infinite += (infinite := named(Flag.X_INFINITE, Flag.Y_INFINITE))
        self.unusable |= {name: infinite_values(name) for name in infinite}
        self.crowded += named(Flag.X_CROWDED, Flag.Y_CROWDED)
        self.determined += named(Flag.X_DETERMINED, Flag.Y_DETERMINED)

        for flag, n_cells_needed, found in (
            (Flag.RARE_MODE, _LEAST_SHARE_OF_CELLS * flags.size, self.rare_modes),
            (Flag.AUTOCORRELATED, _LEAST_SHARE_OF_TESTS * n_tested, self.autocorrelated),
            (Flag.FEW_GROUPS, _LEAST_SHARE_OF_TESTS * n_tested, self.few_groups),
            (Flag.MOSTLY_NOISE, _LEAST_SHARE_OF_NOISE * flags.size, self.noisy),
        ):
            pairs = np.column_stack([flagged(x, flag), flagged(y, flag)])
            least = n_cells_needed / (x.size * y.size)
            for (i, j), n_cells in zip(*np.unique(pairs, axis=0, return_counts=True), strict=True):
                if i != j and n_cells >= least:
                    found.append((names[min(i, j)], names[max(i, j)]))

    def add_totals(self, x: Any, y: Any, weights: Any) -> None:
        """Note labels that look like the totals of a table in long form. Lazy input is skipped."""
        columns = {name_of(x) or "x": x}
        if is_frame(x):
            columns, weights = split_weights(x, weights)
        if is_chunked(weights) or np.ndim(weights := as_pandas(weights)) != 1:
            return
        for title, data in [*columns.items(), (name_of(y) or "y", y)]:
            with suppress(TypeError, ValueError, NotImplementedError):  # a column that is unusable
                if is_chunked(data) or np.shape(data := as_pandas(data)) != np.shape(weights):
                    continue
                if (values := as_column(data, str(title)).values).dtype.kind in "OUT":
                    codes, labels = encode(values, str(title))
                    mass = np.bincount(codes + 1, read_weights(weights), len(labels) + 1)[1:]
                    self.add_remark(describe_total(title, labels, mass))

    def add_counts(self, x: Any, y: Any, weights: Any) -> None:
        """Note weights that look like the counts of a table in long form. Lazy input is skipped."""
        columns = [x, y]
        if is_frame(x):
            by_name, weights = split_weights(x, weights)
            columns = [*by_name.values(), *[y] * (np.ndim(y) > 0)]
        if is_chunked(weights, *columns) or np.ndim(weights := as_pandas(weights)) != 1:
            return
        with suppress(TypeError, ValueError, NotImplementedError):  # a column that is unusable
            weights = read_weights(weights)
            if look_like_counts(weights, [as_pandas(column) for column in columns]):
                self.add_remark(describe_counts(weights))

    def warn(self) -> None:
        """Give one warning, with a line for each kind of finding, if there is any."""
        crowded = [name for name in dict.fromkeys(self.crowded) if name not in self.unusable]
        incomplete = [name for name in self.incomplete if name not in self.unusable]
        pairs = [pair for pair in self.rare_modes if set(pair).isdisjoint(crowded)]
        lines = []
        if self.unusable:
            lines.append(f"The result is NaN for {_list(self.unusable, len(self.unusable))}.")
            lines += list(self.unusable.values())[:_MOST_NAMED]
        if crowded:
            lines.append(_describe_crowded(crowded))
        if pairs:
            lines.append(
                f"σ₁ of {_list_pairs(pairs)} is dominated by a few records: it is far smaller "
                f"without the labels that have under {FEW_RECORDS} records. Pool those labels, or "
                "give their records zero in weights=."
            )
        if incomplete:
            lines.append(
                "Over half of the records are dropped because of missing values in "
                f"{_list(incomplete)}. If a gap has a meaning, give it a label with fillna; if "
                "not, drop those records first."
            )
        if self.determined:
            lines.append(
                f"given= ({_list(self.controls)}) determines {_list(self.determined)}, in one "
                "series or more. There σ is NaN, or reflects only errors in the regression on the "
                "controls. Use fewer or coarser controls."
            )
        lines += dict.fromkeys(self.remarks)
        if self.n_untested:
            lines.append(
                f"block= is over half of the valid samples in {self.n_untested:,} of the series, "
                "so p_value is NaN there. Give a shorter block, or none."
            )
        category = DataWarning if lines else ApproximationWarning
        if self.autocorrelated:
            lines.append(
                f"The series of {_list_pairs(self.autocorrelated)} vary too slowly for their "
                "length. Even with blocks of a sixth of that length, p_value is too small where "
                "there is no link, and the test may miss a real one. Remove trends and cycles, or "
                "take differences. To choose the blocks yourself, pass block=. Use block=1 for "
                "independent records."
            )
        if noisy := [p for p in self.noisy if set(p).isdisjoint(crowded) and p not in pairs]:
            lines.append(
                f"σ₁ or the information of {_list_pairs(noisy)} is mostly noise: there are too few "
                "records for so many levels, or the weights are too uneven. Use fewer labels or "
                "bins, or get the noise floor from mp.dependence(permutations=...)."
            )
        if self.persistent:
            lines.append(
                f"The score of {_list(self.persistent)} may be noise: the series are "
                "autocorrelated, but the noise floor assumes independent steps. Pass permutations= "
                "to get a floor that allows for autocorrelation."
            )
        if self.few_groups:
            lines.append(
                f"The records of {_list_pairs(self.few_groups)} lie in fewer than {FEWEST_GROUPS} "
                "groups, so even a strong dependence may stay under the noise floor. Use smaller "
                "groups if those are independent too. If strata reuse the groups' labels, combine "
                "the two columns."
            )
        if lines:
            warn("\n".join(lines), category)


def _list(names: Iterable[Name], most: int = _MOST_NAMED) -> str:
    return listing([name.title for name in dict.fromkeys(names)], most)


def _list_pairs(pairs: list[tuple[Name, Name]]) -> str:
    pairs = list(dict.fromkeys(pairs))
    shown = "; ".join(f"{x} and {y}" for x, y in pairs[:_MOST_NAMED])
    return shown + (f"; and {len(pairs) - _MOST_NAMED:,} more" if len(pairs) > _MOST_NAMED else "")


def _describe_crowded(names: list[Name]) -> str:
    verb, subject = ("is", "it") if len(names) == 1 else ("are", "one")
    by_option = {name.option: name for name in reversed(names)}
    arguments = " or ".join(
        by_option[key].format_basis_argument("bins") for key in sorted(by_option)
    )
    return (
        f"{_list(names)} {verb} not floating-point, so each value is taken for a label. There are "
        f"under {RECORDS_PER_NUMBER} records for each label, which inflates σ. If {subject} is a "
        f"quantity, give it the basis 'bins', as in {arguments}, and convert any text with "
        "pd.to_numeric or pd.to_datetime. If it is an identifier, leave it out. Otherwise give it "
        "the basis 'categorical'."
    )
