import inspect
import re
from importlib.util import find_spec
from operator import attrgetter

import matplotlib.pyplot as plt
import pytest

import modalprob as mp
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Return each block of Python, with the output that is shown after it, if any."""
    pattern = r"(<!-- needs torch -->\n)?```python\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)
    return [(code, shown) for needs, code, shown in found if not needs or find_spec("torch")]


def words(output, *, rounded=False):
    """Split an output. A `rounded` decimal also equals those that are one off in its last digit."""

    def read(word):
        if not (decimal := re.fullmatch(r"-?\d+\.(\d+)", word)):
            return word
        return (
            pytest.approx(float(word), abs=1.5 / 10 ** len(decimal[1])) if rounded else float(word)
        )

    return [read(word) for word in output.split()]


def marked(page):
    samples = any("mp.models" in code and ".sample(" in code for code, _ in examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.sampling] if samples else [])


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_examples_run_without_warnings_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example, shown in examples(page):
        if page.name.startswith("recipes"):  # each must run alone
            names = {}
        exec(compile(example, page, "exec"), names)
        plt.close("all")
        printed = capsys.readouterr().out
        if shown:
            assert words(printed) == words(shown, rounded=True), printed
    assert "mp" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_navigation_has_each_page_once():
    listed = re.findall(r"- (\S+\.md)", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").rglob("*.md")]
    assert sorted(listed) == sorted(pages)


def test_the_manual_names_the_notebooks_that_exist():
    notebooks = {path.stem for path in (ROOT / "tutorials").glob("*.ipynb")}
    first, listing = (
        set(re.findall(r"`(\d+_\w+)`", (ROOT / "docs" / name).read_text(encoding="utf-8")))
        for name in ("index.md", "tutorials.md")
    )
    assert first <= listing == notebooks


def test_the_mathematics_names_functions_that_exist():
    page = (ROOT / "docs/mathematics.md").read_text(encoding="utf-8")
    calls = re.findall(r"`([\w.]+)(?:\((.*?)\))?`", page)
    assert len(calls) > 60
    for name, arguments in calls:
        found = attrgetter(name)(mp)
        for keyword in re.findall(r"(\w+)=", arguments):
            assert keyword in inspect.signature(found).parameters


def test_the_script_that_mypy_checks_has_the_readmes_example():
    ((example, _),) = examples(ROOT / "README.md")
    script = (ROOT / "tests/user_script.py").read_text(encoding="utf-8")
    assert example.removeprefix("import modalprob as mp\n") in script
