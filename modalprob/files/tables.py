"""Alphabets and tables as groups of a file."""

from dataclasses import asdict

import numpy as np
import xarray as xr

from modalprob_kernels.csr import Csr

from ..inputs.rows import GivenRows
from ..inputs.sample import Sample
from ..labels.alphabet import Alphabet, Binning
from ..labels.codec import decode_labels, encode_labels
from ..sums.crosstab import Crosstab
from ..sums.table import Table
from . import storage

# One number each, since that is all that earlier readers take there.
_GIVEN_WITH_LABELS = "x_given_with_labels", "y_given_with_labels"


def alphabet_group(alphabet: Alphabet) -> xr.Dataset:
    """Start a variable's group with its name and labels."""
    variables = encode_labels(alphabet.labels, "label", alphabet.name)
    if alphabet.pooled is not None:
        variables |= encode_labels(alphabet.pooled, "pooled", alphabet.name)
    if alphabet.bins is not None:
        variables |= {str(k): v for k, v in alphabet.bins.to_dataset().variables.items()}
    return xr.Dataset(variables, attrs={"name": alphabet.name})


def read_alphabet(group: xr.Dataset) -> Alphabet:
    """Undo `alphabet_group`."""
    pooled = decode_labels(group, "pooled") if "pooled" in group.variables else None
    bins = Binning.from_dataset(group) if "bin_edges" in group else None
    return Alphabet(group.attrs["name"], decode_labels(group, "label"), pooled, bins)


def crosstab_groups(crosstab: Crosstab) -> storage.Groups:
    """Lay out a group for each variable's labels, and one for the table."""
    x, y = map(alphabet_group, crosstab.alphabets)
    return {"x": x, "y": y, "joint": table_group(crosstab)}


def table_group(crosstab: Crosstab) -> xr.Dataset:
    """Store a table as compressed sparse rows."""
    indptr, columns, values = crosstab.table.csr
    arrays = {"row_start": ("row", indptr), "column": ("cell", columns), "weight": ("cell", values)}
    has_labels = () if crosstab.given_rows is None else crosstab.given_rows.has_labels
    origin = dict(zip(_GIVEN_WITH_LABELS, map(int, has_labels), strict=False))
    return xr.Dataset(arrays, attrs=sample_attrs(crosstab.sample) | origin)


def read_crosstab(groups: storage.Groups) -> Crosstab:
    """Undo `crosstab_groups`. Kernels check no bounds, so the indices are checked here."""
    x, y = read_alphabet(groups["x"]), read_alphabet(groups["y"])
    group, shape = groups["joint"], (len(x), len(y))
    indptr = np.require(group["row_start"].values, np.int64, ["C", "W"])
    columns = np.require(group["column"].values, np.uint32, ["C", "W"])
    values = np.require(group["weight"].values, float, ["C", "W"])
    spans_cells = len(indptr) == len(x) + 1 and (indptr[0], indptr[-1]) == (0, len(values))
    has_valid_rows = spans_cells and (np.diff(indptr) >= 0).all()
    if not (has_valid_rows and (columns < len(y)).all() and (values > 0).all()):
        raise ValueError("the cells do not fit the labels")
    x_has, y_has = (group.attrs.get(name) for name in _GIVEN_WITH_LABELS)
    rows = None if x_has is None else GivenRows(has_labels=(bool(x_has), bool(y_has)))
    return Crosstab((x, y), Table(Csr(indptr, columns, values), shape), read_sample(group), rows)


def sample_attrs(sample: Sample) -> dict[str, float]:
    """Store what is known of the records."""
    facts = asdict(sample) | {"weighted": int(sample.weighted)}
    return {name: fact for name, fact in facts.items() if fact is not None}


def read_sample(group: xr.Dataset) -> Sample:
    """Undo `sample_attrs`."""
    facts = {name: np.asarray(fact).item() for name, fact in group.attrs.items()}
    counts = facts.get("n_records"), facts.get("sum_squared_weights")
    return Sample(*counts, bool(facts["weighted"]), facts["n_missing"], facts["pruned_weight"])
