import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modalprob as mp
from tests.support import assert_close, assert_described, reference, shared

PENGUINS = mp.datasets.penguins().to_dataframe()


def survey(n=500, levels=(3, 4, 2, 6), seed=0):
    rng = np.random.default_rng(seed)
    trait = rng.standard_normal(n)
    columns = {}
    for name, k in zip("abcdefgh", levels, strict=False):
        ranks = pd.Series(trait + rng.standard_normal(n)).rank(pct=True)
        columns[name] = [f"{name}{level}" for level in np.ceil(ranks * k).astype(int)]
    return pd.DataFrame(columns)


def one_hot_inertias(frame, weights=None):
    """Correspondence analysis of the indicator matrix."""
    z = pd.get_dummies(frame.astype(str)).to_numpy(float)
    p = z * (np.ones(len(z)) if weights is None else weights)[:, None]
    p /= p.sum()
    expected = np.outer(p.sum(axis=1), p.sum(axis=0))
    return np.linalg.svd((p - expected) / np.sqrt(expected), compute_uv=False) ** 2


def stacked(modes, array_of):
    parts = {name: array_of(name).to_pandas() for name in modes.variables}
    return pd.concat(part.rename(lambda v, n=name: f"{n}:{v}") for name, part in parts.items())


def assert_same(first, second, atol=1e-10):
    assert_close(first.summary().iloc[:, 0], second.summary().iloc[:, 0], atol)
    for name in first.variables:
        xr.testing.assert_allclose(first.features[name], second.features[name], atol=atol)


@pytest.mark.parametrize("inertia", ["indicator", "burt", "adjusted"])
@pytest.mark.parametrize("name", ["wg93", "tea"])
def test_matches_r(name, inertia, engine):
    r = reference("mjca", f"{name}_{inertia}")
    modes = mp.decompose_many(pd.read_csv(shared(f"data/{r['data']}"), dtype=str)[r["variables"]])
    k, summary = len(r["principal_inertias"]), modes.summary(inertia=inertia)
    assert_close(summary["inertia"][:k], r["principal_inertias"], 1e-9)
    assert_close(summary["inertia"][k:], 0, 0)
    assert_close(summary["share"][:k], r["explained"], 1e-9)
    assert_close(summary.attrs["total_inertia"], r["total_inertia"], 1e-9)

    def ours(array_of):
        return stacked(modes, array_of).loc[r["category_labels"]].to_numpy()[:, :n_shown]

    n_shown = np.shape(r["category_standard"])[1]
    signs = np.sign((ours(modes.coordinates) * r["category_standard"]).sum(axis=0))
    assert_close(ours(modes.coordinates) * signs, r["category_standard"], 1e-9)
    principal = ours(lambda v: modes.coordinates(v, scaling="principal", inertia=inertia))
    assert_close(principal * signs, r["category_principal"], 1e-9)
    if inertia == "indicator":
        assert_close(ours(modes.contributions), r["category_contributions"], 1e-9)
        assert_close(ours(modes.squared_correlations), r["category_cos2"], 1e-9)
        data = pd.read_csv(shared(f"data/{r['data']}"), dtype=str)
        records = modes.transform(data, scaling="principal")[:, :2]
        assert_close(records * signs[:2], r["record_principal"], 1e-9)


def test_is_correspondence_analysis_of_the_indicators(engine):
    frame, weights = survey(), np.random.default_rng(1).random(500)
    modes = mp.decompose_many(frame, weights=weights)
    assert modes.n_modes == 11
    assert_close(modes.inertia, one_hot_inertias(frame, weights)[:11])
    assert_close(modes.total_inertia, modes.inertia.sum())
    records = modes.transform(frame).values
    assert_close(records.T * weights @ records / weights.sum(), np.eye(11))
    assert_close(sum(modes.contributions(name).sum(name) for name in frame), 1)
    for array in (modes.inertia, modes.tied, modes.contributions("a"), modes.transform(frame)):
        assert_described(array)


@pytest.mark.parametrize("solver", ["krylov", "ace"])
def test_large_alphabets_and_iterative_solvers(solver, engine):
    frame = survey(3000, (90, 70, 5))
    modes = mp.decompose_many(frame, n_modes=2, solver=solver, tol=1e-9)
    assert_same(modes, mp.decompose_many(frame, n_modes=2, solver="direct"), 1e-6)
    assert_close(modes.inertia, one_hot_inertias(frame)[:2])


