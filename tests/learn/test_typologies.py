"""Types of records, against brute force, scikit-learn and repeated records."""

import pickle
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.cluster import KMeans

import modalprob as mp
from tests.support import assert_close

VOTERS = mp.datasets.anes96()[["selfLR", "ClinLR", "PID"]].rename(index="voter {}".format)
WEIGHTS = pd.Series(1 + np.arange(len(VOTERS)) % 3 * 2 * (VOTERS["PID"] > 3), VOTERS.index)


def types_of(frame=VOTERS, weights=None, **options):
    survey = mp.decompose_many(frame, n_modes=2, weights=weights, **options)
    return mp.learn.typology(survey, frame, n_clusters=4)


def test_a_small_case_has_the_best_of_all_partitions():
    frame = (VOTERS > 3).astype(int)
    survey = mp.decompose_many(frame, n_modes=2)
    counts = survey.transform(frame, scaling="principal").to_pandas().round(12).value_counts()
    points, mass = counts.index.to_frame().to_numpy(), counts.to_numpy() / len(frame)
    members = np.array(list(product(range(3), repeat=len(points))))[:, None] == np.c_[:3]
    between = np.sum((members * mass @ points) ** 2, axis=2) / (members @ mass).clip(1e-9)
    best = between.sum(axis=1).max() / survey.inertia.sum()
    assert_close(mp.learn.typology(survey, n_clusters=3)["explained"], best)


@pytest.mark.parametrize("scaling", ["principal", "standard"])
@pytest.mark.parametrize("options", [{}, {"bases": "ordinal"}, {"passive": [4]}])
def test_centres_are_weighted_means_and_each_record_has_the_nearest(options, scaling):
    survey = mp.decompose_many(VOTERS, n_modes=2, weights=WEIGHTS, **options)
    types = mp.learn.typology(survey, n_clusters=4, scaling=scaling)
    scores, labels = survey.transform(VOTERS, scaling=scaling), types["label"].to_series()
    sizes = WEIGHTS.groupby(labels).sum()
    sums = scores.to_pandas().mul(WEIGHTS, axis=0).groupby(labels).sum()
    assert_close(types["centre"], sums.div(sizes, axis=0))
    assert_close(types["share"], np.sort(sizes)[::-1] / sizes.sum())
    assert_close(((scores - types["centre"]) ** 2).sum("mode").argmin("cluster"), labels)


def test_weights_count_as_repeats_and_order_does_not_matter():
    weighted = types_of(weights=WEIGHTS)["label"].to_series()
    repeated = VOTERS.loc[VOTERS.index.repeat(WEIGHTS)].sample(frac=1, random_state=0)
    found = types_of(repeated)["label"].to_series()
    assert found.equals(weighted[found.index])
    assert not weighted.equals(types_of()["label"].to_series())


def test_kept_weights_follow_the_index_of_shuffled_records():
    survey = mp.decompose_many(VOTERS, n_modes=2, weights=WEIGHTS)
    types = mp.learn.typology(survey, VOTERS[::-1], n_clusters=4)
    xr.testing.assert_allclose(types.sel(record=VOTERS.index), types_of(weights=WEIGHTS))


def test_many_distinct_points_do_as_well_as_scikit_learn():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(15_000, 2)) @ rng.normal(size=(2, 4)))
    frame += rng.normal(size=frame.shape)
    survey = mp.decompose_many(frame, n_modes=2, bases="linear")
    scores = survey.transform(frame, scaling="principal").values
    theirs = 1 - KMeans(4, n_init=5, random_state=0).fit(scores).inertia_ / np.sum(scores**2)
    types = mp.learn.typology(survey, n_clusters=4)
    assert types["explained"] > theirs - 1e-3
    backwards = mp.learn.typology(survey, frame[::-1], n_clusters=4)
    assert_close(backwards["label"][::-1], types["label"])


def test_dropped_records_stay_in_place_and_the_labels_go_back_into_the_frame():
    frame = VOTERS.astype(float).rename_axis("cluster")
    frame.iloc[[3, 500], 1] = np.nan
    labels = types_of(frame)["label"]
    back = frame.assign(type=labels.to_series())
    assert back.index[back["type"].isna()].tolist() == ["voter 3", "voter 500"]
    assert_close(back["type"].dropna(), types_of(frame.dropna())["label"])
    assert mp.characterize(frame, by=labels).equals(mp.characterize(back, by="type"))
    assert types_of(frame, missing="passive")["label"].notnull().all()


def test_a_weighted_fit_without_its_weights_refuses():
    survey = pickle.loads(pickle.dumps(mp.decompose_many(VOTERS, n_modes=2, weights=WEIGHTS)))
    with pytest.raises(ValueError, match="typology needs the weights"):
        mp.learn.typology(survey, VOTERS, n_clusters=4)
    with pytest.raises(ValueError, match="not the data of this fit"):
        mp.learn.typology(survey, VOTERS, n_clusters=4, weights=np.ones(len(VOTERS)))
    found = mp.learn.typology(survey, VOTERS.assign(w=WEIGHTS), n_clusters=4, weights="w")
    xr.testing.assert_allclose(found, types_of(weights=WEIGHTS))


def test_what_cannot_be_served_is_refused():
    survey = mp.decompose_many(frame := (VOTERS > 3).astype(int), n_modes=2)
    for data, message in [
        (frame, "n_clusters can be at most 8"),
        (frame[:400], "not the data of this fit"),
        (frame + 5, "Unknown labels of 'selfLR'"),
        (dd.from_pandas(frame, 1), "typology needs the records in memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            mp.learn.typology(survey, data, n_clusters=9)
    for other in mp.decompose_many(frame, method="pairs"), mp.decompose(mp.datasets.caith()):
        with pytest.raises(TypeError, match=f"got {type(other).__name__}"):
            mp.learn.typology(other, frame, n_clusters=2)
