"""Colour the points of a map by a variable."""

from typing import Any, NamedTuple, Self

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba

from ..inputs.columns import NUMBERS, as_floats
from ..inputs.variables import MOST_FLOAT_LEVELS
from ..labels.encoding import Values, encode
from .names import MISSING, short, short_names
from .text import PLAIN

_GAP = "0.8"
# The dark shades come first, so that few labels get unlike hues.
_SHADES = [*range(0, 20, 2), *range(1, 20, 2)]
_MOST_LABELS = 60


class Coloring(NamedTuple):
    """The colour of each point, with its key: a colour for each label, or a scale of numbers."""

    title: str
    colors: np.ndarray
    key: dict[Any, Any] | ScalarMappable

    @classmethod
    def of(cls, values: Values, title: str) -> Self:
        """Give each label a colour, or numbers a scale. A missing value is grey.

        A few distinct whole numbers count as labels.
        """
        is_number = values.dtype != "category" and pd.api.types.infer_dtype(values) in NUMBERS
        if is_number and _is_quantity(numbers := as_floats(values)):
            known = numbers[np.isfinite(numbers)]
            shades = mpl.colormaps["viridis"].with_extremes(bad=_GAP)
            scale = ScalarMappable(Normalize(known.min(), known.max()), shades)
            note = f" (grey: {MISSING})" if len(known) < len(numbers) else ""
            return cls(f"{short(title)}{note}".strip(), scale.to_rgba(numbers), scale)
        codes, labels = encode(values, title).without_unused_labels()
        if len(labels) > _MOST_LABELS:
            raise ValueError(
                f"color= has {len(labels):,} labels, but there are only {_MOST_LABELS} colours. "
                "Merge the rare labels, or pass numbers."
            )
        maps = [mpl.colormaps[name](_SHADES) for name in ("tab20", "tab20b", "tab20c")]
        palette = np.vstack([*maps, to_rgba(_GAP)])
        key = dict(zip(labels, palette, strict=False))
        if (codes < 0).any():
            key[None] = palette[-1]
        return cls(short(title), palette[codes], key)

    def draw_key(self, ax: Axes) -> None:
        """Put the key to the right of the axes."""
        if isinstance(self.key, ScalarMappable):
            ax.figure.colorbar(self.key, ax=ax, shrink=0.7).set_label(self.title, **PLAIN)
            return
        if (marks := ax.get_legend()) is not None:  # a second legend would replace it
            ax.add_artist(marks).set_clip_on(False)
        handles = [ax.scatter([], [], color=color, s=26, lw=0) for color in self.key.values()]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        texts, n_columns = short_names(self.key), 1 + len(handles) // 26
        box = ax.legend(handles, texts, title=self.title, ncols=n_columns, **place)
        for text in box.get_title(), *box.get_texts():
            text.set(size=9, **PLAIN)


def _is_quantity(numbers: np.ndarray) -> bool:
    levels = np.unique(numbers[np.isfinite(numbers)])
    return len(levels) > MOST_FLOAT_LEVELS or bool((levels % 1).any())
