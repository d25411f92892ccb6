"""The table of labels, the means of waves, and their pictures."""

import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats.contingency import association

import modalprob as mp
from modalprob.methods.result import fit_of
from tests.support import assert_close, shared

VOTERS = mp.datasets.anes96()
FRAME = VOTERS[["selfLR", "ClinLR", "PID", "vote"]].assign(wave=VOTERS.index % 3)
WEIGHTS = 1 + VOTERS["age"] % 7 / 2
UNITS = {"groups": VOTERS.index // 8, "strata": VOTERS.index // 240}
KINDS = {
    "plain": (FRAME, {}),
    "passive": (FRAME, {"passive": [4]}),
    "ordinal": (FRAME, {"bases": "ordinal", "passive": {"PID": [3]}}),
    "gaps": (FRAME.assign(vote=FRAME["vote"].mask(VOTERS["age"] > 50)), {}),
    "curves": (FRAME.assign(age=VOTERS["age"] / 7), {}),
    "weighted": (FRAME, {"weights": WEIGHTS}),
}


def fit(kind):
    frame, options = KINDS[kind]
    return mp.decompose_many(frame, n_modes=2, supplementary=["vote", "wave"], **options)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_test_values_match_factominer():
    (case,) = json.loads(shared("reference/typology.json").read_text())["cases"]
    tea = pd.read_csv(shared(f"data/{case['data']}")).iloc[:, [*range(18), 19]]
    table = mp.decompose_many(tea, n_modes=2, supplementary="sex").category_table()
    theirs = pd.DataFrame(case["v_test"] + case["supplementary_v_test"]).set_index("_row")
    ours = table.set_index("label").loc[theirs.index, ["test_value_1", "test_value_2"]]
    assert_close(ours * np.sign(ours.values[0] * theirs.values[0]), theirs, 1e-8)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "weighted"])
def test_a_test_value_is_a_scaled_correlation_with_the_scores(kind):
    survey, frame = fit(kind), KINDS[kind][0]
    table, scores = survey.category_table(), survey.transform(frame).to_pandas()[2]
    assert_close(table[["contribution_1", "contribution_2"]].sum(), 1)
    assert not table.query("role != 'active'")["contribution_2"].any()
    for row in table.dropna(subset="mass").itertuples():
        has_label = frame[row.variable] == row.label
        correlation = scores.corr(has_label)
        assert_close(row.mass, has_label.mean())
        assert_close(row.test_value_2, correlation * np.sqrt(len(has_label) - 1))
        place = survey.coordinates(row.variable, scaling="principal").loc[row.label, 2]
        assert_close(row.coordinate_2, place)
        assert_close(row.cos2_2, correlation**2)


def test_gaps_of_a_supplementary_variable_count_as_one_more_label():
    scores = fit("plain").transform(FRAME).to_pandas()[1]
    is_asked = (scores < scores.quantile(0.1)) | (scores > scores.quantile(0.9))
    asked = FRAME.assign(vote=(scores > 0).where(is_asked), age=scores.where(is_asked))
    options = {"n_modes": 2, "supplementary": ["vote", "wave", "age"]}
    survey = mp.decompose_many(asked, **options)
    filled = mp.decompose_many(
        asked.assign(vote=asked["vote"].astype(str).fillna("nan")), **options
    )
    found, expected = (
        own.category_table().query("variable == 'vote'").select_dtypes("number").head(2)
        for own in (survey, filled)
    )
    assert_close(found, expected)
    assert_close(survey.squared_correlations("vote"), expected[["cos2_1", "cos2_2"]])
    between = scores[is_asked].groupby(asked["vote"]).transform("mean").var(ddof=0)
    assert_close(survey.correlation_ratios.loc["vote", 1], between * is_asked.mean())
    assert survey.correlation_ratios.max() < 1


def test_a_file_that_did_not_count_the_gaps_gives_no_wrong_cos2(tmp_path):
    survey = fit("gaps")
    type(survey)(replace(fit_of(survey), answered={})).save(tmp_path / "early.nc")
    loaded = mp.load(tmp_path / "early.nc")
    with pytest.warns(mp.ApproximationWarning, match="saved by an early release"):
        assert loaded.squared_correlations("vote").isnull().all()
    table = loaded.category_table(data=KINDS["gaps"][0])
    pd.testing.assert_frame_equal(table, survey.category_table(), atol=1e-9)


