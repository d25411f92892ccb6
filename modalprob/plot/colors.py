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
from .text import PLAIN, short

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
        """Numbers get a scale, unless they are a few whole ones. A missing value is grey."""
        is_number = values.dtype != "category" and pd.api.types.infer_dtype(values) in NUMBERS
        if is_number and _is_quantity(numbers := as_floats(values)):
            known = numbers[np.isfinite(numbers)]
            shades = mpl.colormaps["viridis"].with_extremes(bad=_GAP)
            scale = ScalarMappable(Normalize(known.min(), known.max()), shades)
            return cls(title, scale.to_rgba(numbers), scale)
        codes, labels = encode(values, title).without_unused_labels()
        if len(labels) > _MOST_LABELS:
            raise ValueError(
                f"color= has {len(labels):,} labels, and at most {_MOST_LABELS} can be told apart. "
                "Merge the rare ones, or pass numbers."
            )
        maps = [mpl.colormaps[name](_SHADES) for name in ("tab20", "tab20b", "tab20c")]
        palette = np.vstack([*maps, to_rgba(_GAP)])
        return cls(title, palette[codes], dict(zip(labels, palette, strict=False)))

    def draw_key(self, ax: Axes) -> None:
        """Put the key to the right of the axes."""
        if isinstance(self.key, ScalarMappable):
            ax.figure.colorbar(self.key, ax=ax, shrink=0.7).set_label(short(self.title), **PLAIN)
            return
        if (marks := ax.get_legend()) is not None:  # a second legend would replace it
            ax.add_artist(marks).set_clip_on(False)
        handles = [ax.scatter([], [], color=color, s=26, lw=0) for color in self.key.values()]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        texts, n_columns = list(map(short, self.key)), 1 + len(handles) // 26
        box = ax.legend(handles, texts, title=short(self.title), ncols=n_columns, **place)
        for text in box.get_title(), *box.get_texts():
            text.set(size=9, **PLAIN)


def _is_quantity(numbers: np.ndarray) -> bool:
    levels = np.unique(numbers[np.isfinite(numbers)])
    return len(levels) > MOST_FLOAT_LEVELS or bool((levels % 1).any())
