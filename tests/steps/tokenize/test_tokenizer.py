import hashlib
import json
import pickle
import shutil
import sys

import pytest

from beam_tensor.errors import TensorError
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.tokenize import tokenizer as tokenizer_module
from beam_tensor.steps.tokenize.tokenizer import Tokenizer, load_tokenizer
from tests.tokenizing import CHATML, write_tokenizer


def test_a_folder_or_its_file_gives_the_same_tokenizer(tmp_path):
    write_tokenizer(tmp_path, eos_token={"content": "<|end|>", "lstrip": False})
    for name in (tmp_path, tmp_path / "tokenizer.json"):
        tokenizer = load_tokenizer(name)
        assert tokenizer.hash == hashlib.sha256((tmp_path / "tokenizer.json").read_bytes()).hexdigest()
        assert (tokenizer.special_tokens["eos_token"], tokenizer.templates) == ("<|end|>", {"default": CHATML})
        assert tokenizer.decode(tokenizer.encoder.encode(["hi é</s>"]).ids) == "hi é</s>"


def test_a_file_of_another_name_takes_no_settings_from_its_folder(tmp_path):
    write_tokenizer(tmp_path)
    assert load_tokenizer(shutil.copy(tmp_path / "tokenizer.json", tmp_path / "mine.json")).special_tokens == {}


def test_the_models_configuration_gives_the_tokens_that_the_tokenizers_lacks(tmp_path):
    write_tokenizer(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": null, "pad_token": "[UNK]"}')
    (tmp_path / "config.json").write_text('{"bos_token_id": 0, "eos_token_id": [3, 1], "pad_token_id": 1}')
    assert load_tokenizer(tmp_path).special_tokens == {"eos_token": "<|end|>", "pad_token": "[UNK]"}


def test_a_template_file_wins_over_the_settings(tmp_path):
    write_tokenizer(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ é }}", encoding="utf-8")
    assert load_tokenizer(tmp_path).templates == {"default": "{{ é }}"}


def test_tokens_that_only_the_settings_add_are_tokens(tmp_path):
    write_tokenizer(tmp_path, added_tokens_decoder={"271": {"content": "<new>"}})
    assert load_tokenizer(tmp_path).encoder.encode(["<new>"]).ids.tolist() == [271]


def test_a_worker_needs_none_of_the_files(tmp_path):
    sent = pickle.dumps(load_tokenizer(write_tokenizer(tmp_path / "tokenizer")))
    shutil.rmtree(tmp_path / "tokenizer")
    tokenizer_module._encoder.cache_clear()
    assert pickle.loads(sent).decode([0, 1]) == "<s></s>"


def test_the_attachment_holds_all_of_a_tokenizer(tmp_path):
    attachment = load_tokenizer(write_tokenizer(tmp_path / "one", truncation_side="left")).attachment
    copy = Tokenizer("copy", Attachment.of(attachment.read()))
    assert (copy.templates, copy.id_of("eos_token"), copy.truncates_left) == ({"default": CHATML}, 1, True)
    assert load_tokenizer(write_tokenizer(tmp_path / "other", template="{{ 1 }}")).attachment != attachment


def test_a_staged_attachment_is_read_from_the_workers_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMI_PERSISTENT_DIRECTORY", str(tmp_path))
    attachment = Attachment.of(b"content")
    with pytest.raises(TensorError, match="This worker lacks"):
        attachment.staged().read()
    (tmp_path / "staged").mkdir()
    (tmp_path / "staged" / attachment.file_name).write_bytes(attachment.packed)
    assert attachment.staged().read() == b"content"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no tokenizer.json. Make one"),
        ("version https://git-lfs", "Cannot read .* as JSON"),
        ('{"eos_token": "</s>"}', "defines no tokenizer"),
        ('{"version": "1.0", "model": {"type": "Other"}}', "Cannot load the tokenizer"),
        (json.dumps({"model": {"type": "BPE", "dropout": 0.1}}), "other ids on every run"),
    ],
)
def test_a_bad_definition_is_explained(tmp_path, content, message):
    if content:
        (tmp_path / "tokenizer.json").write_text(content)
    with pytest.raises(TensorError, match=message):
        load_tokenizer(tmp_path)


def test_an_unknown_name_is_explained():
    with pytest.raises(TensorError, match="'no/such-model' is no local file or folder, and the Hugging Face Hub"):
        load_tokenizer("no/such-model")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(TensorError, match=r"pip install 'beam-tensor\[text\]'"):
        load_tokenizer(tmp_path)
