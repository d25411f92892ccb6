"""What marks a group, against FactoMineR, R's survey, and SciPy's hypergeometric law."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import modalprob as mp
from modalprob.inference.means import indicators
from tests.support import assert_close, shared

VOTERS = mp.datasets.anes96()
DESIGN = {
    "weights": 1 + VOTERS["age"] % 7 / 2,
    "groups": VOTERS.index // 8,
    "strata": VOTERS.index // 240,
}


def test_labels_match_catdes():
    (case,) = json.loads(shared("reference/typology.json").read_text())["cases"]
    tea = pd.read_csv(shared(f"data/{case['data']}"))
    marks = mp.characterize(tea[["where", "price", "how"]], by="where")
    for group, rows in case["catdes"].items():
        ours, theirs = marks[marks["group"] == group], pd.DataFrame(rows)
        assert (ours["variable"] + "=" + ours["label"]).tolist() == theirs["_row"].tolist()
        shares = ours[["of_label", "in_group", "overall"]]
        assert_close(100 * shares, theirs[["Cla/Mod", "Mod/Cla", "Global"]], 1e-8)
        assert_close(ours["test_value"], theirs["v.test"], 1e-8)
        assert_close(ours["p_value"], theirs["p.value"], 0, 1e-8)
    assert_close(marks["q_value"], stats.false_discovery_control(marks["p_value"]))


@pytest.mark.parametrize("bases", ["dtype", "linear"])
def test_a_quantity_matches_catdes(bases):
    marks = mp.characterize(VOTERS[["age"]], by=VOTERS["vote"], bases=bases)
    expected = [48.0865139949, 47.0434322034, 1.64804434756, 0.0993435711522]
    assert_close(marks.loc[1, ["in_group", "overall", "test_value", "p_value"]], expected, 1e-9)


def test_a_table_matches_descfreq():
    marks = mp.characterize(mp.datasets.housetasks()).query("group == 'Official'")
    assert marks["label"].tolist() == ["Alternating", "Husband", "Jointly", "Wife"]
    expected = [7.984770935758, 0.405909853118, -3.034416293460, -4.878639427186]
    assert_close(marks["test_value"], expected, 1e-9)


def test_tails_far_beyond_the_range_of_floats_are_exact():
    marks = mp.characterize(np.array([[9000, 1000], [1000, 9000]]))
    expected = stats.hypergeom.logsf(8999, 20_000, 10_000, 10_000)
    assert_close(stats.norm.logsf(marks["test_value"][0]), expected, 0, 1e-10)


def test_a_design_matches_svymean_of_the_centred_product():
    marks = mp.characterize(
        VOTERS[["educ", "age"]], by=VOTERS.vote, bases={"age": "spline"}, **DESIGN
    )
    found = marks.query("group == 1").set_index("label")["p_value"]
    expected = [0.0242141714617, 0.143410831488, 0.735550697820, 0.912994391697, 0.0477843188561]
    assert_close(found[[2, 3, 4, 5, None]], expected)
    assert found[1] > 0.0575272171632  # a rare label, whose variance is raised
    assert marks.attrs == {"design": "weights, groups, strata"}


def test_a_rare_label_that_misses_a_small_group_is_no_finding():
    frame = pd.DataFrame({"rare": np.arange(1000) < 10, "by": np.arange(1000) >= 950})
    marks = mp.characterize(frame, by="by", weights=np.linspace(1, 2, 1000))
    assert marks["p_value"].min() > 0.3


def test_copies_of_a_record_in_one_group_add_nothing():
    frame = VOTERS[["PID", "vote"]].assign(person=VOTERS.index)
    once = mp.characterize(frame, by="vote", groups="person")
    pd.testing.assert_frame_equal(
        mp.characterize(pd.concat([frame] * 3), by="vote", groups="person"), once
    )


@pytest.mark.parametrize("bases", [None, "dtype", "bins"])
def test_a_gap_counts_only_against_its_own_variable(bases):
    frame = VOTERS[["vote", "PID"]].assign(educ=VOTERS["educ"].mask(VOTERS["age"] > 60))
    marks = mp.characterize(frame, by="vote", bases=bases).drop(columns="q_value")
    for name in "PID", "educ":
        alone = mp.characterize(frame[["vote", name]].dropna(), by="vote", bases=bases)
        own = marks[marks["variable"] == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone.drop(columns="q_value"))
    with pytest.raises(ValueError, match=r"'educ' has \d+ missing"):
        mp.characterize(frame, by="vote", missing="raise")
    gaps = mp.characterize(frame, by="vote", missing="category").query("label != label")
    assert_close(gaps["overall"], [np.mean(VOTERS["age"] > 60)] * 2)


@pytest.mark.parametrize("design", [{}, DESIGN])
def test_what_does_not_vary_has_no_test(design):
    frame = pd.DataFrame({"label": "a", "number": 0.1, "blank": np.nan}, VOTERS.index)
    frame["of_one_group"] = (VOTERS["age"] / 7).where(VOTERS["vote"] == 1)
    marks = mp.characterize(frame, by=VOTERS["vote"], bases="dtype", **design)
    assert set(marks["variable"]) == {"label", "number", "of_one_group"}
    assert marks[["test_value", "q_value"]].isna().all(axis=None)


@pytest.mark.parametrize("blank", [np.nan, None, pd.NA])
@pytest.mark.parametrize("bases", [None, "dtype", "bins", "categorical"])
@pytest.mark.parametrize("design", [{}, DESIGN])
def test_a_column_without_values_has_no_rows(blank, bases, design):
    marks = mp.characterize(VOTERS[["vote"]].assign(s=blank), by="vote", bases=bases, **design)
    assert marks.empty
    assert "q_value" in marks


def test_indicators_refuse_a_code_without_a_column():
    assert indicators(np.array([-1, -1]), 0).nnz == 0
    with pytest.raises(ValueError, match="exceeds"):
        indicators(np.array([0, 2]), 2)


def test_many_groups_are_tested_at_once_or_refused_under_a_design():
    values, by = np.random.default_rng(0).normal(size=200_000), np.arange(200_000) // 100
    marks = mp.characterize({"x": values}, by=by)
    assert_close(marks["test_value"][7], np.corrcoef(values, by == 7)[0, 1] * np.sqrt(199_999))
    with pytest.raises(ValueError, match=r"2,000 groups.* at most 500"):
        mp.characterize({"x": values}, by=by, groups=by // 2)


def test_tuples_name_columns():
    frame = VOTERS[["vote", "PID"]].assign(w=DESIGN["weights"])
    found = mp.characterize(pd.concat({"q": frame}, axis=1), by=("q", "vote"), weights=("q", "w"))
    assert set(found["variable"]) == {("q", "PID")}
    assert_close(found["p_value"], mp.characterize(frame, by="vote", weights="w")["p_value"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (VOTERS, {"by": "party"}, "by= names 'party'"),
        (VOTERS, {"by": VOTERS["vote"] * 0}, "only one group"),
        (VOTERS, {"by": VOTERS["vote"][::-1]}, "indexes .* disagree"),
        (VOTERS, {"by": "vote", "groups": "educ", "strata": VOTERS.educ.clip(1, 2)}, "lonely="),
        (VOTERS[["vote"]], {"by": "vote"}, "no column to describe"),
        (VOTERS[["age"]], {"by": VOTERS.vote, "bases": mp.bases.Periodic(24)}, "periodic"),
        (VOTERS, {"by": VOTERS["age"] / 7}, "'by' is continuous"),
        (mp.decompose(mp.datasets.caith()), {}, "not a fit"),
        (VOTERS.astype(str), {}, "Without by="),
        (mp.datasets.caith() / 7, {}, "holds weights or shares"),
        (mp.datasets.caith(), {"groups": "eye"}, "groups= is for records"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mp.characterize(data, **options)
