"""Types beside scikit-learn's KMeans, and the coverage of the intervals of waves."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

import modalprob as mp

QUESTIONS = ["partyid", "rincome", "race", "marital", "relig"]


def compare_types(name: str, frame: pd.DataFrame, n_clusters: int) -> None:
    """Print the share of variance between the types, and the processor time that they take."""
    survey = mp.decompose_many(frame, n_modes=5)
    start = time.process_time()
    ours = mp.learn.typology(survey, frame, n_clusters=n_clusters)["explained"].item()
    middle = time.process_time()
    scores = survey.transform(frame, scaling="principal").values
    within = KMeans(n_clusters, n_init=20, random_state=0).fit(scores).inertia_
    theirs, end = 1 - within / np.sum(scores**2), time.process_time()
    print(
        f"{name}, {n_clusters} types: {ours:.4f} in {middle - start:.2f} s; "
        f"KMeans {theirs:.4f} in {end - middle:.2f} s"
    )


def simulated(n: int, n_items: int) -> pd.DataFrame:
    """Return answers on five-point scales, to items that measure three traits."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 3))[:, np.arange(n_items) % 3] + rng.normal(size=(n, n_items))
    return pd.DataFrame(np.digitize(values, [-1.5, -0.5, 0.5, 1.5]).astype(np.int8))


def coverage(n_groups: int, is_panel: bool, n_runs: int) -> None:
    """Sample areas of 20 people in each of three waves, and count the 90% intervals that cover.

    The people of the GSS are sorted into areas that differ, and strong partisans are oversampled.
    Every wave has the same population, so the truth is its mean on the sample's own scale.
    """
    rng, people = np.random.default_rng(0), mp.datasets.gss()[["partyid", "race", "marital"]]
    people = people[~people.isin(["No answer", "Don't know"]).any(axis=1)].astype(str)
    scores = mp.decompose_many(people, n_modes=1).transform(people).values[:, 0]
    areas = np.argsort(scores + 2 * rng.normal(size=len(people)))[:21_000].reshape(-1, 100)
    odds = np.where(people["partyid"].str.startswith("Strong"), 4.0, 1.0)
    population, covers = people.iloc[areas.ravel()].value_counts(normalize=True), []
    chances = odds[areas] / odds[areas].sum(axis=1, keepdims=True)
    for _ in range(n_runs):
        taken = rng.integers(len(areas), size=n_groups * (1 if is_panel else 3))
        units = np.resize(np.arange(len(taken)), 3 * n_groups)
        picks = [(a, rng.choice(100, 20, p=chances[a])) for a in taken[units]]
        sample = people.iloc[np.concatenate([areas[pick] for pick in picks])]
        sample = sample.assign(wave=np.repeat(range(3), 20 * n_groups))
        weights = 1 / np.concatenate([chances[pick] for pick in picks])
        survey = mp.decompose_many(sample, n_modes=1, supplementary="wave", weights=weights)
        scale = survey.transform(population.index.to_frame(index=False), unseen="zero")
        truth, groups = population.to_numpy() @ scale.values[:, 0], units.repeat(20)
        found = [
            (survey.mean_scores("wave", groups=groups), truth),
            (survey.mean_scores("wave", groups=groups, baseline=0).isel(wave=[1, 2]), 0),
            (survey.mean_scores("wave"), truth),
        ]
        covers.append([np.mean((m.lower.values < t) & (t < m.upper.values)) for m, t in found])
    means, changes, naive = np.mean(covers, axis=0)
    print(
        f"{n_groups} groups a wave{', as a panel' * is_panel}: means {means:.3f}, changes "
        f"{changes:.3f}; means without groups= {naive:.3f}"
    )


def main() -> None:
    """Run one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["types", "waves"])
    parser.add_argument("--runs", type=int, default=400)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mp.ModalprobWarning)
    if options.part == "waves":
        for n_groups, is_panel in [(8, False), (15, False), (50, False), (30, True)]:
            coverage(n_groups, is_panel, options.runs)
        return
    for n_clusters in 4, 8:
        compare_types("GSS", mp.datasets.gss()[QUESTIONS], n_clusters)
    for n, n_items in [(10**5, 20), (10**6, 20), (10**6, 6)]:
        compare_types(f"{n:,} records of {n_items} items", simulated(n, n_items), 4)


if __name__ == "__main__":
    main()
