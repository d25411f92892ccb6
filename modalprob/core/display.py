"""Text and notebook reprs of result classes, from one description."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any, NamedTuple

import pandas as pd


def _number(value: float) -> str:
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e12 else f"{value:.4g}"


_TABLE_FORMAT: dict[str, Any] = {"max_rows": 12, "max_cols": 10, "float_format": _number}


class Description(NamedTuple):
    """What a repr shows."""

    title: str
    facts: dict[str, str]
    table: pd.DataFrame | None = None


class Described(ABC):
    """Gives a class its reprs. Labels are shown as text, never as markup."""

    @abstractmethod
    def _describe(self) -> Description: ...

    def __repr__(self) -> str:
        title, facts, table = self._describe()
        width = max(map(len, facts))
        lines = [f"<modalprob.{type(self).__name__}: {title}>"]
        lines += [f"{name:<{width}}  {fact}" for name, fact in facts.items()]
        if table is not None:
            lines.append(table.to_string(**_TABLE_FORMAT))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, facts, table = self._describe()
        cell = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(fact)}</td></tr>"
            for name, fact in facts.items()
        )
        body = "" if table is None else table.to_html(**_TABLE_FORMAT)
        # The classes keep MathJax from typesetting a label such as "$5 to $10".
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>modalprob.{type(self).__name__}</b>: {escape(title)}</p>"
            f"<table>{rows}</table>{body}</div>"
        )
