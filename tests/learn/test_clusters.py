import numpy as np
import pytest
import xarray as xr
from sklearn.cluster import Birch, KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.mixture import GaussianMixture

import modalprob as mp
from tests.support import allow_empty_labels, assert_close, assert_described, sparse_records


@pytest.fixture(scope="module")
def planted():
    return mp.decompose(*sparse_records(60_000, (120, 90)), n_modes=5)


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_finds_planted_groups(planted, method):
    found = mp.learn.cluster(planted, "x", 6, method=method, n_typical=25)
    assert adjusted_rand_score(found["label"], found["x"] % 6) == 1
    assert_close(found["membership"].sum("cluster"), 1)
    assert (np.diff(found["share"]) <= 0).all()
    for number, typical in enumerate(found["typical"].values):
        assert set(typical[:20]) == set(found["x"].values[found["label"] == number])
        assert typical[20:].astype(str).tolist() == ["nan"] * 5
    assert_described(found)


def test_kmeans_is_weighted_by_mass():
    found = mp.learn.cluster(mp.decompose(mp.datasets.housetasks()), "task", 4, n_starts=30)
    peer = KMeans(4, n_init=30, random_state=0).fit(found["features"], sample_weight=found["mass"])
    assert adjusted_rand_score(found["label"], peer.labels_) == 1
    assert_close(found["centre"][found["label"]], peer.cluster_centers_[peer.labels_])


def test_the_mixture_is_that_of_the_records_themselves():
    x, y = sparse_records(3_000, (300, 12), n_groups=2)
    found = mp.learn.cluster(mp.decompose(x, y, n_modes=2), "x", 2, method="mixture")
    peer = GaussianMixture(2, covariance_type="tied", tol=1e-12, max_iter=9999, reg_covar=0)
    peer.set_params(means_init=found["centre"].values).fit(found["features"].sel(x=x))
    assert_close(found["membership"], peer.predict_proba(found["features"]), atol=0.01)


@allow_empty_labels
def test_symbols_without_records_are_left_out(caith):
    caith[1] = 0
    assert len(mp.learn.cluster(mp.decompose(caith), "x", 2)["label"]) == 3


def test_too_many_clusters_are_refused(modes):
    with pytest.raises(ValueError, match="at most 4"):
        mp.learn.cluster(modes, "x", 5)


def test_clusters_start_the_pymc_mixture(planted):
    import pymc as pm

    found = mp.learn.cluster(planted, "x", 6, method="mixture")
    centres = found["centre"][::-1]
    with pm.Model():
        mixture = mp.models.gaussian_mixture(
            found["features"], weights=found["mass"], n=120, start=centres
        )
    assert_close(mixture._training.moments.means, centres, atol=1e-6)


@pytest.fixture
def vectors():
    rng = np.random.default_rng(0)
    return rng.normal(size=(1500, 5)) + 3 * rng.integers(2, size=(1500, 5))


def test_the_codebook_is_scikit_learns_birch_with_one_leaf(vectors):
    codebook = mp.learn.quantize(vectors, radius=1.8)
    peer = Birch(threshold=1.8, branching_factor=5000, n_clusters=None).fit(vectors)
    assert_close(codebook.centres, peer.subcluster_centers_)
    nearest = pairwise_distances_argmin(vectors, peer.subcluster_centers_)
    np.testing.assert_array_equal(codebook.transform(vectors), nearest)
    shifted = mp.learn.quantize(vectors + 1e8, radius=1.8)
    np.testing.assert_array_equal(shifted.transform(vectors + 1e8), nearest)


def test_memberships_are_gaussian_and_keep_the_records_dims(vectors):
    field = xr.DataArray(
        vectors.reshape(30, 50, 5), {"time": np.arange(30)}, ("time", "at", "band")
    )
    codebook = mp.learn.quantize(field, radius=2)
    weights = np.exp(-((field - codebook.centres) ** 2).sum("band") / (2 * 1.5**2))
    shares = codebook.memberships(field, width=1.5)
    xr.testing.assert_allclose(shares, weights / weights.sum("code"))
    xr.testing.assert_equal(codebook.transform(field), shares.argmax("code"))


def test_quantize_refuses_gaps_and_too_many_codes(vectors):
    with pytest.raises(ValueError, match="more than 10 codes"):
        mp.learn.quantize(vectors, radius=0.1, max_codes=10)
    vectors[3, 2] = np.nan
    with pytest.raises(ValueError, match="1 vector"):
        mp.learn.quantize(vectors, radius=1)


def test_patches_keep_their_dimensions(vectors):
    flat = vectors[:, :4]
    patches = xr.DataArray(flat.reshape(-1, 2, 2), {"row": [5, 3]}, ("image", "row", "column"))
    codebook, plain = (
        mp.learn.quantize(patches, radius=2, dim="image"),
        mp.learn.quantize(flat, radius=2),
    )
    assert_close(codebook.centres.sel(row=[5, 3]).values.reshape(-1, 4), plain.centres)
    reordered = patches.sortby("row").transpose("column", "image", "row")
    np.testing.assert_array_equal(codebook.transform(reordered), plain.transform(flat))
    with pytest.raises(ValueError, match="dimensions"):
        codebook.transform(patches.isel(row=0))
