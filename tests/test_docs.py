"""The manual's Python samples run. A page's samples share one namespace and one working folder with `sample/` in it."""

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
        if not needs or importlib.util.find_spec(needs):
            exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
