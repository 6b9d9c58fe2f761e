"""The manual's examples that need PyTorch or a real tokenizer."""

import math
from pathlib import Path

import pytest
import torch
import transformers

from pipelines import make_data
from tests.manual import blocks, examples, follow
from tests.models import tiny
from tests.models.hub import GPT2, SMOL, require
from tests.support import ROOT, read_manifest

pytestmark = pytest.mark.filterwarnings("ignore:tokenizers 0")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def test_the_guide_to_language_models(monkeypatch):
    words = len(transformers.AutoTokenizer.from_pretrained(require(SMOL)))
    monkeypatch.setattr(
        "transformers.AutoModelForCausalLM.from_pretrained", lambda name, dtype: tiny.causal("llama", words)
    )
    for kind in ("dialogues", "text", "books", "pairs", "chats"):
        make_data.write(kind, Path("sample", kind), 20, files=1)
    made = follow(blocks(ROOT / "docs" / "language-models.md"), having=["transformers"])

    with torch.no_grad():
        assert made["model"](**made["batch"]).loss < tiny.causal("llama", words)(**made["batch"]).loss
    assert made["answers"].shape[1] > made["prompts"]["input_ids"].shape[1]
    assert read_manifest("out-chats-served/train")["digest"] == read_manifest("out-chats")["digest"]


def test_the_guide_to_curation():
    for kind in ("crawl", "forum", "exam"):
        make_data.write(kind, Path("sample", kind), 40)
    made = follow(examples(ROOT / "docs" / "curation.md"), having=["transformers"])
    with torch.no_grad():
        assert made["model"].eval()(**made["data"][0]).loss < made["loss"]


def test_the_guide_to_recommenders():
    make_data.write("log", Path("sample/log"), 10_000)
    make_data.write("clicks", Path("sample/clicks"), 40)
    made = follow(blocks(ROOT / "docs" / "recommenders.md"), having=["torch"])
    assert made["loss"] < math.log(made["ids"])  # the loss of a model that knows nothing
    assert made["recommended"].startswith("sku-")


def test_the_guide_to_speech():
    make_data.write("frames", Path("sample/frames"), 40)
    made = follow(blocks(ROOT / "docs" / "speech.md"), having=["torch"])
    assert 0 < made["loss"] < math.inf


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
