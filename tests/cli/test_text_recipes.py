"""The job files of docs/language-models.md do what it says. A tiny tokenizer lies in a folder of each model's name."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.steps.tokenize.tokenizer import load_tokenizer
from pipelines import make_data
from tests.etl import assert_balanced
from tests.support import ROOT, read_manifest, read_rows, write_input
from tests.tokenizing import EOS, assistant, trained_texts, user, write_tokenizer


@pytest.fixture
def tokenizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    return load_tokenizer(write_tokenizer("openai-community/gpt2"))


def sample(kind, rows):
    make_data.write(kind, Path("sample", kind), rows, files=2)
    return pq.read_table(Path("sample", kind)).to_pylist()


def run(job):
    """Run a job file, and return its report."""
    path = ROOT / "configs" / f"{job}.yaml"
    assert execute(["run", str(path), "--direct_num_workers=1"]) == 0
    assert_balanced(report := read_manifest(f"out-{job}")["report"])
    return report


def written(chat):
    return "".join(f"<|start|>{message['role']}\n{message['content']}<|end|>\n" for message in chat)


def test_fine_tuning_drops_and_counts_a_chat_that_is_cut_before_its_answer(tokenizer):
    # 19 tokens are markup and headers, so the last answer that fits starts in the last cell.
    short = [[user(f"Q{row}"), assistant(f"A{row}"), user("More"), assistant(f"B{row}")] for row in range(100)]
    write_input("sample/chats", {"messages": [*short, *([user("x" * size), assistant("YZ")] for size in (2028, 2029))]})
    report = run("chats")

    trained = Counter(text for row in read_rows("out-chats") for text in trained_texts(tokenizer, row))
    assert trained == Counter(["Y", *(f"{turn}{row}<|end|>" for row in range(100) for turn in "AB")])
    assert [(step["name"], step["rows_dropped"]) for step in report["steps"] if step["rows_dropped"]] == [("Filter", 1)]


def test_the_pre_training_mix(tokenizer):
    web, books = {row["text"] for row in sample("text", 100)}, {row["content"] for row in sample("books", 100)}
    report = run("pretrain")

    documents = [ids for batch in bt.open_dataset("out-pretrain") for ids in batch["input_ids"]]
    assert {(ids.dtype, ids[-1]) for ids in documents} == {(np.dtype("uint16"), EOS)}
    lengths = {tokenizer.decode(ids[:-1]): len(ids) for ids in documents}
    assert len(lengths) == len(documents)
    assert web <= lengths.keys() <= web | books
    assert sum(lengths[text] for text in web) / sum(lengths.values()) == pytest.approx(0.75, abs=0.01)
    assert [step["rows_dropped"] for step in report["steps"] if step["name"] == "Dedup"] == [100 - len(books)] == [10]


def test_preference_pairs(tokenizer):
    sides = ("chosen", "rejected")
    pairs = [[row[side] for side in sides] for row in sample("pairs", 60)]
    fitting = [pair for pair in pairs if max(tokenizer.encoder.encode(list(map(written, pair))).lengths) <= 1024]
    report, found = run("preferences"), []

    for row in read_rows("out-preferences"):
        longest = max(row[f"{side}_length"] for side in sides)
        assert {len(row[side]) for side in sides} == {min(width for width in (256, 512, 1024) if width >= longest)}
        texts = [tokenizer.decode(np.compress(row[f"{side}_mask"], row[side])) for side in sides]
        answers = [trained_texts(tokenizer, {"input_ids": row[it], "labels": row[f"{it}_labels"]}) for it in sides]
        found.append((texts, answers))
    expected = [(list(map(written, pair)), [[f"{chat[-1]['content']}<|end|>"] for chat in pair]) for pair in fitting]
    assert sorted(found) == sorted(expected)
    assert report["rows_dropped"] == len(pairs) - len(fitting) > 0


@pytest.mark.parametrize("prompt", ["Why?", [user("Why?")]])
@pytest.mark.parametrize("store", [str, lambda answer: [assistant(answer)]])
def test_the_prompt_of_a_pair_is_kept_and_not_trained_on(tokenizer, prompt, store):
    write_input("sample/pairs", {"prompt": [prompt], "chosen": [store("So.")], "rejected": [store("No.")]})
    run("preferences")
    (row,) = read_rows("out-preferences")
    for side, answer in [("chosen", "So."), ("rejected", "No.")]:
        assert tokenizer.decode(row[side][: row[f"{side}_length"]]) == written([user("Why?"), assistant(answer)])
        assert trained_texts(tokenizer, {"input_ids": row[side], "labels": row[f"{side}_labels"]}) == [
            f"{answer}<|end|>"
        ]
