"""One pass of BIRCH with a single leaf: clusters of bounded radius."""

import numpy as np

from .jit import kernel


@kernel
def absorb(points: np.ndarray, radius: float, most: int) -> np.ndarray:
    """Return the centres, or none if there would be more than `most`.

    Each point joins the nearest cluster if its root-mean-square radius then stays within `radius`,
    and otherwise starts a new one.
    """
    n_dims = points.shape[1]
    centres = np.zeros((n_dims, most))  # by dimension, so that distances vectorise over centres
    sizes, scatters, distances = np.zeros(most), np.zeros(most), np.empty(most)
    n_centres = 0
    for point in points:
        distances[:n_centres] = 0
        for d in range(n_dims):
            value = point[d]
            for c in range(n_centres):
                distances[c] += (centres[d, c] - value) ** 2
        home, scatter = 0, np.inf
        if n_centres:
            home = int(np.argmin(distances[:n_centres]))
            scatter = scatters[home] + distances[home] * sizes[home] / (sizes[home] + 1)
        if scatter > radius**2 * (sizes[home] + 1):
            if n_centres == most:
                return np.empty((0, n_dims))
            home, scatter, n_centres = n_centres, 0.0, n_centres + 1
        sizes[home], scatters[home] = sizes[home] + 1, scatter
        for d in range(n_dims):
            centres[d, home] += (point[d] - centres[d, home]) / sizes[home]
    return centres[:, :n_centres].T.copy()
