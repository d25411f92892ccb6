"""What protects a saved file: a checksum of its content, and the permissions that it had."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

_CHECKSUM = "modalprob_checksum"


def add_checksum(path: Path) -> None:
    """Record a checksum of all that a file holds.

    netCDF's own leave out text and attributes, and the index that says where the numbers are.
    """
    import h5netcdf

    # Taken from the file, since writing changes types and adds attributes.
    with xr.open_datatree(path, engine="h5netcdf", decode_cf=False, cache=False) as tree:
        checksum = _checksum({node.path[1:]: node.to_dataset() for node in tree.subtree})
    with h5netcdf.File(path, "r+") as file:
        file.attrs[_CHECKSUM] = checksum


def verify_checksum(groups: Mapping[str, xr.Dataset]) -> None:
    """Raise if the groups differ from those that were written. Older files have no checksum."""
    expected = groups[""].attrs.get(_CHECKSUM)
    if expected is not None and expected != _checksum(groups):
        raise ValueError("its content does not match its checksum")


def copy_permissions(old: Path, new: Path) -> None:
    """Give a file the owner, mode and access lists of the one that it will replace, if any."""
    if not old.exists():
        return
    if hasattr(os, "chown"):
        status = old.stat()
        with suppress(OSError):  # only a member may give a file to a group, and only root to a user
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    written = new.stat()
    with suppress(OSError):  # some file systems, such as FAT, have no permissions to set
        shutil.copystat(old, new)
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))


def _checksum(groups: Mapping[str, xr.Dataset]) -> str:
    """Digest the groups. Files hold the result, so what goes into it can never change."""
    content = {
        path: [_attributes(group.attrs), {name: _summary(v) for name, v in group.variables.items()}]
        for path, group in groups.items()
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _summary(variable: xr.Variable) -> list[Any]:
    values = variable.values
    if values.dtype.kind in "iuf":
        little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        content = [values.dtype.name, zlib.crc32(little_endian.data)]
    else:
        content = _plain(values)
    return [variable.dims, variable.shape, _attributes(variable.attrs), content]


def _attributes(attrs: Mapping[Any, Any]) -> dict[str, list[Any]]:
    # Tools that copy a file add a fill value, which reading ignores.
    return {name: _plain(v) for name, v in attrs.items() if name not in (_CHECKSUM, "_FillValue")}


def _plain(values: Any) -> list[Any]:
    """List values in a form that does not depend on the libraries that read them."""
    items = np.ravel(values).tolist()
    return [item.decode("utf-8", "replace") if isinstance(item, bytes) else item for item in items]
