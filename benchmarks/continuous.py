"""Time a dependence map beside xr.corr, and CCA beside its peers. Compilation is not timed."""

import warnings

import numpy as np
import xarray as xr
import xeofs
from cca_zoo.linear import CCA as ZooCCA
from sklearn.cross_decomposition import CCA

import harness
import modalprob as mp

N_MODES = 5


def report(title: str, times: dict[str, float], errors: dict[str, str]) -> None:
    """Print each method's time as a multiple of the first's."""
    for name, seconds in times.items():
        ratio = seconds / next(iter(times.values()))
        harness.print_row([title, name, f"{seconds:.3g}", f"{ratio:.3g}×", errors.get(name, "")])
        title = ""


def maps(n_cells: int, repeats: int) -> None:
    """Correlate a field with an index, and with another field."""
    rng = np.random.default_rng(0)
    field, other = xr.DataArray(rng.standard_normal((2, 1000, n_cells)), dims=["", "time", "cell"])
    index = xr.DataArray(rng.standard_normal(1000), dims="time")
    month = xr.DataArray((np.arange(1000) % 12).astype(str), dims="time")
    for title, y in (("field and index", index), ("two fields", other)):
        jobs = {
            "xr.corr": lambda y=y: xr.corr(field, y, dim="time"),
            "maximal_correlation": lambda y=y: mp.maximal_correlation(field, y, dim="time"),
            "with splines": lambda y=y: mp.maximal_correlation(field, y, "time", bases="spline"),
            "with splines, given the month": lambda y=y: mp.maximal_correlation(
                field, y, "time", bases="spline", given=month
            ),
        }
        for job in jobs.values():
            job()
        report(title, harness.best_times(jobs, repeats), {})


def cca(n_samples: int, repeats: int) -> None:
    """Fit five modes of 100 and 60 variables that share ten factors."""
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((n_samples, 10)) * np.geomspace(0.3, 0.05, 10)
    x, y = (
        shared @ rng.standard_normal((10, p)) + rng.standard_normal((n_samples, p))
        for p in (100, 60)
    )
    fields = [
        xr.DataArray(a, {"time": range(len(a)), n: range(a.shape[1])})
        for a, n in ((x, "a"), (y, "b"))
    ]
    fits = {
        "modalprob": lambda: mp.cca(x, y, n_modes=N_MODES),
        "scikit-learn": lambda: CCA(N_MODES).fit(x, y),
        "cca-zoo": lambda: ZooCCA(N_MODES).fit([x, y]),
        "xeofs": lambda: xeofs.cross.CCA(N_MODES, use_pca=False).fit(*fields, dim="time"),
    }
    scores = {
        "modalprob": lambda fit: (fit.transform(x=x), fit.transform(y=y)),
        "scikit-learn": lambda fit: fit.transform(x, y),
        "cca-zoo": lambda fit: fit.transform([x, y]),
        "xeofs": lambda fit: [s.transpose("time", "mode") for s in fit.scores()],
    }
    bases = [np.linalg.qr(a - a.mean(axis=0))[0] for a in (x, y)]
    exact, errors = np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)[:N_MODES], {}
    for name, fit in fits.items():
        s, t = map(np.asarray, scores[name](fit()))
        errors[name] = f"{np.abs(np.diag(np.corrcoef(s.T, t.T), N_MODES) - exact).max():.0e}"
    report("CCA", harness.best_times(fits, repeats), errors)


def main() -> None:
    """Run both."""
    options = harness.arguments(__doc__)
    warnings.simplefilter("ignore")
    harness.print_machine("numpy", "xarray", "scikit-learn", "cca-zoo", "xeofs")
    harness.print_header("work", "method", "seconds", "ratio", "error of σ")
    maps(int(20_000 * options.scale), options.repeats)
    cca(int(100_000 * options.scale), options.repeats)


if __name__ == "__main__":
    main()
