"""False alarms and power of the test of change, where the layers' margins always differ."""

import sys
import warnings

import numpy as np
import pandas as pd

import modalprob as mp

DESIGNS = "independent", "weighted", "clustered"
N_WAVES, CLUSTER = 4, 10
SETTINGS = [(600, (3, 3)), (2000, (5, 5)), (1000, (8, 10)), (20_000, (8, 10))]


def draw(n: int, shape: tuple[int, int], change: float, rng: np.random.Generator) -> pd.DataFrame:
    """Draw waves whose log odds ratios grow by the share `change` from the first to the last."""
    u, v = (np.linspace(-1, 1, size) for size in shape)
    waves = []
    for wave, time in enumerate(np.linspace(-0.5, 0.5, N_WAVES)):
        margins = np.add.outer(2 * time * u, (1 - 2 * time) * -(v**2))
        p = np.exp(margins + 1.2 * (1 + change * time) * np.outer(u, v)).ravel()
        x, y = np.unravel_index(rng.choice(p.size, n // N_WAVES, p=p / p.sum()), shape)
        waves.append(pd.DataFrame({"wave": wave, "x": x, "y": y}))
    return pd.concat(waves, ignore_index=True)


def p_values(
    design: str, n: int, shape: tuple[int, int], change: float, n_runs: int, draws: int = 199
) -> np.ndarray:
    """Return the overall p-value and that of the first mode, for each run."""
    found = []
    for seed in range(n_runs):
        rng, weights, groups = np.random.default_rng(seed), None, None
        data = draw(n, shape, change, rng)
        if design == "weighted":  # one cell is undersampled in the last wave alone
            is_hard = (data.wave == N_WAVES - 1) & (data.x == 0) & (data.y == 0)
            data = data.assign(w=np.where(is_hard, 2, 1) * rng.lognormal(0, 0.5, len(data)))
            data = data[~is_hard | (rng.random(len(data)) < 0.5)]
            weights = data.w
        elif design == "clustered":  # a third of the records copy the first of their cluster
            groups = np.arange(len(data)) // CLUSTER
            data = data.iloc[np.where(rng.random(len(data)) < 0.33, CLUSTER * groups, data.index)]
        layers = mp.decompose(data.x, data.y, by=data.wave, weights=weights, n_modes=1)
        test = layers.change_test(draws=draws, groups=groups, seed=rng)
        found.append([test.p_value.item(), test.mode_p_value.item()])
    return np.array(found)


def main(n_runs: int = 1000) -> None:
    """Print the share of p-values at or under 5%: overall, and along the first mode."""
    warnings.simplefilter("ignore", mp.ModalprobWarning)
    for n, shape in SETTINGS:
        change = 30 / np.sqrt(n)
        for design in DESIGNS:
            alarms = np.mean(p_values(design, n, shape, 0, n_runs, 99) <= 0.05, axis=0)
            power = np.mean(p_values(design, n, shape, change, n_runs // 5, 99) <= 0.05, axis=0)
            print(f"{n:>6} {shape} {design:<12} false alarms {alarms}, power {power}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