@pytest.mark.parametrize("blank", [np.nan, None, pd.NA])
def test_a_supplementary_variable_without_values_has_no_rows_and_no_means(blank):
    survey = mp.decompose_many(FRAME.assign(wave=blank), n_modes=2, supplementary="wave")
    for design in {}, UNITS:
        assert set(survey.category_table(**design)["variable"]) == set(FRAME) - {"wave"}
    assert "wave" not in [text.get_text() for text in survey.plot.categories().get_legend().texts]
    for tool in survey.mean_scores, survey.plot.categories, survey.plot.features:
        with pytest.raises(ValueError, match="'wave' is missing for every record"):
            tool("wave")


def test_tuples_name_columns():
    frame = pd.concat({"q": FRAME.assign(w=WEIGHTS, psu=UNITS["groups"])}, axis=1)
    names = {"supplementary": ("q", "wave"), "weights": ("q", "w")}
    survey = mp.decompose_many(frame.drop(columns=[("q", "vote"), ("q", "psu")]), **names)
    found = survey.mean_scores(("q", "wave"), data=frame, groups=("q", "psu"))
    assert_close(found["se"][:, :2], fit("weighted").mean_scores("wave", groups=frame.q.psu)["se"])
    assert len(survey.plot.records(frame, color=("q", "vote")).get_legend().texts) == 2


def test_a_continuous_variable_has_one_row_with_its_r_squared():
    survey, frame = fit("curves"), KINDS["curves"][0]
    (row,) = survey.category_table(n_modes=1).query("variable == 'age'").itertuples()
    alone = mp.decompose(frame["age"], survey.transform(frame).values[:, 0], y_basis="linear")
    assert_close(row.cos2_1, alone.sigma.item() ** 2, 1e-8)


