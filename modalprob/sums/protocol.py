"""What the three kinds of sums have in common."""

from typing import Any, Protocol, Self

from ..inputs.sample import Sample


class Sums(Protocol):
    """Sums of products of each variable's columns: its indicators, curves or features."""

    @property
    def total(self) -> float:
        """The weight of the records."""

    @property
    def sample(self) -> Sample:
        """The numbers of records."""

    def block(self, first: int, second: int) -> Any:
        """Return the moments of one variable's columns with another's, dense or sparse."""

    def __add__(self, other: Self) -> Self: ...
