"""Train the views' networks together on the H-score, until validation records say to stop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ...bases.columns import Columns
from ...bases.learned import Network
from ...core.deferred import import_torch
from ...core.messages import ConvergenceWarning, plural, warn
from ...core.options import check_dense
from ...inputs.records import Records
from ...neural import h_score
from .encoding import Encoding
from .outputs import Outputs, default_module
from .ridge import batches, leading_components
from .search import Search, Trial

# A user's module may have been trained already, so it is held back far less.
_WEIGHT_DECAY, _WEIGHT_DECAY_OF_OWN_MODULE = 0.5, 0.01
# The score is checked after each epoch, or as many as make this many steps.
_STEPS_PER_CHECK = 60
# Training ends once the last so many checks, or the last third, have gained less than this share.
_PATIENCE, _LEAST_GAIN = 5, 2e-3
_NOTABLE_GAIN = 0.05
# A view without a network takes part through so many of its components, as does a control.
_MOST_COMPONENTS = 256
_RECORDS_FOR_CHECKS = 5000


def train_networks(
    networks: Mapping[int, Network],
    columns: Sequence[Columns],
    records: Records[Any],
    search: Search,
    rng: np.random.Generator,
) -> Trial:
    """Replace the `columns` at the positions of the `networks`, which are encodings, by outputs.

    The weights that are checked and kept are a running average, which is less noisy than the last.
    """
    torch = import_torch()
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.manual_seed(int(rng.integers(2**63)))
        trainer = _Trainer.of(networks, columns, records, search)
        checker = replace(search, train=search.train.head(_RECORDS_FOR_CHECKS))
        max_epochs = min(network.max_epochs for network in networks.values())
        best, latest, bests = None, None, list[float]()
        for averaged in trainer.checkpoints(max_epochs, rng):
            latest = checker.trial(averaged, latest)
            best = latest if best is None or latest.score > best.score else best
            bests.append(best.score)
            if not _has_gained(bests, _LEAST_GAIN):
                break
    if _has_gained(bests, _NOTABLE_GAIN) and latest is best:
        warn(
            f"The network was still improving after {plural(max_epochs, 'epoch')}. To train it "
            "further, pass mp.bases.Network(max_epochs=...).",
            ConvergenceWarning,
        )
    assert best is not None
    return search.trial(best.columns, best)


def _has_gained(bests: Sequence[float], share: float) -> bool:
    """Say whether the best score so far has lately risen by this share, or may still."""
    n_recent = max(_PATIENCE, len(bests) // 3)
    return len(bests) <= n_recent or bests[-1] - bests[-1 - n_recent] > share * abs(bests[-1])


@dataclass(frozen=True, eq=False)
class _Trainer:
    """Each view's `inputs` go through its `model`. `columns` hold the running averages."""

    columns: list[Any]
    inputs: list[Any]
    models: list[Any]
    networks: Mapping[int, Network]
    controls: Any
    weights: Any

    @classmethod
    def of(
        cls,
        networks: Mapping[int, Network],
        start: Sequence[Any],
        records: Records[Any],
        search: Search,
    ) -> _Trainer:
        torch, columns, inputs, models = import_torch(), list(start), [], []
        width = max(search.n_modes + search.n_modes // 4, search.n_modes + 4)
        for i, variable in enumerate(records.variables[: search.n_views]):
            if i not in networks:
                inputs.append(_components(columns[i], records, i))
                models.append(
                    torch.nn.Sequential(torch.nn.Linear(inputs[i].shape[1], width)).float()
                )
                continue
            check_dense("The network's input", variable.values.shape, "Use fewer inputs")
            columns[i] = _untrained(networks[i], columns[i], variable, len(records), width)
            runs = batches(len(records), variable.values.shape[1])
            inputs.append(torch.cat([columns[i].inputs(variable.values[run]) for run in runs]))
            head = [] if columns[i].places is None else [torch.nn.Linear(columns[i].width, width)]
            models.append(torch.nn.Sequential(deepcopy(columns[i].module), *head).float().train())
        given = [_components(columns[i], records, i) for i in range(search.n_views, len(columns))]
        controls = torch.hstack(given) if given else None
        weights = torch.from_numpy(records.masses.astype(np.float32))
        return cls(columns, inputs, models, networks, controls, weights)

    def checkpoints(self, max_epochs: int, rng: np.random.Generator) -> Iterator[list[Columns]]:
        """Train, and now and then yield the columns as they stand."""
        torch, n_records = import_torch(), len(self.weights)
        least = 0 if self.controls is None else 4 * self.controls.shape[1]
        n_batches = max(n_records // max(int(np.clip(n_records // 32, 128, 512)), least), 1)
        epochs_per_check = -(-_STEPS_PER_CHECK // n_batches)
        optimiser, step = torch.optim.AdamW(list(self._parameter_groups()), fused=True), 0
        for epoch in range(1, max_epochs + 1):
            for rows in np.array_split(rng.permutation(n_records), n_batches):
                if not (loss := self._loss(torch.from_numpy(rows))).isfinite():
                    raise ValueError(
                        f"The training loss is {loss.item()} in epoch {epoch}. A module of your "
                        "own gets the records in their own units, so scale any large ones. Or "
                        "lower the learning_rate of mp.bases.Network, or look for NaN in the "
                        "module's outputs."
                    )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                self._average(10 / (10 + (step := step + 1)))
            if epoch % epochs_per_check == 0 or epoch == max_epochs:
                yield [deepcopy(c) if i in self.networks else c for i, c in enumerate(self.columns)]

    def _parameter_groups(self) -> Iterator[dict[str, Any]]:
        for i, model in enumerate(self.models):
            network = self.networks.get(i, Network())
            decay = _WEIGHT_DECAY if network.module is None else _WEIGHT_DECAY_OF_OWN_MODULE
            yield {"params": model.parameters(), "lr": network.learning_rate, "weight_decay": decay}

    def _loss(self, rows: Any) -> Any:
        torch, weights = import_torch(), self.weights[rows]
        features = [model(own[rows]) for model, own in zip(self.models, self.inputs, strict=True)]
        if self.controls is not None:  # each batch is its own regression, with a trace of ridge
            given = torch.column_stack([weights.new_ones(len(rows)), self.controls[rows]])
            weighted = given.T * weights / weights.sum()
            gram = weighted @ given + 1e-4 * torch.eye(len(weighted)).float()
            slopes = torch.linalg.solve(gram, weighted)
            features = [own - given @ (slopes @ own) for own in features]
        scores = [h_score(f, g, weights=weights) for f, g in combinations(features, 2)]
        return -torch.stack(scores).mean()

    def _average(self, share: float) -> None:
        """Move each average by this `share` towards the present weights."""
        for i in self.networks:
            present = self.models[i][0].state_dict()
            for name, mean in self.columns[i].module.state_dict().items():
                if mean.is_floating_point():
                    mean.lerp_(present[name], share)


def _untrained(
    network: Network, encoding: Encoding, vector: Any, n_records: int, width: int
) -> Outputs:
    if network.module is not None:
        return Outputs.of_module(network.module, encoding, vector)
    n_hidden = int(np.clip(2 ** round(np.log2(3 * np.sqrt(n_records))), 128, 512))
    return Outputs(encoding, default_module(encoding.width, n_hidden, width).eval(), width)


def _components(columns: Columns, records: Records[Any], position: int) -> Any:
    found = leading_components(columns, records, position, _MOST_COMPONENTS, whitens=True)
    return import_torch().from_numpy(found.astype(np.float32))
