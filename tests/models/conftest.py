"""Fixtures of the tests of PyMC models."""

from functools import partial

import pytensor
import pytest

import modalprob as mp
from modalprob.models.sampling.numpy_mode import uncompiled
from tests.support import weakened


@pytest.fixture
def adapters(caith):
    modes = mp.decompose(weakened(caith, 0.2), n_modes=2)
    data = mp.local.attributes(modes).simulate(30, 8)
    return {
        "softmax": partial(mp.models.softmax, modes.f, caith),
        "association": partial(mp.models.association, caith),
        "gaussian_mixture": partial(mp.models.gaussian_mixture, modes.f, caith),
        "attributes": partial(mp.models.attributes, modes, x=data.eye),
        "common_information": partial(mp.models.common_information, modes, x=data.eye, n_modes=2),
        "effect": partial(
            mp.models.effect, modes, x=data.eye, response=data.u[:, 0] + 0 * data["sample"]
        ),
    }


@pytest.fixture
def on_numpy(request):
    is_compiled = request.node.get_closest_marker("compiled") is not None
    with pytensor.config.change_flags(**{} if is_compiled else {"mode": uncompiled()}):
        yield
