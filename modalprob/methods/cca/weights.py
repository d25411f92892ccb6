"""Give a CCA's samples their survey weights, in memory or on Dask."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...inference.design import Sampling, read_design
from ...inputs.fields import Field
from ...inputs.records import AnySamples, Records
from ...inputs.sample import Sample
from ...inputs.samples import SampleMissing, check_missing, complete_samples


def with_weights(
    samples: AnySamples, weights: Any, missing: SampleMissing = "drop"
) -> tuple[AnySamples, Sample]:
    """Scale the weights of the complete samples to a mean of 1, and count those that have any.

    Samples that Dask holds have been read with their `weights` already.
    """
    if isinstance(samples, Records):
        check_missing(samples, len(complete := complete_samples(samples)), missing)
        weighted, _ = read_design(complete, Sampling(weights))
        n = int(np.count_nonzero(weighted.masses))
        return weighted, Sample.of_records(n, weighted.weights, len(samples) - len(complete))
    counts, n_missing, totals, norms = np.transpose(samples.add_up(_describe_weights))
    check_missing(samples, len(samples) - int(n_missing.sum()), missing)
    if not (n := int(counts.sum())):
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    mean = totals.sum() / n
    sample = Sample(n, float(np.sum((norms / mean) ** 2)), True, int(n_missing.sum()))
    census = replace(samples.census, sample=sample, total=n)
    return samples.then(partial(_divided, mean), census=census), sample


def _describe_weights(samples: Records[Field]) -> list[tuple[int, int, float, float]]:
    """Return one chunk's row: its samples with weight, those with gaps, Σw and √Σw²."""
    weights = complete_samples(samples).masses
    norm = np.hypot.reduce(weights, initial=0)  # the squares themselves may overflow
    return [(int(np.count_nonzero(weights)), len(samples) - len(weights), weights.sum(), norm)]


def _divided(mean: float, samples: Records[Field]) -> Records[Field]:
    return replace(samples, weights=samples.masses / mean)
