import numpy as np
import pytest
from scipy import stats

import modalprob as mp
from tests.support import BUNDLED_TABLES, SOLVERS, assert_close, public_table, reference

TABLES = [*BUNDLED_TABLES, "smoke", "author"]


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", TABLES)
def test_correspondence_analysis(name, solver):
    r = reference("ca", name)
    modes = mp.decompose(public_table(name), solver=solver)
    signs = np.sign(np.sum(modes.f.values * r["row_standard"], axis=0))
    assert modes.joint.n_records == r["n"]
    assert_close(modes.sigma, r["singular_values"])
    assert_close(modes.summary()["inertia"], r["principal_inertias"])
    assert_close(modes.total_inertia, r["total_inertia"])
    assert_close(modes.inertia_share * r["total_inertia"], r["principal_inertias"])
    for variable, side in (("x", "row"), ("y", "col")):
        summary = modes.summary(variable)
        assert list(map(str, summary.index)) == r[f"{side}_labels"]
        assert_close(summary["mass"], r[f"{side}_masses"])
        assert_close(summary["inertia_share"] * modes.total_inertia, r[f"{side}_inertias"])
        assert_close(summary["quality"], 1)
        for scaling in ("standard", "principal"):
            points = modes.coordinates(variable, scaling=scaling)
            assert_close(points * signs, r[f"{side}_{scaling}"])
        assert_close(np.linalg.norm(points, axis=1), r[f"{side}_chi_distances"])
        assert_close(modes.contributions(variable), r[f"{side}_contributions"])
        assert_close(modes.squared_correlations(variable), r[f"{side}_cos2"])


@pytest.mark.parametrize("name", TABLES)
def test_shares_do_not_depend_on_how_many_modes_are_kept(name):
    r = reference("ca", name)
    modes = mp.decompose(public_table(name), n_modes=1)
    assert_close(modes.total_inertia, r["total_inertia"])
    assert_close(modes.squared_correlations("x"), np.array(r["row_cos2"])[:, :1])


@pytest.mark.parametrize("scaling", ["standard", "principal"])
def test_supplementary_symbols(scaling):
    r = reference("ca_supplementary", "children")
    table = mp.datasets.children(supplementary=True)
    modes = mp.decompose(table[:14, :5])
    signs = np.sign(np.sum(modes.f.values * r["row_standard"][:14], axis=0))
    assert_close(modes.project(x=table[:, :5], scaling=scaling) * signs, r[f"row_{scaling}"])
    assert_close(modes.project(y=table[:14], scaling=scaling) * signs, r[f"col_{scaling}"])


@pytest.mark.parametrize("name", TABLES)
def test_chi_squared_and_information(name):
    r = reference("chisq", name)
    modes = mp.decompose(public_table(name), n_modes=1)
    n, information = modes.joint.n_records, modes.joint._sums.table.mutual_information()
    assert_close(n * modes.total_inertia, r["chi2"])
    assert_close(n * modes.reconstruct(n_modes=0), r["expected"])
    assert_close(information, r["mutual_information_nats"])
    assert_close(2 * n * information, r["g2"])
    assert_close(stats.chi2.sf(n * modes.joint.total_inertia, r["df"]), r["chi2_p_value"])
