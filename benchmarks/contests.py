"""Find the fastest peer on a table, at the loosest setting that keeps every σ within 1e-6."""

import contextlib
import multiprocessing
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import modalprob as mp
import peers

ACCURACY = 1e-6
FORK = multiprocessing.get_context("fork")
notes: list[str] = []


class Contest(NamedTuple):
    """The fastest accurate peer on one table, with the `seconds` that it took to try."""

    n_modes: int
    name: str
    setting: Any
    seconds: float

    def ours(self, *data: Any) -> np.ndarray:
        """Return our σ."""
        return mp.decompose(*data, n_modes=self.n_modes).sigma.values

    def peer(self, counts: Any) -> np.ndarray:
        """Return the peer's σ."""
        return peers.SOLVERS[self.name][0](counts, self.n_modes, self.setting)

    def pipeline(self, x: Any, y: Any) -> np.ndarray:
        """Return the peer's σ, from records."""
        return self.peer(peers.scipy_count(x, y))


def choose_contest(title: str, counts: Any, n_modes: int, is_huge: bool = False) -> Contest:
    """Tune every solver. On a huge table only SciPy's compete, and our σ judge them."""
    sigma = mp.decompose(counts, n_modes=n_modes).sigma.values
    exact = sigma if is_huge else peers.scipy_sigma(counts, n_modes, 1e-4, "arpack")
    best, tried, n_too_loose = Contest(n_modes, "", None, np.inf), [], Counter()
    for name, (solve, settings) in peers.SOLVERS.items():
        if is_huge and "PACK" not in name:
            continue
        # A setting that float32 missed by far more than its rounding is too loose in float64 too.
        family = name.split()[0]
        for position in range(max(n_too_loose[family], is_huge), len(settings)):
            fit = partial(solve, counts, n_modes, setting := settings[position])
            seconds, error = _try(fit, exact, best.seconds)
            if error <= ACCURACY or seconds >= best.seconds:
                break
            if 10 * ACCURACY < error < np.inf:
                n_too_loose[family] = position + 1
        outcome = "" if error <= ACCURACY else "unfinished or inaccurate after "
        tried.append(f"{name} ({setting:g}) {outcome}{seconds:.3g} s")
        if error <= ACCURACY and seconds < best.seconds:
            best = Contest(n_modes, name, setting, seconds)
    own = "" if is_huge else f" Our error is {np.abs(sigma - exact).max():.0e}."
    notes.append(f"{title}, {n_modes} modes: {'; '.join(tried)}.{own}")
    return best


def _try(fit: Callable[[], np.ndarray], exact: np.ndarray, limit: float) -> tuple[float, float]:
    """Return the seconds and the error of a fit. A long one is stopped once it is past `limit`."""

    def run() -> None:
        start = time.perf_counter()
        with contextlib.suppress(np.linalg.LinAlgError):  # PROPACK ran out of steps
            found[1] = np.abs(fit() - exact).max()
        found[0] = time.perf_counter() - start

    found = FORK.Array("d", [limit, np.inf], lock=False)
    if 5 < limit < np.inf:
        child = FORK.Process(target=run)
        child.start()
        child.join(limit)
        child.kill()
    else:  # a child's fresh pages would slow a short fit
        run()
    return found[0], found[1]
