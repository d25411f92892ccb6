"""How closely the calls in docs/migrating.md agree with vegan, scanpy and cca-zoo.

vegan needs `Rscript` on the path. A gap is the largest absolute difference, once signs agree.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

import modalprob as mp
from harness import print_header, print_machine, print_row

Rows = Iterator[tuple[str, str]]

DRAWS = 9999
VEGAN = f"""
library(vegan); set.seed(0); setwd(commandArgs(TRUE)[1])
Y <- read.csv("cover.csv", row.names = 1); env <- read.csv("soil.csv", row.names = 1)
fit <- cca(Y ~ Al + P + Condition(pH), env); free <- cca(Y)
p <- function(...) na.omit(anova(fit, ...)[["Pr(>F)"]])
found <- list(
  free = eigenvals(free), inertia = fit$CCA$eig, share = summary(eigenvals(fit))[2, 1:2],
  parts = c(fit$pCCA$tot.chi, fit$CCA$tot.chi, fit$CA$tot.chi), goodness = goodness(fit),
  all = p(permutations = {DRAWS}), axes = p(permutations = {DRAWS}, by = "axis"),
  blocks = p(permutations = how(blocks = env$Humdepth > median(env$Humdepth), nperm = {DRAWS})))
for (kind in c("sp", "lc", "wa", "bp")) found[[kind]] <- scores(fit, display = kind, scaling = 2)
for (name in names(found))
  write.table(as.matrix(unclass(found[[name]])), name, row.names = FALSE, col.names = FALSE)
"""


def gap(ours: Any, theirs: Any) -> str:
    """Give the largest difference, after flipping the columns that point the other way."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    signs = np.sign(np.sum(ours * theirs, axis=0)) if ours.ndim == 2 else 1
    return f"gap {np.abs(ours * signs - theirs).max():.0e}"


def beside(ours: Any, theirs: Any, digits: int = 4) -> str:
    """Show numbers that are not expected to be equal."""
    first, second = (np.round(np.asarray(own, float), digits).tolist() for own in (ours, theirs))
    return f"ours {first}, theirs {second}"


def correlations(first: Any, second: Any) -> np.ndarray:
    """Correlate each column with its counterpart."""
    pairs = zip(np.asarray(first).T, np.asarray(second).T, strict=True)
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in pairs])


def vegan() -> Rows:
    """Explain the plants of 24 pastures by two minerals, with pH held fixed."""
    cover, soil = mp.datasets.varespec()
    with tempfile.TemporaryDirectory() as folder:
        cover.to_csv(f"{folder}/cover.csv")
        soil.to_csv(f"{folder}/soil.csv")
        Path(folder, "run.R").write_text(VEGAN)
        subprocess.run(["Rscript", f"{folder}/run.R", folder], check=True, capture_output=True)
        r = {path.name: np.loadtxt(path) for path in Path(folder).iterdir() if not path.suffix}

    minerals = mp.bases.SideInformation(soil[["Al", "P"]])
    modes = mp.decompose(cover, x_basis=minerals, given=soil[["pH"]], given_basis="linear")
    yield "Eigenvalues of cca(Y)", gap(mp.decompose(cover).sigma ** 2, r["free"])
    yield "Constrained eigenvalues", gap(modes.summary()["inertia"], r["inertia"])
    yield "Parts of the inertia", gap(modes.inertia_parts, r["parts"])
    yield "Proportion explained", beside(modes.summary()["table_share"], r["share"])
    left = modes.inertia_parts.sel(part=["constrained", "residual"]).sum().item()
    yield "The same, of what the controls leave", gap(modes.sigma**2 / left, r["share"])
    yield "Species", gap(modes.coordinates("species", scaling="principal"), r["sp"])
    yield "Sites, lc", gap(modes.f, r["lc"])
    yield "Sites, wa", gap(modes.project(x=cover, given=soil), r["wa"])
    yield "Arrows", gap(modes.arrows, r["bp"])
    yield "Goodness", gap(modes.squared_correlations("species").cumsum("mode"), r["goodness"])
    design: Any = {"groups": "site", "draws": DRAWS}
    yield "p of the fit", beside(mp.independence_test(modes, groups="site").p_value, r["all"])
    yield "p of each axis", beside(mp.rank_test(modes, **design).p_value, r["axes"])
    strata = soil["Humdepth"] > soil["Humdepth"].median()
    in_blocks = mp.independence_test(modes, groups="site", strata=strata)
    yield "p in blocks", beside(in_blocks.p_value, r["blocks"])


