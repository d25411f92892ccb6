"""Run the notebooks, to check them or to renew their pictures."""

import argparse
import re
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
# Python starts a warning with its file and line, which mean nothing to a reader.
_PLACE = re.compile(r"^\S+\.py:\d+: ", re.MULTILINE)


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Take out of the outputs what belongs to one installation."""
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if "BLAS" not in output.get("text", "")]
        for output in cell.outputs:
            if output.get("name") == "stderr":
                output.text = _PLACE.sub("", output.text)


def run(path: Path, *, quick: bool, save: bool) -> None:
    """Execute one notebook. A cell's metadata may hold smaller values for a `quick` run."""
    notebook, start = nbformat.read(path, as_version=4), time.perf_counter()
    for cell in notebook.cells:
        for name, value in cell.metadata.get("quick", {}).items() if quick else ():
            cell.source += f"\n{name} = {value!r}"
    NotebookClient(notebook, record_timing=False).execute()
    print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)
    if save:
        tidy(notebook)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")))
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--quick", action="store_true", help="shrink the long ones")
    how.add_argument("--save", action="store_true", help="keep the outputs")
    options = parser.parse_args()
    for path in options.notebooks:
        run(path, quick=options.quick, save=options.save)
