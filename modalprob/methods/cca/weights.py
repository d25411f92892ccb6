"""Give a CCA's samples their survey weights, in memory or on Dask."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...inference.design import Sampling, read_design
from ...inputs.fields import Field
from ...inputs.records import AnySamples, Census, Records
from ...inputs.sample import Sample
from ...inputs.samples import SampleMissing, check_missing, complete_samples


def with_weights(
    samples: AnySamples, weights: Any, missing: SampleMissing = "drop"
) -> tuple[AnySamples, Sample]:
    """Scale the weights of the complete samples to a mean of 1, and count those that have any.

    Samples that Dask holds have been read with their `weights` already.
    """
    if isinstance(samples, Records):
        complete = complete_samples(samples)
        check_missing(samples, len(complete), missing)
        weighted, _ = read_design(complete, Sampling(weights))
        sample = _count(weighted).sample
        return weighted, replace(sample, n_missing=len(samples) - len(complete))
    found = samples.add_up(_count)
    check_missing(samples, len(samples) - found.sample.n_missing, missing)
    if not (n := found.sample.n_records):
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    squares = (found.sample.sum_squared_weights or 0) * (n / found.total) ** 2
    sample = replace(found.sample, sum_squared_weights=squares)
    census = replace(samples.census, sample=sample, total=n)
    return samples.then(partial(_scaled, n / found.total), census=census), sample


def _count(samples: Records[Field]) -> Census:
    weights = complete_samples(samples).masses
    n_counted, n_missing = int(np.count_nonzero(weights)), len(samples) - len(weights)
    return Census([], Sample.of_records(n_counted, weights, n_missing), float(weights.sum()))


def _scaled(factor: float, samples: Records[Field]) -> Records[Field]:
    return replace(samples, weights=samples.masses * factor)