def test_two_variables_give_the_modes_of_their_table():
    air = mp.datasets.airquality()[["Temp", "Wind", "Month"]]
    for names, bases in [(("Wind", "Month"), {}), (("Temp", "Wind"), {"Temp": "spline"})]:
        pair = air.modal.decompose(*names, n_modes=2, x_basis=bases.get(names[0]))
        joint = air.modal.decompose_many(*names, n_modes=2, bases=bases)
        assert_close(2 * joint.inertia - 1, pair.sigma)
        assert_close(abs(joint.features[names[0]]), abs(pair.f), 1e-8)


def test_linear_bases_give_principal_components():
    numbers = PENGUINS.select_dtypes(float).dropna()
    modes = mp.decompose_many(numbers, bases="linear")
    assert_close(modes.inertia * numbers.shape[1], np.linalg.eigvalsh(numbers.corr())[::-1])


def test_supplementary_symbols_sit_at_the_mean_of_their_records(engine):
    frame = survey().assign(size=np.linspace(0, 1, 500) ** 2)
    frame.loc[::7, ["d", "size"]] = np.nan
    modes = mp.decompose_many(frame, supplementary=["d", "size"], bases={"size": "linear"})
    assert modes.supplementary == ("d", "size")
    assert_same(mp.decompose_many(frame[["a", "b", "c"]]), modes)
    records = modes.transform(frame).to_pandas()
    assert_close(modes.coordinates("d", scaling="principal"), records.groupby(frame["d"]).mean())
    assert_close(modes.contributions("d"), 0, 0)
    known = frame["size"].notna()
    line = np.polyfit(frame["size"][known], records[known][1], 1)
    on_line = modes.coordinates("size", scaling="principal").sel(mode=1)
    assert_close(on_line, np.polyval(line, on_line["size"].values))


def test_pairs_are_the_strongest_of_every_table(engine):
    frame = survey()
    fits = {(x, y): mp.decompose(frame[x], frame[y]) for x, y in itertools.combinations(frame, 2)}
    ranked = sorted(
        (-sigma, pair, i)
        for pair, fit in fits.items()
        for i, sigma in enumerate(fit.sigma.values[:2])
    )[:8]
    modes = mp.decompose_many(frame, method="pairs", n_modes=8, per_pair=2)
    assert_close(modes.sigma, [-sigma for sigma, *_ in ranked])
    assert list(zip(modes.summary()["x"], modes.summary()["y"], strict=True)) == [
        pair for _, pair, _ in ranked
    ]
    for ours, (_, (x, y), i) in zip(modes.transform(frame).values.T, ranked, strict=True):
        fit = fits[x, y]
        assert_close(ours, (fit.transform(x=frame[x]) + fit.transform(y=frame[y]))[:, i])


def test_pairs_too_large_for_a_dense_block(monkeypatch):
    frame = survey(3000, (40, 30, 20))
    expected = mp.decompose_many(frame, method="pairs", n_modes=5)
    monkeypatch.setattr("modalprob.methods.many.blocks._MOST_DENSE_CELLS", 1)
    assert_same(mp.decompose_many(frame, method="pairs", n_modes=5), expected)


def test_the_form_of_the_data_changes_nothing():
    frame = survey()
    expected = mp.decompose_many(frame)
    counted = frame.value_counts().reset_index()
    spare = pd.CategoricalDtype(["a1", "a2", "a3", "unused"])
    assert_same(mp.decompose_many(counted, weights="count"), expected)
    assert_same(mp.decompose_many(frame.to_xarray()), expected)
    assert_same(mp.decompose_many(frame.to_dict("list")), expected)
    assert_same(mp.decompose_many(xr.DataArray(frame)), expected)
    assert_same(mp.decompose_many(frame.iloc[::-1, ::-1]), expected)
    assert_same(mp.decompose_many(frame.convert_dtypes(dtype_backend="pyarrow")), expected)
    assert_close(mp.decompose_many(frame.astype({"a": spare})).inertia, expected.inertia)
    assert_close(mp.decompose_many(frame.to_numpy()).inertia, expected.inertia)


def test_missing_values():
    frame = survey()
    frame.loc[::9, "b"] = None
    assert_same(mp.decompose_many(frame), mp.decompose_many(frame.dropna()))
    assert "56" in repr(mp.decompose_many(frame))
    own = mp.decompose_many(frame, missing="category")
    assert_close(own.inertia, mp.decompose_many(frame.fillna("gap")).inertia)
    assert own.transform(frame).notnull().all()
    assert mp.decompose_many(frame).transform(frame)[::9].isnull().all()
    with pytest.raises(ValueError, match="'b' has 56 missing"):
        mp.decompose_many(frame, missing="raise")


