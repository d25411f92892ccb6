import inspect
import re
from operator import attrgetter

import pytest

import modalprob as mp
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def marked(page):
    samples = any(".sample(" in example for example in examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.sampling] if samples else [])


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_examples_run_without_errors_or_warnings(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(compile(example, page, "exec"), names)
    assert "mp" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_mathematics_names_functions_that_exist():
    page = (ROOT / "docs/mathematics.md").read_text(encoding="utf-8")
    calls = re.findall(r"`([\w.]+)(?:\((.*?)\))?`", page)
    assert len(calls) > 60
    for name, arguments in calls:
        found = attrgetter(name)(mp)
        for keyword in re.findall(r"(\w+)=", arguments):
            assert keyword in inspect.signature(found).parameters
