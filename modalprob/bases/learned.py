"""The bases that are learned from the records of a vector and of what it depends on."""

from dataclasses import dataclass, field
from typing import Any

from ..core.arguments import as_integer, as_number
from ..core.deferred import import_torch

MOST_CENTRES = 5000


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """Smooth functions of a vector: sums of Gaussian bumps that are centred on some records.

    The distance between records, the bumps' width and the ridge are all learned. ``"kernel"``
    stands for the defaults.

    Parameters
    ----------
    n_centres : int, optional
        The number of bumps, up to 5,000. By default it grows with the records and the modes, up to
        2,000. Time goes with its square.
    n_updates : int
        The most times that the distance is fitted to the gradients of the features. With 0, all
        directions count alike.
    """

    n_centres: int | None = None
    n_updates: int = 10
    _kind = "learned"

    def __post_init__(self) -> None:
        as_integer("n_updates", self.n_updates, least=0)
        if self.n_centres is not None and as_integer("n_centres", self.n_centres) > MOST_CENTRES:
            raise ValueError(f"n_centres can be at most {MOST_CENTRES:,}; got {self.n_centres}.")


@dataclass(frozen=True, eq=False)
class Network:
    """The outputs of a neural network, which is trained on the H-score. This needs PyTorch.

    Training stops once the score of validation records no longer rises. ``"network"`` stands for
    the defaults.

    Parameters
    ----------
    module : torch.nn.Module, optional
        It takes a float32 batch of the records in their own shape and units, and returns a row of
        outputs for each, with at least one for each mode. A copy is trained, from its present
        weights. By default, two hidden layers on the standardised inputs.
    max_epochs : int
        The most passes over the records.
    learning_rate : float
        That of AdamW.
    """

    module: Any = None
    max_epochs: int = field(default=1000, kw_only=True)
    learning_rate: float = field(default=3e-3, kw_only=True)
    _kind = "learned"

    def __post_init__(self) -> None:
        as_integer("max_epochs", self.max_epochs)
        as_number("learning_rate", self.learning_rate, positive=True)
        torch = import_torch()
        if not (self.module is None or isinstance(self.module, torch.nn.Module)):
            raise TypeError(f"module must be an instance of torch.nn.Module; got {self.module!r}.")
