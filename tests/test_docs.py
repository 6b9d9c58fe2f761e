"""The manual's examples run, its signatures are those of the code, and its links lead somewhere."""

import ast
import inspect
import re

import pytest

import beam_tensor as bt
from beam_tensor.transforms import TRANSFORMS
from pipelines import make_data
from tests.manual import FENCE, PAGES, blocks, entries, examples, follow
from tests.support import ROOT
from tests.tokenizing import write_tokenizer

# Their commands need a cluster or an hour. tests/runners and benchmarks/ run them.
FOLLOWED = [page for page in PAGES if blocks(page) and page.name not in ("runners.md", "benchmarks.md")]
ENTRIES = {name: text for page in PAGES for name, text in entries(page).items()}
# As in `make sample`, where the manual shows figures.
SAMPLE_ROWS = {"tokens": 10_000, "log": 10_000, "ads": 2000, "prices": 4000}


def name_of(page):
    return page.name


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    for kind in make_data.KINDS:
        make_data.write(kind, folder / kind, SAMPLE_ROWS.get(kind, 40))
    return folder


@pytest.mark.parametrize("page", FOLLOWED, ids=name_of)
def test_the_examples_run(page, sample, tmp_path, monkeypatch):
    (tmp_path / "sample").symlink_to(sample)
    monkeypatch.chdir(tmp_path)
    for model in ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"):
        write_tokenizer(model)
    follow(examples(page))


@pytest.mark.parametrize("wrong", [">>> 1 + 1\n3\n", "print(2)\n```\n```text\n3\n"])
def test_an_example_that_shows_a_wrong_result_fails(wrong, tmp_path):
    (tmp_path / "page.md").write_text(f"```python\n{wrong}```\n")
    with pytest.raises(AssertionError, match="2"):
        follow(blocks(tmp_path / "page.md"))


def strings_in(node):
    return {part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)}


def followed_by(function):
    """Return each page that a test names, with each package that it gives to `follow` as `having`."""
    having = [node for node in ast.walk(function) if isinstance(node, ast.keyword) and node.arg == "having"]
    pages = {text.rpartition("/")[2] for text in strings_in(function) if text.endswith(".md")}
    return {(page, package) for page in pages for node in having for package in strings_in(node)}


def test_another_suite_runs_each_example_that_is_left_out_here():
    needs = {(page.name, block.needs) for page in PAGES for block in blocks(page) if block.needs}
    suites = [ast.parse(file.read_text()) for file in ROOT.glob("tests/*/test_*.py")]
    tests = [node for suite in suites for node in suite.body if isinstance(node, ast.FunctionDef)]
    assert needs == {pair for test in tests for pair in followed_by(test)}


def test_the_job_files_in_the_guides_are_those_in_configs():
    shown = {block.title: block.code for page in PAGES for block in blocks(page) if "configs/" in (block.title or "")}
    assert shown == {title: (ROOT / title).read_text() for title in shown} != {}


def test_every_transform_has_an_entry():
    assert sorted(ENTRIES) == sorted(TRANSFORMS.values())


def signature(name, owner=bt):
    real = inspect.signature(getattr(owner, name))
    bare = [parameter.replace(annotation=parameter.empty) for parameter in real.parameters.values()]
    return f"`{name}{inspect.Signature(bare)}`".replace("'", '"')


@pytest.mark.parametrize("name", TRANSFORMS.values())
def test_an_entry_has_the_signature_and_an_example_with_its_output(name):
    assert ENTRIES[name].splitlines()[0] == signature(name)
    assert re.search(rf"^(>>>|\.\.\.) .*bt\.{name}\(.*\n(>>> .*\n)*[^>`]", ENTRIES[name], re.M)


@pytest.mark.parametrize(
    ("page", "owner", "names"),
    [("loading", bt, ["open_dataset"]), ("jobs", bt, ["run", "head"]), ("operators", bt.ops, bt.ops.__all__)],
    ids=["loading", "jobs", "operators"],
)
def test_the_signatures_of_functions(page, owner, names):
    text = (ROOT / "docs" / f"{page}.md").read_text().replace("`bt.", "`")
    assert [signature(name, owner) for name in names if signature(name, owner) not in text] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "tests/reference/README.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