def test_unseen_labels():
    frame = survey()
    modes, new = mp.decompose_many(frame), frame[:2].assign(a=["new", "a1"])
    with pytest.raises(ValueError, match="new"):
        modes.transform(new)
    others = sum(modes.features[name].sel({name: new[name][0]}).values for name in "bcd")
    assert_close(modes.transform(new, unseen="zero", scaling="principal")[0], others / 4)
    with pytest.raises(ValueError, match="lacks 'a'"):
        modes.transform(new.drop(columns="a"))


def test_gridded_records_keep_their_dimensions():
    grid = survey(600).set_index(
        pd.MultiIndex.from_product([range(20), range(30)], names=["t", "s"])
    )
    scores = mp.decompose_many(grid.to_xarray()).transform(grid.to_xarray())
    assert scores.dims == ("t", "s", "mode")
    assert_close(scores.values.reshape(600, -1), mp.decompose_many(grid).transform(grid))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_modes": 12}, "at most 11"),
        ({"supplementary": "z"}, "names 'z'"),
        ({"supplementary": ["a", "b", "c"]}, "two active variables"),
        ({"bases": {"z": "bins"}}, "names 'z'"),
        ({"weights": "z"}, "names 'z'"),
        ({"per_pair": 2}, "per_pair= cannot"),
        ({"method": "pairs", "supplementary": "a"}, "supplementary= cannot"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mp.decompose_many(survey(), **options)


def test_bad_data():
    with pytest.raises(ValueError, match="are constant: 'b'"):
        mp.decompose_many({"a": [1, 2], "b": [1, 1]})
    with pytest.raises(TypeError, match="got a list"):
        mp.decompose_many([[1, 2], [2, 1]])
    with pytest.raises(ValueError, match="bases=\\{'size': 'categorical'\\}"):
        mp.decompose_many(survey().assign(size=np.arange(500.0)))
    with pytest.warns(mp.DataWarning, match="identifier"):
        mp.decompose_many(survey(60).assign(id=range(60)), n_modes=2)


@pytest.mark.parametrize("options", [{"supplementary": "island"}, {"method": "pairs"}])
def test_saves_and_loads(options, tmp_path):
    data = PENGUINS[["species", "island", "sex", "bill_length_mm", "bill_depth_mm"]]
    modes = mp.decompose_many(data, n_modes=4, bases={"bill_depth_mm": "bins"}, **options)
    modes.save(tmp_path / "many.nc")
    loaded = mp.load(tmp_path / "many.nc")
    assert repr(loaded) == repr(modes)
    assert_same(loaded, modes, 0)
    xr.testing.assert_identical(loaded.transform(data), modes.transform(data))


def test_labels_stay_text():
    modes = mp.decompose_many(survey().rename(columns={"a": "<b>$\\x$"}).replace("b1", "$\\y$"))
    assert "<b>$" not in modes._repr_html_()
    modes.plot.categories().figure.canvas.draw()
    modes.plot.features("b").figure.canvas.draw()


def test_the_map_shows_principal_coordinates():
    modes = mp.decompose_many(survey(), supplementary="d")
    ax = modes.plot.categories(["a", "d"], modes=(1, 3), inertia="burt")
    for name, points in zip("ad", ax.collections[::2], strict=True):
        expected = modes.coordinates(name, scaling="principal", inertia="burt").sel(mode=[1, 3])
        assert_close(points.get_offsets(), expected)
    heights = [bar.get_height() for bar in modes.plot.spectrum(inertia="burt").patches]
    assert_close(heights, modes.inertia**2)


def test_among_many_variables_the_labels_name_the_important_ones():
    noise = pd.DataFrame(np.random.default_rng(1).integers(2, size=(500, 30))).add_prefix("noise")
    modes = mp.decompose_many(noise.join(survey()), n_modes=2)
    ax = modes.plot.categories(n_labels=4)
    assert sorted(text.get_text().partition(":")[0] for text in ax.texts) == list("abcd")
    with pytest.raises(ValueError, match="variables is empty"):
        modes.plot.categories([])


def test_one_supplementary_name_may_be_any_label():
    waves = survey().set_axis(pd.date_range("2000", periods=4), axis=1)
    modes = mp.decompose_many(waves, n_modes=2, supplementary=waves.columns[-1])
    assert modes.supplementary == (waves.columns[-1],)
