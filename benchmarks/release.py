"""Time some calls in this checkout and in the last release, which comes from the git history."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import harness
import modalprob as mp
import workloads

RELEASE = "c5a32f4"
ROOT = Path(__file__).parents[1]


def compare(scale: float, repeats: int) -> dict[str, np.ndarray]:
    """Return each call's best time now and then. The two take turns, in processes of their own."""

    def times_in(source: Path) -> dict[str, float]:
        paths = {"PYTHONPATH": os.pathsep.join([str(source), str(source / "kernels")])}
        command = [sys.executable, __file__, f"--scale={scale}", f"--repeats={repeats}"]
        return json.loads(subprocess.check_output(command, env=os.environ | paths))

    with tempfile.TemporaryDirectory() as folder:
        archive, old = Path(folder, "release.tar"), Path(folder, "release")
        subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, old, filter="data")
        runs = [(times_in(ROOT), times_in(old)) for _ in range(repeats)]
    return {work: np.min([[now[work], then[work]] for now, then in runs], 0) for work in runs[0][0]}


def time_calls(scale: float, repeats: int) -> dict[str, float]:
    """Time whichever version is on the path."""
    x, y = workloads.scaled(scale, (150_000, 40_000), 25)
    names = workloads.words(max(x.max(), y.max()) + 1, 5, 12)
    text = pa.table({"x": pa.array(names).take(x), "y": pa.array(names).take(y)}).to_pandas()
    records = {
        "integers": (x, y),
        "categoricals": [pd.Categorical(v).rename_categories(names[np.unique(v)]) for v in (x, y)],
        "text": (text.x, text.y),
    }
    jobs = {
        f"Synthetic B {kind} to 16 modes": partial(mp.decompose, *pair, n_modes=16, progress=False)
        for kind, pair in records.items()
    }
    houses = mp.datasets.ames().drop(columns="BsmtFin_SF_1")
    jobs["`mp.ace(ames)`"] = partial(mp.ace, houses, "Sale_Price")
    return harness.best_times(jobs, 1 + repeats)  # the first may compile


if __name__ == "__main__":
    warnings.simplefilter("ignore", mp.ModalprobWarning)
    options = harness.arguments(__doc__)
    print(json.dumps(time_calls(options.scale, options.repeats)))
