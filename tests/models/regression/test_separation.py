"""The warning about classes that a softmax can separate."""

import numpy as np
import pytest

import modalprob as mp

SIZES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


class TestSeparation:
    def test_penguins(self):
        data = mp.datasets.penguins()
        with pytest.warns(mp.DataWarning, match="separable.*'Adelie' from 'Chinstrap'"):
            mp.models.softmax(data[SIZES], data.species)
        assert mp.models.softmax(data[SIZES], data.sex).name == "softmax"

    def test_one_record_decides(self):
        s = np.random.default_rng(0).standard_normal((20_000, 3))
        y = s.sum(axis=1) > 0
        with pytest.warns(mp.DataWarning, match="False from True"):
            mp.models.softmax(s, y)
        y[np.argmin(np.abs(s - 0.2).sum(axis=1))] = False
        assert mp.models.softmax(s, y).name == "softmax"

    def test_a_zero_cell_of_a_saturated_model(self):
        with pytest.warns(mp.DataWarning, match="separable"):
            mp.models.softmax([0, 1], np.array([[5, 0], [3, 4]]))
