"""Keep compiled functions with their model, for as long as only its data change."""

from collections.abc import Callable
from typing import Any, TypeVar

import pymc as pm
import pytensor

T = TypeVar("T")


class _Memory(dict[str, tuple[Any, Any]]):
    """Each purpose's last result, and what it was made for. A pickled model leaves it behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memory, ()


def remembered(model: pm.Model, purpose: str, key: Any, make: Callable[[], T]) -> T:
    """Return what `make` last gave, unless the `key` or the model's variables have changed."""
    memory = vars(model).setdefault("modalprob_compiled", _Memory())
    graph = [*model.named_vars.values(), *model.rvs_to_transforms.values(), pytensor.config.mode]
    key = key, list(map(id, graph)), model.check_bounds
    if purpose not in memory or memory[purpose][0] != key:
        memory[purpose] = key, make()
    return memory[purpose][1]
