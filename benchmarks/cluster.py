"""Decompose 500 million records from Parquet, on two Dask workers of 2 GB each."""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import harness
import modalprob as mp
import workloads

RECORDS_PER_FILE = 5_000_000
N_FILES = 100


def write(path: Path, seed: int, shape: tuple[int, int]) -> None:
    """Write one file of planted records."""
    x, y = workloads.planted(RECORDS_PER_FILE, shape, seed=seed)
    pd.DataFrame({"x": x, "y": y}, dtype=np.int32).to_parquet(path)


def worker_peak() -> float:
    """Return the most memory that this process has held, in GB."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def traffic() -> float:
    """Return the GB that have passed over the loopback interface."""
    return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text()) / 1e9


def measure(folder: str, partitions: int | None) -> None:
    """Print a row for a fit on a new cluster."""
    frame = dd.read_parquet(folder)
    fit = partial(mp.decompose, frame.x, frame.y, n_modes=16, partitions=partitions)
    options = {"memory_limit": "2GB", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as own, Client(own) as client:
        start, sent = time.perf_counter(), traffic()
        memory, modes = harness.peak_memory(fit)
        seconds, sent = time.perf_counter() - start, traffic() - sent
        peak = max(client.run(worker_peak).values())
    symbols = f"{modes.px.size:,} × {modes.py.size:,}"
    figures = f"{seconds:.0f}", f"{peak:.2f}", f"{memory / 1e3:.2f}", f"{sent:.1f}"
    harness.print_row([symbols, str(partitions), str(modes.n_iter), *figures])


def main() -> None:
    """Fit one table that is gathered, and one that is too large for a worker."""
    n_files = int(N_FILES * harness.arguments(__doc__).scale)
    mp.set_options(progress=False)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)
    harness.print_machine("dask", "pyarrow")
    titles = "Labels", "partitions", "Steps", "Seconds", "Worker, GB", "Client, GB", "Traffic, GB"
    harness.print_header(*titles)
    for shape, partitions in (((5_000, 1_000), None), ((200_000, 50_000), 32)):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{seed}.parquet") for seed in range(n_files)]
            dask.compute([dask.delayed(write)(f, seed, shape) for seed, f in enumerate(files)])
            measure(folder, partitions)


if __name__ == "__main__":
    main()
