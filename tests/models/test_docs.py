"""The manual's examples that need PyTorch or a real tokenizer."""

from pathlib import Path

import pytest

from pipelines import make_data
from tests.manual import blocks, examples, follow
from tests.models.hub import GPT2, SMOL, require
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:tokenizers 0")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_guide_to_language_models():
    require(SMOL)
    for kind in ("dialogues", "text", "books", "pairs", "chats"):
        make_data.write(kind, Path("sample", kind), 20, files=1)
    follow(blocks(ROOT / "docs" / "language-models.md"), having=["transformers"])


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_the_entries_that_tokenise(name):
    require(name)
    helpers, *shown = examples(ROOT / "docs" / "tokenizing.md")
    entries = [block for block in shown if block.needs and (SMOL in block.code) == (name == SMOL)]
    assert any(name in block.code for block in entries)
    follow([helpers, *entries], having=["transformers"])


def test_loading_batches():
    make_data.write("tokens", Path("sample/tokens"), 10_000)
    follow(blocks(ROOT / "docs" / "loading.md"), having=["torch"])
