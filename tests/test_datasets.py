import pytest

import modalprob as mp


@pytest.mark.parametrize("name", sorted(set(mp.datasets.__all__) - {"mnist", "movielens"}))
def test_every_data_set_credits_its_source(name):
    data = getattr(mp.datasets, name)()
    for part in data if isinstance(data, tuple) else [data]:
        assert len(part.attrs["source"]) > 10


def test_austen_pairs_stay_within_a_novel():
    text = mp.datasets.austen()
    titles = text.to_dataframe().groupby("novel", sort=False).word.first()
    assert titles.tolist() == ["sense", "pride", "mansfield", "emma", "northanger", "persuasion"]
    pairs = mp.datasets.austen_pairs(window=2)
    assert pairs.sizes["pair"] == 2 * (2 * text.sizes["position"] - 6 * 3)
    counts = pairs.modal.count("word", "context").to_sparse()
    assert (counts != counts.T).nnz == 0
