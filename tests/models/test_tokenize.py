"""Ids and labels beside those of `transformers`, for real tokenizers and real chat templates."""

import json
import os
import pickle
import random
import re
import subprocess
import sys
from functools import partial
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pytest
from transformers import AutoTokenizer

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import RowError, TensorWarning
from beam_tensor.steps.pad.step import PadStep
from beam_tensor.steps.tokenize.chat import TokenizeChatStep
from beam_tensor.steps.tokenize.text import TokenizeStep
from tests.models.hub import BERT, GPT2, TOKENIZERS, XLM_R, require
from tests.support import ROOT
from tests.tokenizing import assistant, tokenized, trained_texts, user

PARTS = [
    *("The", " quick", "unbelievable", "n't", ".", ",", " ", "  ", "\n", "\n\n", "\t", "\r\n", "1", "2024", "½"),
    *("É", "e\u0301", "ﬁ", "東京", "🙂", "\u00a0", "\x00", "def f(x):", "</s>", "[SEP]", "<|endoftext|>", "<|im_end|>"),
]
_random = random.Random(0)
TEXTS = ["".join(_random.choices(PARTS, k=_random.randrange(12))) for _ in range(500)]
# Models' templates, as TRL keeps them. Each has a twin that TRL gave generation marks.
TEMPLATES = ["cohere2", "deepseekv3", "gemma", "gemma3", "llama3", "llama3_1", "mistral", "phi4", "qwen2_5", "qwen3"]

pytestmark = pytest.mark.filterwarnings("ignore:tokenizers 0")


@pytest.fixture
def name(request):
    return require(request.param)


def ids_of(step, table):
    return [row["input_ids"] for row in tokenized(step, table)]


@pytest.mark.parametrize("name", TOKENIZERS, indirect=True)
def test_enough_text_for_the_word_cache_gives_the_same_ids(name):
    texts = [" ".join(TEXTS[start : start + 20]) for start in range(len(TEXTS))]
    step = TokenizeStep("text", name, split_special_tokens=False)
    assert ids_of(step, {"text": texts}) == AutoTokenizer.from_pretrained(name)(texts)["input_ids"]
    assert (vars(step.tokenizer.encoder)["_word_cache"] is None) == ("t5" in name)


@pytest.mark.parametrize("name", TOKENIZERS, indirect=True)
@pytest.mark.parametrize("split", [False, True])
def test_ids_equal_those_of_transformers(name, split):
    expected = AutoTokenizer.from_pretrained(name, split_special_tokens=split)(TEXTS)["input_ids"]
    found = ids_of(TokenizeStep("text", name, split_special_tokens=split), {"text": TEXTS})
    # Under T5, `transformers` makes this spelling the token even when it is told not to.
    compared = [at for at, text in enumerate(TEXTS) if not (split and "t5" in name and "</s>" in text)]
    assert [found[at] for at in compared] == [expected[at] for at in compared]


@pytest.mark.parametrize("name", ["google-t5/t5-small", XLM_R], indirect=True)
def test_a_unigram_model_does_not_find_a_special_token_in_plain_text(name):
    step = TokenizeStep("text", name, split_special_tokens=True)
    (ids,) = ids_of(step, {"text": ["a </s> b"]})
    assert ids.count(step.tokenizer.id_of("eos_token")) == 1
    with pytest.raises(RowError, match="spells the special token </s>"):
        ids_of(TokenizeStep("text", name), {"text": ["a </s> b"]})


@pytest.mark.parametrize("name", [BERT, XLM_R, "google-t5/t5-small", GPT2], indirect=True)
def test_pairs_and_max_length_equal_those_of_transformers(name):
    reference, table = AutoTokenizer.from_pretrained(name), {"a": TEXTS[:200], "b": TEXTS[200:400]}
    for length in (None, 9, 12):
        options = {"max_length": length, "split_special_tokens": False}
        expected = reference(*table.values(), truncation=bool(length), max_length=length, return_token_type_ids=True)
        rows = tokenized(TokenizeStep("a", name, pair_column="b", **options), table)
        assert {key: [row[key] for row in rows] for key in rows[0]} == {key: expected[key] for key in rows[0]}
    assert (
        ids_of(TokenizeStep("a", name, **options), table)
        == reference(table["a"], truncation=True, max_length=12).input_ids
    )


@pytest.mark.parametrize(("name", "pad_id"), [(BERT, 0), (XLM_R, 1)], indirect=["name"])
def test_padding_takes_the_tokenizers_pad_id_and_cutting_keeps_its_last_token(name, pad_id):
    texts = ["a", "a b c d e f g"]
    tokens = TokenizeStep("text", name)(Chunk(pa.table({"text": texts})))
    padded = PadStep("input_ids", 5, overflow="truncate")(tokens).table["input_ids"].to_pylist()
    assert padded == AutoTokenizer.from_pretrained(name)(texts, padding=True, truncation=True, max_length=5).input_ids
    assert padded[0][-1] == pad_id


@pytest.mark.parametrize("name", [name for name in TOKENIZERS if "bert" not in name], indirect=True)
def test_the_end_token_is_that_of_transformers(name):
    reference = AutoTokenizer.from_pretrained(name)
    expected = [*reference("Hi", add_special_tokens=False)["input_ids"], reference.eos_token_id]
    assert ids_of(TokenizeStep("text", name, eos=True), {"text": ["Hi", f"Hi{reference.eos_token}"]}) == [expected] * 2


