"""Saved files: netCDF-4 groups under a format version. docs/files.md describes the layout."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import xarray as xr

from modalprob_kernels.csr import Csr

from .._version import __version__
from ..inputs.sample import Sample
from ..labels.alphabet import Alphabet, Binning
from ..labels.codec import decode_labels, encode_labels
from ..sums.table import Table

FORMAT_VERSION = 1
ROOT = ""

PathLike = str | os.PathLike[str]
Groups = dict[str, xr.Dataset]


def write(path: PathLike, kind: str, groups: Groups) -> None:
    """Write to a temporary name and then rename, so that a failure leaves no half-written file."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target.name}: there is no folder {target.parent}.")
    root = groups.get(ROOT, xr.Dataset()).assign_attrs(
        modalprob_format=FORMAT_VERSION, modalprob_version=__version__, modalprob_kind=kind
    )
    tree = xr.DataTree.from_dict({**groups, ROOT: root})
    checksums = {
        node.path: {
            name: {"fletcher32": True, "_FillValue": None}
            for name, variable in node.to_dataset(inherit=False).variables.items()
            if variable.dtype.kind in "iuf" and variable.ndim and variable.size
        }
        for node in tree.subtree
    }
    with tempfile.TemporaryDirectory(prefix=".modalprob-", dir=target.parent) as folder:
        draft = Path(folder, "draft.nc")
        tree.to_netcdf(draft, engine="h5netcdf", encoding=checksums)
        draft.replace(target)


def read(path: PathLike) -> tuple[str, Groups]:
    """Return the kind of result in a file, and its groups, in memory."""
    with (
        Path(path).expanduser().open("rb") as file,
        reporting_damage(path),
        xr.open_datatree(file, engine="h5netcdf", decode_cf=False, phony_dims="sort") as tree,
    ):
        attrs = tree.attrs
        version = attrs.get("modalprob_format")
        if version == FORMAT_VERSION:
            groups = {node.path[1:]: node.to_dataset().load() for node in tree.subtree}
            return attrs["modalprob_kind"], groups
    if version is None:
        raise ValueError(f"{path} was not saved by modalprob. Open it with xarray.")
    raise ValueError(
        f"{path} has format version {version}, from modalprob {attrs.get('modalprob_version')}. "
        f"It is newer than this modalprob, {__version__}, which reads up to version "
        f"{FORMAT_VERSION}: upgrade modalprob."
    )


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Turn whatever a broken file provokes into one error that names the file."""
    try:
        yield
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"{path} is cut short, damaged or not a netCDF-4 file ({type(error).__name__}: "
            f"{error}). Copy or save it again."
        ) from error


def alphabet_group(alphabet: Alphabet) -> xr.Dataset:
    """Start a variable's group with its name and labels."""
    variables = encode_labels(alphabet.labels, "label", alphabet.name)
    if alphabet.pooled is not None:
        variables |= encode_labels(alphabet.pooled, "pooled", alphabet.name)
    if alphabet.bins is not None:
        variables["bin_edges"] = xr.Variable("edge", alphabet.bins.edges)
        variables["bin_labels"] = xr.Variable("bin", alphabet.bins.labels)
    return xr.Dataset(variables, attrs={"name": alphabet.name})


def read_alphabet(group: xr.Dataset) -> Alphabet:
    """Undo `alphabet_group`."""
    is_binned = "bin_edges" in group
    return Alphabet(
        group.attrs["name"],
        decode_labels(group, "label"),
        decode_labels(group, "pooled") if "pooled" in group.variables else None,
        Binning(group["bin_edges"].values, group["bin_labels"].values) if is_binned else None,
    )


def table_group(table: Table, sample: Sample) -> xr.Dataset:
    """Store a table as compressed sparse rows."""
    indptr, columns, values = table.csr
    return xr.Dataset(
        {"row_start": ("row", indptr), "column": ("cell", columns), "weight": ("cell", values)},
        attrs=sample_attrs(sample),
    )


def read_table(group: xr.Dataset, shape: tuple[int, int]) -> tuple[Table, Sample]:
    """Undo `table_group`. Kernels check no bounds, so the indices are checked here."""
    indptr, columns, values = (
        np.require(group[name].values, dtype, ["C", "W"])
        for name, dtype in (("row_start", np.int64), ("column", np.uint32), ("weight", float))
    )
    if not (
        len(indptr) == shape[0] + 1
        and (indptr[0], indptr[-1]) == (0, len(values))
        and (np.diff(indptr) >= 0).all()
        and (columns < shape[1]).all()
        and (values > 0).all()
    ):
        raise ValueError("the cells do not fit the labels")
    return Table(Csr(indptr, columns, values), shape), read_sample(group)


def sample_attrs(sample: Sample) -> dict[str, float]:
    """Store what is known of the records."""
    facts = asdict(sample) | {"weighted": int(sample.weighted)}
    return {name: fact for name, fact in facts.items() if fact is not None}


def read_sample(group: xr.Dataset) -> Sample:
    """Undo `sample_attrs`."""
    facts = {name: np.asarray(fact).item() for name, fact in group.attrs.items()}
    return Sample(
        facts.get("n_records"),
        facts.get("sum_squared_weights"),
        bool(facts["weighted"]),
        facts["n_missing"],
        facts["pruned_weight"],
    )
