"""The job file of docs/curation.md does what that page says."""

import json
from pathlib import Path

from beam_tensor.cli.main import execute
from beam_tensor.steps.tokenize.tokenizer import load_tokenizer
from pipelines import make_data
from tests.curating import plain_words, runs_of
from tests.etl import assert_balanced
from tests.support import ROOT, read_manifest, read_rows
from tests.tokenizing import EOS, write_tokenizer


def lines_in(folder):
    return [json.loads(line) for file in sorted(Path(folder).glob("*.jsonl")) for line in file.read_text().splitlines()]


def test_the_clean_corpus_and_its_tokens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer = load_tokenizer(write_tokenizer("openai-community/gpt2"))
    for kind in ("crawl", "forum", "exam"):
        make_data.write(kind, Path("sample", kind), 120, files=2)
    pages = [row["text"] for kind in ("crawl", "forum") for row in lines_in(f"sample/{kind}")]
    question = lines_in("sample/exam")[0]["question"]
    with Path("sample/crawl/crawl-00000.jsonl").open("a") as file:
        file.write('{"text": "cut off\n')

    assert execute(["run", str(ROOT / "configs" / "curate.yaml"), "--tensor_chunk_bytes=100000"]) == 0

    clean = [row["text"] for row in lines_in("out-curate/clean")]
    assert clean == [page for page in dict.fromkeys(pages) if page in clean]
    assert not any(question.upper() in text or "\n" in text or len(text.split()) < 50 for text in clean)
    runs = [runs_of(plain_words(text), 5) for text in clean]
    assert max(len(one & other) / len(one | other) for at, one in enumerate(runs) for other in runs[:at]) < 0.9
    assert_balanced(report := read_manifest("out-curate/clean")["report"])
    dropping = [step["name"] for step in report["steps"] if step["rows_dropped"]]
    assert dropping == ["ReadSequences", "Filter", "Dedup", "NearDedup", "Decontaminate"]
    assert len(pages) / 2 < len(clean) == len(pages) + 1 - report["rows_dropped"]

    packed = read_rows("out-curate/tokens")
    ids = [id for row in packed for id, segment in zip(row["input_ids"], row["segment_ids"], strict=True) if segment]
    assert ids.count(EOS) == len(clean)
    assert sorted(tokenizer.decode([id for id in ids if id != EOS])) == sorted("".join(clean))
