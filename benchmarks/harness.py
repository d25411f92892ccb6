"""Timing and reporting that the benchmarks share."""

import argparse
import ctypes
import gc
import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

DATA = Path(__file__).parents[2] / "shared/data"


def arguments(description: str | None, parts: Sequence[str] = ()) -> argparse.Namespace:
    """Read the options that every benchmark takes, and which of its `parts` to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--repeats", type=int, default=3, help="timings to take the best of")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the synthetic workloads")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def best_times(jobs: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Time the jobs in turn, so that a drift in the machine's speed affects all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(repeats):
        for name, job in jobs.items():
            time.sleep(0.2)  # lets the last job's BLAS threads stop spinning
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def peak_memory(job: Callable[[], Any]) -> tuple[float, Any]:
    """Return the megabytes by which a job raises resident memory, and its result. Needs Linux."""

    def megabytes(field: str) -> float:
        status = Path("/proc/self/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, result = megabytes("VmRSS"), job()
    return megabytes("VmHWM") - before, result


def print_machine(*packages: str) -> None:
    """Say what the figures were measured on."""
    names = ", ".join(f"{name} {version(name)}" for name in packages)
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {names}"
    )


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(cells: Sequence[str]) -> None:
    """Add a row to a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)
