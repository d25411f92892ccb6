"""On worker processes of a local cluster."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import modalprob as mp
from modalprob.sums.partitions import ScaledPartitions
from tests.support import assert_close, sparse_records


@pytest.fixture(scope="module")
def client():
    # Even with no dashboard the scheduler would take port 8787, which another cluster may hold.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    x, y = sparse_records(600_000, (900, 700))
    noise = np.random.default_rng(0).normal(size=(2, len(x))).round(2)
    frame = pd.DataFrame({"x": x, "y": y.astype(str), "u": x % 6 + noise[0], "v": y % 6 + noise[1]})
    folder = tmp_path_factory.mktemp("records")
    for i, start in enumerate(range(0, len(frame), 100_000)):
        frame[start : start + 100_000].to_parquet(folder / f"part.{i}.parquet")
    return frame, dd.read_parquet(folder)


def test_results_equal_those_in_memory(client, records):
    expected, actual = (mp.count(d.x, d.y).counts() for d in records)
    actual = actual.assign_coords(y=actual.y.values.astype(object))  # Dask's own type for text
    xr.testing.assert_equal(actual, expected)
    expected, actual = (mp.decompose_many(d[["x", "u", "v"]], n_modes=3).inertia for d in records)
    assert_close(actual, expected)
    expected, actual = (mp.cca(d[["u", "x"]], d[["v"]]) for d in records)
    assert_close(actual.sigma, expected.sigma)
    assert_close(
        actual.transform(y=records[1][["v"]]).compute(), expected.transform(y=records[0][["v"]])
    )


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_worker_killed_in_mid_fit_changes_nothing(client, records, monkeypatch):
    frame, lazy = records
    undisturbed = mp.decompose(lazy.x, lazy.y, n_modes=5, partitions=4)
    round_trip, killed, steps = ScaledPartitions.round_trip, [], []

    def with_a_death(table, block):
        steps.append(None)
        if len(steps) == 3:
            holder = next(iter(client.who_has(table._for_search[0]).values()))[0]
            killed.append(client.run(os.getpid)[holder])
            os.kill(killed[0], signal.SIGKILL)
        return round_trip(table, block)

    monkeypatch.setattr(ScaledPartitions, "round_trip", with_a_death)
    disturbed = mp.decompose(lazy.x, lazy.y, n_modes=5, partitions=4)
    assert len(steps) > 3
    assert killed[0] not in client.run(os.getpid).values()
    xr.testing.assert_identical(disturbed.to_dataset(), undisturbed.to_dataset())
    in_memory = mp.decompose(frame.x, frame.y, n_modes=5)
    assert_close(disturbed.sigma, in_memory.sigma, atol=1e-8)
    assert_close(disturbed.f, in_memory.f, atol=1e-3)
