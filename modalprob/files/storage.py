"""Saved files: netCDF-4 groups under a format version. docs/files.md describes the layout."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import xarray as xr

from .._version import __version__
from ..labels.codec import label_format
from .integrity import add_checksum, copy_permissions, verify_checksum

# The newest format that this release reads. A file gets the oldest that can hold it.
FORMAT_VERSION = 3
# The attribute by which a group says that readers of older formats would misread it.
NEEDS_FORMAT = "modalprob_needs_format"
ROOT = ""

PathLike = str | os.PathLike[str]
Groups = dict[str, xr.Dataset]


def write(path: PathLike, kind: str, groups: Groups) -> None:
    """Write to a temporary name and then rename, so that a failure leaves no half-written file."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target.name}: there is no folder {target.parent}.")
    root = groups.get(ROOT, xr.Dataset()).assign_attrs(
        modalprob_format=least_version(groups), modalprob_version=__version__, modalprob_kind=kind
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
    with draft_of(target) as draft:
        tree.to_netcdf(draft, engine="h5netcdf", encoding=checksums)
        add_checksum(draft)


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """Yield a new file that replaces `target` if the block succeeds, and is removed if not."""
    # On Windows, a file from a temporary folder would keep that folder's owner-only permissions.
    draft = target.with_name(f".modalprob-{uuid4().hex}.tmp")
    draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)  # the old file may be private
    try:
        yield draft
        copy_permissions(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike) -> tuple[str, Groups]:
    """Return the kind of result in a file, and its groups, in memory."""
    with (
        Path(path).expanduser().open("rb") as file,
        reporting_damage(path),
        xr.open_datatree(file, engine="h5netcdf", decode_cf=False, phony_dims="sort") as tree,
    ):
        attrs = tree.attrs
        version = attrs.get("modalprob_format")
        if version in range(1, FORMAT_VERSION + 1):
            groups = {node.path[1:]: node.to_dataset().load() for node in tree.subtree}
            verify_checksum(groups)
            return attrs["modalprob_kind"], groups
    if version is None:
        raise ValueError(f"{path} was not saved by modalprob. Open it with xarray.")
    raise ValueError(
        f"{path} has format version {version}, from modalprob {attrs.get('modalprob_version')}. "
        f"It is newer than this modalprob, {__version__}, which reads up to version "
        f"{FORMAT_VERSION}: upgrade modalprob."
    )


def least_version(groups: Groups) -> int:
    """Return the oldest format version whose readers understand all that is in `groups`."""
    variables = (variable for group in groups.values() for variable in group.variables.values())
    declared = (group.attrs.get(NEEDS_FORMAT, 1) for group in groups.values())
    return max([*declared, *map(label_format, variables)])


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
