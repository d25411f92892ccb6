"""Describe many series of codes along their steps.

A series is a row, and −1 is missing. It has `stride` records at each step: one for each of its
tracks, such as the latitudes that are reduced together with time.
"""

import numpy as np

from .jit import kernel

# A correlation within so many standard errors of white noise's is taken for zero.
_SIGNIFICANT = 2.5
# Lags are looked at while they are under this share of a track.
_LONGEST_LAG = 0.25


@kernel
def count_occupied(is_present: np.ndarray, n_steps: np.ndarray, n_tracks: np.ndarray) -> None:
    """Count the steps and the tracks that have a record. The axes are series, step and track."""
    _, length, stride = is_present.shape
    for i in range(len(is_present)):
        if stride == 1:
            n_steps[i] = is_present[i].sum()
            n_tracks[i] = n_steps[i] > 0
            continue
        n_steps[i] = n_tracks[i] = 0
        for step in range(length):
            n_steps[i] += is_present[i, step].any()
        for track in range(stride):
            n_tracks[i] += is_present[i, :, track].any()


@kernel
def find_varying_weights(
    codes: np.ndarray, weights: np.ndarray, stride: int, out: np.ndarray
) -> None:
    """Say of each series whether its weights change along any track, by more than rounding."""
    for i in range(len(codes)):
        out[i] = False
        for track in range(stride):
            least, most = np.inf, 0.0
            for t in range(track, codes.shape[1], stride):
                if codes[i, t] >= 0:
                    least, most = min(least, weights[i, t]), max(most, weights[i, t])
            out[i] |= least < (1 - 1e-6) * most


@kernel
def band_persistence(codes: np.ndarray, stride: int, edges: np.ndarray, out: np.ndarray) -> None:
    """Say how much each series resembles itself at the lags from each of `edges` up to the next.

    That is the larger of its codes' autocorrelation and Cohen's κ, as a mean over those lags, or 0
    if white noise could give it. Each track is closed up over its gaps, joined into a ring, and
    taken about its own mean.
    """
    n_bands, length = len(edges) - 1, codes.shape[1] // stride
    ring, sums = np.empty(2 * length + 1, np.uint32), np.zeros(2 * length + 1, np.int64)
    products, matches = np.empty(n_bands), np.empty(n_bands)
    for i in range(len(codes)):
        row = codes[i]
        counts = np.zeros(max(row.max(), 0) + 1, np.int64)
        products[:], matches[:] = 0, 0
        squares, mismatches, match_variance, longest = 0.0, 0.0, 0.0, 0
        for track in range(stride):
            n = 0
            for t in range(track, len(row), stride):
                ring[n] = row[t]
                n += row[t] >= 0
            if n == 0:
                continue
            counts[:] = 0
            for t in range(n):
                ring[n + t] = ring[t]
                counts[ring[t]] += 1
            for t in range(2 * n):
                sums[t + 1] = sums[t] + ring[t]
            mean, chance, triples = sums[n] / n, 0.0, 0.0
            for level in range(len(counts)):
                share = counts[level] / n
                squares += counts[level] * (level - mean) ** 2
                chance, triples = chance + share**2, triples + share**3
            mismatches += n * (1 - chance)
            match_variance += n * max(chance + chance**2 - 2 * triples, 0)
            longest = max(longest, n)
            for band in range(n_bands):
                first, stop = edges[band], edges[band + 1]
                if first < _LONGEST_LAG * n:
                    product, n_equal = _sum_over_lags(ring, sums, n, first, stop, counts)
                    products[band] += product / (stop - first) - n * mean**2
                    matches[band] += n_equal / (stop - first) - n * chance
        out[i] = 0
        if mismatches < 1e-6:
            continue
        n_present = (row >= 0).sum()
        for band in range(n_bands):
            width = edges[band + 1] - edges[band]
            # Tracks may be copies of one another, so they do not narrow the error.
            error = _SIGNIFICANT / np.sqrt(longest * width)
            correlation, kappa = products[band] / squares, matches[band] / mismatches
            correlation = abs(correlation) if width == 1 else correlation
            if correlation > error:
                out[i, band] = correlation
            if kappa > error * np.sqrt(match_variance * n_present) / mismatches:
                out[i, band] = max(out[i, band], kappa)
            elif correlation < -error:
                break  # the series has swung the other way: later lags show a cycle, not memory


@kernel
def _sum_over_lags(
    ring: np.ndarray, sums: np.ndarray, n: int, first: int, stop: int, window: np.ndarray
) -> tuple[float, int]:
    """Return the sum of the products of codes, and the number of equal pairs, at these lags."""
    window[:] = 0
    for t in range(first, stop):
        window[ring[t]] += 1
    leaving, entering, below, above = ring[first:], ring[stop:], sums[first:], sums[stop:]
    product, n_equal = 0.0, 0
    for t in range(n):
        product += ring[t] * (above[t] - below[t])
        n_equal += window[ring[t]]
        window[leaving[t]] -= 1
        window[entering[t]] += 1
    return product, n_equal
