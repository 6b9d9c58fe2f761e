"""The curation steps on Beam, where rows are cut into many chunks."""

import json

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.steps.near_dedup.step import NearDedupStep
from tests.curating import curate, edited, page
from tests.support import collect, read_manifest, read_rows, write_input


def corpus():
    """Pages, copies of them with a few changes, and a long run of copies of one page."""
    random, texts = np.random.default_rng(0), []
    for _ in range(150):
        is_copy = texts and random.random() < 0.6
        texts.append(edited(random, random.choice(texts), random.integers(4)) if is_copy else page(random, 80))
    return texts[:70] + [edited(random, texts[0], copy % 2) for copy in range(60)] + texts[70:]


TEXTS = corpus()
TABLE = pa.table({"text": TEXTS, "id": range(len(TEXTS))})


def rows_in(tables):
    return sorted((row for table in tables for row in table.to_pylist()), key=lambda row: row["id"])


@pytest.mark.parametrize("flags", [["--tensor_exchange=spill"], ["--tensor_exchange=shuffle", "--tensor_max_fanout=4"]])
def test_near_duplicates_do_not_depend_on_chunks_or_on_gaps_between_rows(tmp_path, flags):
    write_input(tmp_path / "in", TABLE, files=3)
    ids = [row for row in range(len(TEXTS)) if row % 7 and not 20 < row < 60]

    def build(p):
        rows = p | bt.ReadSequences(f"{tmp_path}/in") | bt.Filter("id % 7 > 0 AND NOT id BETWEEN 21 AND 59")
        return rows | bt.NearDedup("text") | bt.ToTables()

    whole = curate(NearDedupStep, {"text": [TEXTS[row] for row in ids]}, "text")[0]["id"].to_pylist()
    assert [row["id"] for row in rows_in(collect(build, "--tensor_chunk_bytes=12000", *flags))] == [
        ids[at] for at in whole
    ]


def test_dead_letters_hold_the_match_from_another_chunk(tmp_path):
    write_input(tmp_path / "in", TABLE)

    def build(p):
        return (p | bt.ReadSequences(f"{tmp_path}/in") | bt.NearDedup("text").with_dead_letters("reason")).dropped

    letters, expected = (
        rows_in(collect(build, "--tensor_chunk_bytes=12000")),
        curate(NearDedupStep, {"text": TEXTS}, "text")[1],
    )
    for letter in letters:
        letter["reason"] = letter["reason"].replace(f"{next((tmp_path / 'in').iterdir())}, row", "the row at position")
    assert letters == expected


def test_plain_tables_are_decontaminated_against_a_pcollection():
    def build(p):
        tests = p | "Tests" >> beam.Create([pa.table({"q": [TEXTS[0]]}), pa.table({"q": [TEXTS[-1].upper()]})])
        rows = p | beam.Create([pa.table({"text": [TEXTS[-1], "other words"], "id": [0, 1]}), TABLE[:1]])
        return rows | bt.Decontaminate("text", tests) | bt.ToTables()

    assert rows_in(collect(build)) == [{"text": "other words", "id": 1}]


def test_the_summary_counts_each_rule_for_each_source_and_head_compares_a_match(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    long, question = page(np.random.default_rng(1), 200), "one two three four five six seven eight"
    inputs = {
        "web": [long, "short", "1 2 3 4 5 6", f"so {question}"],
        "forum": ["", "no", f"{long} PS"],
        "tests": [question],
    }
    for name, texts in inputs.items():
        write_input(tmp_path / name, pa.table({"text": texts}))
    steps = [
        {"text_stats": {"column": "text", "stats": ["words", "alphabetic_words"]}},
        {"filter": {"where": {"long": "words > 5", "alphabetic": "alphabetic_words > 0.8"}}},
        {"near_dedup": {"column": "text"}},
        {"decontaminate": {"column": "text", "against": "tests"}},
    ]
    job = {"inputs": {"web": "web", "forum": "forum"}, "steps": steps, "output": "out", "dead_letters": "dropped"}
    (tmp_path / "job.yaml").write_text(json.dumps(job))

    assert execute(["run", "job.yaml"]) == 0
    assert [row["text"] for row in read_rows(tmp_path / "out")] == [long]
    assert [step["dropped_by_source"] for step in read_manifest(tmp_path / "out")["report"]["steps"][-3:]] == [
        {"forum": {"long": 2}, "web": {"alphabetic": 1, "long": 1}},
        {"forum": {"NearDedup": 1}},
        {"web": {"Decontaminate": 1}},
    ]
    summary = " ".join(capsys.readouterr().out.split())
    assert (
        "Filter: 4 of 7 rows long: 3 (forum 2, web 1) alphabetic: 1 (web 1) NearDedup: 1 of 3 rows (forum 1)" in summary
    )

    assert execute(["head", "dropped/3-near_dedup"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "in common 200 of 201 words" in shown
    assert "differences 'PS' for ''" in shown
