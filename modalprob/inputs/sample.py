"""What a table knows of the records behind it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ..core.arguments import as_number, check_choice

SampleSize = float | Literal["effective"] | None

# Weights are as good as equal if the effective sample size is this share of the records.
_EVEN_SHARE = 0.95


@dataclass(frozen=True)
class Sample:
    """Record counts, with None for what cannot be known."""

    n_records: int | None
    sum_squared_weights: float | None
    weighted: bool
    n_missing: int = 0
    pruned_weight: float = 0.0

    @classmethod
    def of_records(cls, n_records: int, weights: np.ndarray | None, n_missing: int = 0) -> Self:
        """Describe records that have been counted."""
        if weights is None:
            return cls(n_records, float(n_records), False, n_missing)
        with np.errstate(over="ignore"):
            return cls(n_records, float(np.einsum("i,i", weights, weights)), True, n_missing)

    def has_uneven_weights(self, total: float) -> bool:
        """Say whether weights with this total are known to lower the effective sample size."""
        if not (self.n_records and self.sum_squared_weights):
            return False
        return self.size(total, "effective") < _EVEN_SHARE * self.n_records

    def size(self, total: float, n: SampleSize) -> float:
        """Return the sample size for inference on a table with this total: `n`, or the count."""
        if n is None and self.weighted:
            others = (
                ", or n='effective' for (Σw)²/Σw². For survey weights it is better to pass the "
                "records themselves, with weights=, to a tool that takes them, such as rank_test"
            )
            raise ValueError(
                "Inference needs a sample size, but the table holds weights or probabilities, "
                f"whose sum ({total:.6g}) is not a number of records. Pass the number of records "
                f"as n={others if self.sum_squared_weights else ''}. If the table's rows are "
                "samples, such as sites, pass the name of their dimension as groups= instead."
            )
        if not isinstance(n, str):
            return total if n is None else as_number("n", n, positive=True)
        check_choice("n", n, ("effective",))
        if self.sum_squared_weights is None:
            raise ValueError(
                "n='effective' needs the records' weights, which a table does not hold."
            )
        return total * (total / self.sum_squared_weights)

    def describe(self, total: float) -> str:
        """Give the words for a repr."""
        parts = ["unknown" if self.n_records is None else f"{self.n_records:,}"]
        if self.weighted:
            parts.append(f"total weight {total:,.6g}")
        if self.n_missing:
            parts.append(f"{self.n_missing:,} dropped for missing values")
        if pruned := self.pruned_weight:
            amount = f"weight {pruned:,.6g}" if self.weighted else f"{pruned:,.0f}"
            parts.append(f"{amount} dropped by min_count")
        return "; ".join(parts)

    def __add__(self, other: Self) -> Self:
        n = self.n_records, other.n_records
        squares = self.sum_squared_weights, other.sum_squared_weights
        return type(self)(
            None if n[0] is None or n[1] is None else n[0] + n[1],
            None if squares[0] is None or squares[1] is None else squares[0] + squares[1],
            self.weighted or other.weighted,
            self.n_missing + other.n_missing,
            self.pruned_weight + other.pruned_weight,
        )
