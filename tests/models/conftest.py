"""Tests beside PyTorch and real models: `make test-models`. Models are downloaded first, and the tests run offline."""

import os
import subprocess
import sys

import pytest

from tests.manual import ROOT, blocks, follow
from tests.models import hub

CHATML = (
    "{% for message in messages %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="session", autouse=True)
def _download():
    """In a process of its own, as this one is offline. What is already in the cache needs no network."""
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    subprocess.run([sys.executable, hub.__file__], env=online, check=True)


@pytest.fixture(params=[hub.SMOL, hub.GPT2])
def chat_tokenizer(request, tmp_path, monkeypatch):
    """Return the manual's name for a chat tokenizer. GPT-2 gets a template, and lies in a folder of that name."""
    from transformers import AutoTokenizer

    monkeypatch.chdir(tmp_path)
    if hub.require(request.param) == hub.GPT2:
        tokenizer = AutoTokenizer.from_pretrained(hub.GPT2, eos_token="<|im_end|>", chat_template=CHATML)
        tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
        tokenizer.save_pretrained(hub.SMOL)
    return hub.SMOL


@pytest.fixture
def train_as_the_guide_says(monkeypatch):
    """Run the first example of docs/training.md on `out-chats`, with a model that is small enough for a test."""

    def train(model):
        monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", lambda name, dtype: model)
        return follow(blocks(ROOT / "docs" / "training.md")[:1], having=["transformers"])["trainer"]

    return train