def scanpy() -> Rows:
    """Embed 700 blood cells, and see how often a cell's neighbours have its type."""
    import scanpy as sc
    from scipy import sparse

    counts, cells = mp.datasets.pbmc()
    raw = sc.AnnData(sparse.csr_matrix(counts, dtype=float), cells, counts.columns.to_frame()[[]])
    modes = mp.decompose(raw, n_modes=30)
    modes.annotate(raw)
    logged, residuals = raw.copy(), raw.copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    sc.pp.pca(logged, n_comps=30)
    sc.experimental.pp.normalize_pearson_residuals(residuals, theta=np.inf, clip=np.inf)
    singular = np.linalg.svd(residuals.X, compute_uv=False)[:30] / np.sqrt(raw.X.sum())
    yield "σ, from Poisson residuals without clipping", gap(modes.sigma, singular)
    residuals = raw.copy()
    sc.experimental.pp.normalize_pearson_residuals_pca(residuals, n_comps=30)

    def purity(adata: Any, key: str) -> float:
        sc.pp.neighbors(adata, use_rep=key)
        rows, columns = adata.obsp["distances"].nonzero()
        types = cells["type"].cat.codes.to_numpy()
        return float(np.mean(types[rows] == types[columns]))

    ours = purity(raw, "X_modal")
    for name, adata in {"logarithms": logged, "Pearson residuals": residuals}.items():
        shared = mp.cca(raw.obsm["X_modal"][:, :5], adata.obsm["X_pca"][:, :5]).sigma.values
        yield f"PCA of {name}: canonical correlations of five axes", str(shared.round(2))
        yield f"PCA of {name}: neighbours of the same type", beside(ours, purity(adata, "X_pca"))


def cca_zoo() -> Rows:
    """Fit views of 1,500 handwritten digits, and score the other 500."""
    from cca_zoo import linear
    from cca_zoo.nonparametric import KCCA
    from scipy.spatial.distance import pdist

    digits = mp.datasets.digit_views().sample(frac=1, random_state=0)
    views = {name: digits.filter(like=name) for name in ("fou", "kar", "zer", "mor")}
    views = {name: (view - view.mean()) / view.std() for name, view in views.items()}
    train = {name: view[:1500] for name, view in views.items()}
    test = {name: view[1500:] for name, view in views.items()}
    x, y = train["fou"], train["kar"]
    new = [test["fou"], test["kar"]]

    fit, peer = mp.cca(x, y, n_modes=5), linear.CCA(5).fit([x, y])
    yield "CCA: correlations", gap(fit.correlation, correlations(*peer.transform([x, y])))
    yield "CCA: score", gap(fit.correlation.mean(), peer.score([x, y]))
    yield "CCA: weights", gap(fit.f, peer.weights_[0])
    yield "CCA: new scores", gap(fit.transform(x=new[0]), peer.transform(new)[0])

    c = 0.3
    fit = mp.cca(x, y, n_modes=5, ridge=c / (1 - c))
    peer = linear.RidgeCCA(5, shrinkage=c).fit([x, y])
    yield "Ridge: correlations", gap(fit.correlation, correlations(*peer.transform([x, y])))
    yield "Ridge: weights, over √(1 − c)", gap(fit.f / np.sqrt(1 - c), peer.weights_[0])

    controls = train["mor"]
    fit = mp.cca(x, y, n_modes=5, given=controls, given_basis="linear")
    peer = linear.PartialCCA(5).fit([x, y], partials=controls)
    partial = correlations(*peer.transform([x, y], partials=controls))
    yield "Partial: correlations", gap(fit.correlation, partial)

    names = ["fou", "kar", "zer"]
    many = mp.decompose_many({name: train[name] for name in names}, bases="linear", n_modes=5)
    ours = [many.transform({name: test[name]}) for name in names]
    peer = linear.MCCA(5).fit([train[name] for name in names])
    theirs = peer.transform([test[name] for name in names])
    found = [mean_correlation(scores) for scores in (ours, theirs)]
    yield "Three views: mean test correlation", beside(*found)

    modes = mp.decompose(x, y, n_modes=5)
    ours = [modes.transform(x=new[0]), modes.transform(y=new[1])]
    gamma = [1 / np.median(pdist(view, "sqeuclidean")) for view in (x, y)]
    for c in (0.1, 0.001):
        theirs = KCCA(5, kernel="rbf", gamma=gamma, shrinkage=c).fit([x, y]).transform(new)
        found = [mean_correlation(scores) for scores in (ours, theirs)]
        yield f"Kernel, shrinkage {c}: mean test correlation", beside(*found)


def mean_correlation(scores: list[Any]) -> float:
    """Average over the modes and the pairs of views."""
    return float(np.mean([correlations(*pair) for pair in combinations(scores, 2)]))


PEERS = {"vegan": vegan, "scanpy": scanpy, "cca-zoo": cca_zoo}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=list(PEERS), help=", ".join(PEERS))
    chosen = parser.parse_args().peers
    print_machine("modalprob", *(name for name in chosen if name != "vegan"))
    for name in chosen:
        print_header(name, "Agreement")
        for row in PEERS[name]():
            print_row(row)
