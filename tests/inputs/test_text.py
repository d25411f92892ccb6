"""One cell of text among numbers must be shown, since nobody finds it by eye."""

import re

import numpy as np
import pandas as pd
import pytest

import modalprob as mp

RNG = np.random.default_rng(0)
SIZE = pd.Series(RNG.integers(4, 100, 2000) / 4, name="size")
KIND = pd.Series(RNG.choice(list("abc"), 2000), name="kind")


@pytest.fixture(params=[("n/a", object), ("1,200", str), (" ", str), ("?", "string")], ids=str)
def spoilt(request):
    text, dtype = request.param
    return SIZE.astype(object).mask(SIZE.index == 50, text).astype(dtype), re.escape(repr(text))


@pytest.mark.parametrize(
    "call",
    [
        lambda s: mp.decompose(s, KIND, x_basis="spline"),
        lambda s: mp.decompose(SIZE, KIND, weights=s),
        lambda s: mp.decompose(SIZE, KIND).transform(x=s),
        lambda s: mp.decompose(pd.DataFrame({"a": SIZE, "b": s})),
        lambda s: mp.cca(s.to_frame(), SIZE),
    ],
)
def test_where_numbers_are_needed_the_error_shows_it(spoilt, call):
    with pytest.raises(TypeError, match=f"the text {spoilt[1]} among"):
        call(spoilt[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda s: mp.decompose(s, KIND),
        lambda s: mp.count(s, KIND),
        lambda s: mp.decompose_many({"size": s, "kind": KIND}, bases="dtype", n_modes=1),
    ],
)
def test_where_it_turns_numbers_into_labels_a_warning_shows_it(spoilt, call):
    with pytest.warns(mp.DataWarning, match=f"'size' has the text {spoilt[1]} among"):
        call(spoilt[0])


@pytest.mark.filterwarnings("error")
def test_labels_may_mix_numbers_and_text():
    ages = (SIZE // 1).astype(int).astype(str).replace("24", "24 or more")
    mp.count(ages, KIND)
    mp.decompose(ages, KIND, x_basis="categorical")
    mp.decompose(ages.astype("category"), KIND)
    mp.decompose(KIND.map({"a": "1", "b": "2", "c": "3+"}), SIZE)


def test_the_numbers_beside_it_still_find_their_bins(spoilt):
    modes = mp.decompose(SIZE, KIND, x_basis="bins")
    with pytest.raises(ValueError, match=f"Unknown labels of 'size': {spoilt[1]}\\. "):
        modes.transform(x=spoilt[0])
    found = modes.transform(x=spoilt[0], unseen="nan").dropna("record")
    assert np.array_equal(found, modes.transform(x=SIZE.drop(50)))


def test_a_word_for_a_gap_among_a_few_codes_is_shown():
    x, y = np.random.default_rng(0).integers(2, size=(2, 200))
    answers = pd.Series(y.astype(str), name="ill")
    with pytest.warns(mp.DataWarning, match="'ill' has the text 'n/a'"):
        mp.independence_test(x, answers.mask(answers.index == 3, "n/a"))
    mp.independence_test(x, answers.mask(answers.index < 40, "2 or more"))
