import anndata
import numpy as np
import pytest
from scipy import sparse

import modalprob as mp
from tests.methods.fits import allow_doubts
from tests.support import assert_close, assert_described

COUNTS, CELLS = mp.datasets.pbmc()
COUNTS = COUNTS[(COUNTS > 0).sum().nlargest(60).index][:120].rename_axis(index=None, columns=None)
CELLS = CELLS[:120].assign(donor=list("abc") * 40, depth=COUNTS.sum(axis=1) * 1.0)
EXPECTED = mp.decompose(COUNTS, batch=CELLS.donor, given=CELLS.depth, n_modes=3)
NAMES = {"batch": "donor", "given": "depth", "n_modes": 3}


def cells(kind=sparse.csr_matrix):
    values = kind(COUNTS.to_numpy(np.float32))
    return anndata.AnnData(values, obs=CELLS.copy(), var=COUNTS.columns.to_frame()[[]])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, np.asarray])
def test_names_counts_and_columns_are_read(kind):
    modes = mp.decompose(cells(kind), **NAMES)
    assert modes.dims == ("cell", "gene")
    assert_described(modes.g)
    assert_close(modes.f.sel(cell=COUNTS.index.values), EXPECTED.f)
    assert_close(modes.project(x=cells(kind)[::2]), EXPECTED.f[::2])


def test_a_layer_keeps_the_columns_of_obs():
    data = cells(np.asarray)
    data.layers["counts"], data.X = data.X.copy(), np.log1p(data.X)
    data.uns["log1p"] = {"base": None}
    assert_close(mp.decompose(mp.Joint.from_table(data, layer="counts"), **NAMES).g, EXPECTED.g)
    with pytest.warns(mp.DataWarning, match="has been logged.*'counts'"):
        mp.Joint.from_table(data)
    del data.uns["log1p"]
    data.X = data.X - 1
    with pytest.raises(ValueError, match="raw counts.*layers are 'counts'"):
        mp.decompose(data)
    with pytest.raises(ValueError, match="no layer 'raw'"):
        mp.Joint.from_table(data, layer="raw")


@allow_doubts
def test_tools_and_maps_find_columns_of_obs():
    modes = mp.decompose(cells(), n_modes=2)
    named, given = (mp.bootstrap(modes, groups=own, draws=5) for own in ("type", CELLS.type))
    assert_close(named.sigma, given.sigma)
    assert_close(mp.bootstrap(modes, groups="type", draws=5, data=cells()).sigma, given.sigma)
    assert len(modes.plot.biplot(color="donor").get_legend().get_texts()) == 3


def test_annotate_matches_by_name_and_can_be_saved(tmp_path):
    modes, data = mp.decompose(cells()[:, 1:], **NAMES), cells()[::-1].copy()
    modes.annotate(data)
    data.write_h5ad(tmp_path / "cells.h5ad")
    data = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert_close(data.obsm["X_modal"], modes.coordinates("cell", scaling="principal")[::-1])
    assert_close(data.varm["modal"], np.vstack([np.zeros(3), modes.g]))
    assert_close(data.uns["modal"]["sigma"], modes.sigma)


def test_annotate_changes_nothing_if_a_cell_was_not_fitted():
    with pytest.raises(ValueError, match="lacks 1 row"):
        mp.decompose(cells()[1:], n_modes=2).annotate(data := cells())
    assert not any([data.obsm, data.varm, data.uns])


def test_repeated_names_and_backed_files_are_refused(tmp_path):
    (data := cells()).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(ValueError, match="to_memory"):
        mp.decompose(backed)
    backed.file.close()
    data.var_names = ["gene"] * 60
    with pytest.raises(ValueError, match="var_names_make_unique"):
        mp.decompose(data)


@pytest.mark.parametrize(
    "call", [mp.decompose, mp.count, mp.cca, mp.dependence, mp.ace, mp.independence_test]
)
def test_it_is_no_variable_of_records(call):
    with pytest.raises(TypeError, match="An AnnData is read as a table"):
        call(cells(), CELLS.type)


def test_a_column_that_is_named_like_a_dimension_is_ambiguous():
    data = cells()
    data.obs["gene"] = data.obs["type"]
    with pytest.raises(ValueError, match="both a dimension .* groups='y'"):
        mp.bootstrap(data, groups="gene")
    with pytest.raises(ValueError, match="no 'donr'.*'type', 'donor'"):
        mp.bootstrap(data, groups="donr")


def test_new_cells_that_lack_many_genes_get_a_warning():
    with pytest.warns(mp.DataWarning, match="lack labels of 'gene'"):
        mp.decompose(cells(), n_modes=2).project(x=cells()[:, 30:])