def test_test_values_follow_the_design_as_in_r():
    table = fit("weighted").category_table(**UNITS).set_index(["variable", "label"])
    assert_close(
        abs(table.loc[("wave", 1), "test_value_1"]), stats.norm.isf(0.892138329987 / 2), 1e-8
    )
    with pytest.raises(ValueError, match="This fit has no weights"):
        fit("plain").category_table(weights=WEIGHTS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_fit_gives_the_same_table_or_says_what_it_lacks(kind, tmp_path):
    (survey := fit(kind)).save(tmp_path / "survey.nc")
    loaded, expected = mp.load(tmp_path / "survey.nc"), survey.category_table()
    frame, options = KINDS[kind]
    again = loaded.category_table(data=frame, weights=options.get("weights"))
    pd.testing.assert_frame_equal(again, expected, atol=1e-9)
    if kind in ("ordinal", "weighted"):
        with pytest.warns(mp.ApproximationWarning, match="need the records"):
            table = loaded.category_table()
        assert table["test_value_1"].isna().any()
        table = table.fillna(expected)
    else:
        table = loaded.category_table()
    pd.testing.assert_frame_equal(table, expected, atol=1e-9)


def test_means_of_waves_match_svyby():
    survey = fit("weighted")
    means = survey.mean_scores("wave", **UNITS).sel(mode=1)
    assert_close(means["estimate"], [-0.04087033146560, -0.00662151250992, 0.04814483750618])
    assert_close(means["se"], [0.0611616578907, 0.0556849700642, 0.0607684295195])
    assert_close(means["upper"], [0.0605558787724, 0.0857225421742, 0.1489189453515])


def test_changes_in_a_panel_are_paired_differences():
    later = FRAME.assign(PID=(FRAME["PID"] + (VOTERS["age"] < 30)).clip(0, 6))
    panel = pd.concat([FRAME.assign(wave="before"), later.assign(wave="after")])
    survey = mp.decompose_many(panel, n_modes=1, supplementary="wave")
    change = survey.mean_scores("wave", baseline="before", groups=panel.index)
    paired = stats.ttest_rel(*(survey.transform(wave).values[:, 0] for wave in (later, FRAME)))
    found = change.sel(wave="after", mode=1)
    assert_close([found["lower"], found["upper"]], paired.confidence_interval(0.9))
    assert not change.sel(wave="before").to_dataarray().any()


def test_a_lonely_stratum_is_compared_with_the_mean_of_all():
    groups, strata = VOTERS.index // 8, np.minimum(VOTERS.index // 8, 1)
    survey = fit("plain")
    scores = survey.transform(FRAME).to_pandas()[1]
    is_in = FRAME["wave"] == 0
    totals = ((scores - scores[is_in].mean()) * is_in / is_in.sum()).groupby(groups).sum()
    rest = totals[1:].var() * (len(totals) - 1)
    for lonely, variance in ("certainty", rest), ("adjust", rest + totals[0] ** 2):
        means = survey.mean_scores("wave", groups=groups, strata=strata, lonely=lonely)
        assert_close(means["se"][0, 0] ** 2, variance, 1e-14)


def test_means_that_cannot_be_estimated_are_named():
    with pytest.raises(ValueError, match="'age' is continuous"):
        fit("curves").mean_scores("age")
    with pytest.raises(ValueError, match="Unknown labels of 'wave': 7"):
        fit("plain").mean_scores("wave", baseline=7)
    with pytest.raises(ValueError, match=r"no variable 'educ'.* Fit again .* supplementary="):
        fit("plain").mean_scores("educ", data=VOTERS)
    with pytest.raises(TypeError, match=r"groups='educ' is a name.* data="):
        fit("plain").mean_scores("wave", groups="educ")
    with pytest.warns(mp.ApproximationWarning, match="rest on few groups"):
        assert fit("plain").mean_scores("wave", groups=FRAME["wave"])["lower"].isnull().all()


def test_the_path_has_the_means_and_their_intervals():
    means = (survey := fit("weighted")).mean_scores("wave")
    ax = survey.plot.path(means, modes=2)
    assert_close(ax.lines[-1].get_ydata(), means["estimate"].sel(mode=2))
    ends = np.array(ax.collections[0].get_segments())[..., 1]
    assert_close(ends, means[["lower", "upper"]].sel(mode=2).to_dataarray().T)
    ax = survey.plot.path(means, modes=(1, 2))
    assert_close(ax.lines[0].get_xydata(), means["estimate"])
    assert {text.get_text() for text in ax.texts} == {"0", "1", "2"}
    assert ax.get_legend().texts[0].get_text() == "90% confidence interval"


def test_a_lone_record_stays_visible_beside_thousands_and_a_key_gives_the_sizes():
    ax = fit("plain").plot.records(FRAME.iloc[[0] * 5000 + [1]])
    (most, least), key = ax.collections[0].get_sizes(), ax.get_legend()
    assert least >= 10
    assert [text.get_text() for text in key.texts] == ["1 record", "500 records", "5,000 records"]
    assert_close([mark.get_markersize() ** 2 for mark in key.legend_handles[::2]], [least, most])


@pytest.mark.parametrize("variables", [None, ["age", "PID"]])
def test_the_values_on_a_path_have_their_variables_name(variables):
    texts = [text.get_text() for text in fit("curves").plot.categories(variables).texts]
    assert sum(text.startswith("age: ") for text in texts) == 5


def test_a_number_has_its_variables_name_on_a_map_of_several():
    survey = mp.decompose_many(FRAME.assign(wave=FRAME["wave"] + 2000), supplementary="wave")
    assert "wave: 2001" in [text.get_text() for text in survey.plot.categories().texts]


def test_supplementary_variables_among_items_have_marks_of_their_own():
    items = (VOTERS[["selfLR", "ClinLR", "DoleLR", "PID", "educ"]] > 3).join(
        FRAME[["vote", "wave"]]
    )
    key = mp.decompose_many(items, supplementary=["vote", "wave"]).plot.categories().get_legend()
    assert [text.get_text() for text in key.texts] == ["False", "True", "vote", "wave"]
    assert len({tuple(mark.get_edgecolor()[0]) for mark in key.legend_handles[2:]}) == 2


def test_each_record_is_drawn_at_its_place_in_the_colour_of_its_type():
    survey = fit("plain")
    labels = mp.learn.typology(survey, n_clusters=3)["label"]
    ax = survey.plot.records(FRAME, color=labels)
    marks, keys = ax.collections[0], ax.get_legend().legend_handles
    for number, key in enumerate(keys):
        is_own = (marks.get_facecolors()[:, :3] == key.get_facecolor()[0, :3]).all(axis=1)
        scores = survey.transform(FRAME[labels.values == number], scaling="principal").values
        drawn = np.asarray(marks.get_offsets())[is_own]
        assert_close(np.unique(drawn, axis=0), np.unique(scores.round(9), axis=0))
    assert len(keys) == 3
    with pytest.raises(ValueError, match="disagree"):
        survey.plot.records(FRAME, color=FRAME["vote"][::-1])


@pytest.mark.parametrize("kind", ["plain", "passive", "ordinal", "curves"])
def test_only_cramers_v_has_that_name(kind):
    survey, is_plain = fit(kind), kind == "plain"
    assert ("Cram" in survey.associations.long_name) == is_plain
    assert ("η²" in survey.correlation_ratios.long_name) == is_plain
    if is_plain:
        assert_close(
            survey.associations[0, 1], association(pd.crosstab(FRAME.selfLR, FRAME.ClinLR))
        )
