"""The manual's Python samples run. A page's samples share one namespace and one working folder with `sample/` in it."""

import doctest
import importlib.util
import re

import pytest

from pipelines import make_data
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A sample after `<!-- needs: torch -->` runs only where that package is installed.
SAMPLE = re.compile(r"(?:<!-- needs: (\S+) -->\n)?```python\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    for kind in make_data.KINDS:
        make_data.write(kind, folder / kind, 300 if kind == "frames" else 10_000)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_samples_run(page, sample, tmp_path, monkeypatch):
    (tmp_path / "sample").symlink_to(sample)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for needs, code in SAMPLE.findall(page.read_text()):
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), 0)
            assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
            namespace = session.globs
        elif not needs or importlib.util.find_spec(needs):
            exec(compile(code, page.name, "exec"), namespace)


def test_the_readme_shows_what_its_pipeline_prints(sample, tmp_path, monkeypatch, capsys):
    (tmp_path / "sample").symlink_to(sample)
    monkeypatch.chdir(tmp_path)
    code, printed = re.findall(r"```python\n(.*?)```\s*```\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[0]
    exec(code, {})
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
