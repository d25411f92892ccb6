"""Run every test, floor and held-out score on real data with the link broken, and put back."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

import modalprob as mp

from ..harness import DATA
from . import trials
from .data import all_sources
from .links import Source

# A method joins by adding a module that has its `METHODS`, and any `sources` of its own.
_MODULES = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
FAMILIES = sorted(_MODULES - {"__main__", "data", "links", "trials"})


def sources_of(family: str, folder: Path) -> dict[str, Source]:
    """Return the data sets that a family of methods is checked on."""
    return getattr(import_module(f"{__package__}.{family}"), "sources", all_sources)(folder)


def _rows(family: str, name: str, options: argparse.Namespace) -> pd.DataFrame:
    source = sources_of(family, options.data)[name]
    with mp.set_options(progress=False):
        runs = [
            trials.run(method, source, n, is_linked=is_linked, names=options.checks)
            for method in import_module(f"{__package__}.{family}").METHODS
            for is_linked, n in [(False, options.runs), (True, options.linked)]
        ]
    return pd.concat([rows for rows in runs if len(rows)] or runs).assign(data=name)


def main() -> None:
    """Print each check's figures over all data sets, and the data sets on which it fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the data sets' names")
    parser.add_argument("--checks", default="", help="a pattern for the checks' names")
    parser.add_argument("--runs", type=int, default=300, help="with the link broken")
    parser.add_argument("--linked", type=int, default=50, help="runs with a weak link")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--all", action="store_true", help="print every data set's figures")
    parser.add_argument("--save", type=Path, help="a CSV file for the outcome of every run")
    options = parser.parse_args()
    found = Parallel(options.jobs)(
        delayed(_rows)(family, name, options)
        for family in options.families
        for name in sources_of(family, options.data)
        if any(words in name for words in options.only)
    )
    rows = pd.concat([part for part in found if len(part)])
    if options.save:
        rows.to_csv(options.save, index=False)
    overall = rows.groupby("check").apply(trials.judge).drop(columns="warns_needlessly")
    is_test = rows.groupby("check").rate.first() == trials.LEVEL
    overall["errs"] |= is_test & (overall.unwarned > trials.MOST_ERRORS)
    each = rows.groupby(["check", "data"]).apply(trials.judge)
    overall["worst"] = each.unwarned.groupby("check").max()
    for table in overall, each[options.all | each.errs | each.warns_needlessly]:
        print(table.to_string(float_format="{:.3f}".format), end="\n\n")


if __name__ == "__main__":
    main()
