"""Decompose 500 million records from Parquet, on two Dask workers of 2 GB each."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def usage(dask_worker: Any) -> tuple[float, float]:
    """Return a worker's peak memory and the traffic that other workers have sent it, in GB."""
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return peak / 1e9, dask_worker.transfer_incoming_bytes_total / 1e9


def measure(title: str, job: Callable[[], Any]) -> Any:
    """Print a row for a job on a new cluster."""
    workers = LocalCluster(2, 1, memory_limit="2GB", host="127.0.0.1", dashboard_address=None)
    with workers, Client(workers) as client:
        start = time.perf_counter()
        own_memory, result = harness.peak_memory(job)
        seconds = time.perf_counter() - start
        peaks, traffic = zip(*client.run(usage).values(), strict=True)
    figures = f"{max(peaks):.2f}", f"{own_memory / 1e3:.2f}", f"{sum(traffic):.1f}"
    harness.print_row([title, f"{seconds:.0f}", *figures])
    return result


def main() -> None:
    """Fit one table that is gathered, and one that is too large for a worker."""
    n_files = int(N_FILES * harness.arguments(__doc__).scale)
    mp.set_options(progress=False)
    warnings.simplefilter("ignore", mp.DegenerateModesWarning)
    harness.print_machine("dask", "pyarrow")
    harness.print_header("Work", "Seconds", "Worker, GB", "Client, GB", "Traffic, GB")
    for shape, partitions in (((10_000, 2_000), None), ((200_000, 50_000), 32)):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{seed}.parquet") for seed in range(n_files)]
            dask.compute([dask.delayed(write)(f, seed, shape) for seed, f in enumerate(files)])
            frame = dd.read_parquet(folder)
            fit = lambda: mp.decompose(frame.x, frame.y, n_modes=16, partitions=partitions)  # noqa: B023, E731
            modes = measure(f"{shape[0]:,} × {shape[1]:,}, partitions={partitions}", fit)
            print(f"{modes.n_iter} steps, σ₁ = {float(modes.sigma[0]):.4f}")


if __name__ == "__main__":
    main()