@pytest.mark.parametrize("name", TOKENIZERS, indirect=True)
def test_a_completions_labels_follow_the_offsets_of_transformers(name):
    words = ["The", " quick", " unbelievable", "n't", ".", " É", "1", "\n", " x"]
    draw = random.Random(1)
    prompts, answers = (["".join(draw.choices(words, k=4)) + "s" for _ in range(200)] for _ in range(2))
    rows = tokenized(TokenizeStep("answer", name, "prompt", eos=False), {"prompt": prompts, "answer": answers})
    texts = list(map(str.__add__, prompts, answers))
    for row, prompt, encoding in zip(rows, prompts, AutoTokenizer.from_pretrained(name)(texts).encodings, strict=True):
        own = [index for index, added in enumerate(encoding.special_tokens_mask) if not added]
        expected = [encoding.offsets[index][1] > len(prompt) for index in own]
        assert [row["labels"][index] != -100 for index in own] == expected


def test_chats_equal_those_of_transformers(chat_tokenizer):
    chats = [[user(question), assistant(answer)] * 2 for question, answer in pairwise(TEXTS)]
    chats[0].insert(0, {"role": "system", "content": "Be brief."})
    reference = AutoTokenizer.from_pretrained(chat_tokenizer)
    turn = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    marked = reference.chat_template.replace(
        turn,
        "{% if message.role == 'assistant' %}{{ '<|im_start|>assistant\n' }}{% generation %}{{ message.content }}"
        "<|im_end|>{% endgeneration %}{{ '\n' }}{% else %}" + turn + "{% endif %}",
    )
    masks = reference.apply_chat_template(chats, chat_template=marked, return_assistant_tokens_mask=True)

    for template in (None, marked):
        rows = tokenized(
            TokenizeChatStep("chat", chat_tokenizer, template=template, split_special_tokens=False), {"chat": chats}
        )
        assert [row["input_ids"] for row in rows] == reference.apply_chat_template(chats)["input_ids"]
        assert [[int(label != -100) for label in row["labels"]] for row in rows] == masks["assistant_masks"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_real_template_needs_no_marks(name, tmp_path):
    bare, marked = ((files("trl") / f"chat_templates/{name}{end}.jinja").read_text() for end in ("", "_training"))
    reference = AutoTokenizer.from_pretrained(GPT2, bos_token="<s>", eos_token="</s>")
    reference.add_tokens(
        sorted({*re.findall(r"<[|\uff5c][^<>\s]*[|\uff5c]>|<\w+_of_turn>", bare)}), special_tokens=True
    )
    reference.save_pretrained(tmp_path)
    chats = [[user("Why?\n"), assistant(" Because é."), user("Sure?"), assistant("Yes")]]
    if name == "qwen3":
        chats[0][-1]["reasoning_content"] = "Hm."
    if name in ("llama3_1", "qwen2_5", "qwen3"):
        call = {"type": "function", "function": {"name": "add", "arguments": {"b": 1, "a": "é"}}}
        chats.append([user("Add"), assistant("", tool_calls=[call]), {"role": "tool", "content": "2"}, assistant("2")])

    steps = [TokenizeChatStep("chat", tmp_path, template=template) for template in (bare, marked)]
    ours, theirs = (tokenized(step, {"chat": list(map(json.dumps, chats))}) for step in steps)

    assert [row["input_ids"] for row in ours] == reference.apply_chat_template(chats, chat_template=bare)["input_ids"]
    for rows in zip(ours, theirs, strict=True):
        # TRL's twins also train on the line break after a turn, and add an empty block of reasoning to past turns.
        found, expected = (
            [text.replace("<think>\n\n</think>", "").strip() for text in trained_texts(steps[0].tokenizer, row)]
            for row in rows
        )
        assert found == expected
        assert len(found) == 2


def assert_the_same_with_tokenizers_1(makers, table):
    """It cannot be installed beside `transformers`, so it runs in the environment of the other tests."""
    program = """
import pickle, sys, tokenizers
from tests.tokenizing import tokenized
assert tokenizers.__version__.startswith("1.")
makers, table = pickle.load(sys.stdin.buffer)
pickle.dump([tokenized(make(), table) for make in makers], sys.stdout.buffer)
"""
    python = Path(sys.prefix).with_name(".venv") / "bin" / "python"
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    results = subprocess.check_output([python, "-c", program], input=pickle.dumps((makers, table)), env=env)

    for make, rows in zip(makers, pickle.loads(results), strict=True):
        assert rows == tokenized(make(), table), make


@pytest.mark.parametrize("name", TOKENIZERS, indirect=True)
def test_tokenizers_1_gives_the_same_ids_and_labels_for_text(name):
    options = [
        {},
        {"split_special_tokens": True},
        {"prompt_column": "prompt"},
        {"pair_column": "prompt", "max_length": 9},
    ]
    makers = [partial(TokenizeStep, "text", name, **{"split_special_tokens": False, **each}) for each in options]
    assert_the_same_with_tokenizers_1(makers, {"prompt": TEXTS[:-1], "text": TEXTS[1:]})


def test_tokenizers_1_gives_the_same_ids_and_labels_for_chats(chat_tokenizer):
    chats = [[user(question), assistant(answer)] * 2 for question, answer in pairwise(TEXTS)]
    makers = [partial(TokenizeChatStep, "chat", chat_tokenizer, split_special_tokens=it) for it in (False, True)]
    assert_the_same_with_tokenizers_1(makers, {"chat": chats})


def test_the_slow_library_is_pointed_out():
    with pytest.warns(TensorWarning, match="Version 1.0 gives the same ids"):
        TokenizeStep("text", GPT2)
