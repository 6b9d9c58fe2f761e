"""`bad_rows` and `max_bad` in whole jobs."""

import json

import apache_beam as beam
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Positions
from beam_tensor.errors import TensorError
from beam_tensor.steps.tokenize.text import TokenizeStep
from beam_tensor.transforms import beam_yaml
from tests.planning import names, plan_of, source
from tests.support import collect, read_manifest, read_rows, run_job
from tests.tokenizing import CHATML, write_tokenizer

STRICT = "{% if messages[0].role == 'robot' %}{{ raise_exception('no robots') }}{% endif %}" + CHATML
SMALL_CHUNKS = "--tensor_chunk_bytes=20000"


def line(id, text="hi", role="user"):
    chat = [{"role": role, "content": "a"}, {"role": "assistant", "content": "b"}]
    return json.dumps({"id": id, "text": text, "chat": chat}) + "\n"


@pytest.fixture
def tokenizer(tmp_path):
    return write_tokenizer(tmp_path / "tokenizer", template=STRICT)


def test_three_bad_rows_among_a_thousand(tmp_path, tokenizer):
    lines = list(map(line, range(1000)))
    for number, bad in {10: "\n", 20: '{"id": 5, "te\n', 500: line(-1, None), 900: line(-2, role="robot")}.items():
        lines.insert(number - 1, bad)
    (path := tmp_path / "in.jsonl").write_text("".join(lines))
    drop = {"tokenizer": tokenizer, "bad_rows": "drop"}
    job = {
        "input": {"path": str(path), "bad_rows": "drop"},
        "steps": [
            {"tokenize": {"column": "text", "into": "text_ids", **drop}},
            {"tokenize_chat": {"column": "chat", **drop}},
        ],
        "output": str(tmp_path / "out"),
        "dead_letters": {"path": str(tmp_path / "dead"), "format": "jsonl"},
    }
    bt.run(job, [SMALL_CHUNKS])

    assert [row["id"] for row in read_rows(tmp_path / "out")] == list(range(1000))
    (broken,), (null,), (chat,) = (bt.head(folder).to_pylist() for folder in sorted((tmp_path / "dead").iterdir()))
    assert (broken["source_file"], broken["source_line"], broken["record"]) == (str(path), 20, '{"id": 5, "te')
    assert broken["drop_reason"].startswith("ReadSequences: an object does not end")
    assert null["drop_reason"] == f"Tokenize: column 'text' is null, in {path}, line 500"
    assert chat["drop_reason"].endswith(f"no robots, in {path}, line 900")
    report = read_manifest(tmp_path / "out")["report"]
    assert (report["rows_in"], report["rows_dropped"], report["rows_out"]) == (1003, 3, 1000)
    assert [step["details"]["bad_rows"] for step in report["steps"]] == [
        {"an object does not end": 1},
        {"column 'text' is null": 1},
        {"the template fails on this chat with TemplateError": 1},
    ]


def test_the_share_is_of_the_whole_data_set_and_of_one_step(tmp_path, tokenizer):
    """All the bad rows are in one chunk."""
    (path := tmp_path / "in.jsonl").write_text("?\n" * 20 + line(0, None) * 10 + line(1) * 990)

    def run(max_bad):
        steps = [bt.Tokenize("text", tokenizer, bad_rows="drop", max_bad=max_bad)]
        run_job(bt.ReadSequences(path, bad_rows="drop", max_bad=0.02), steps, tmp_path / "out", SMALL_CHUNKS)

    with pytest.raises(Exception, match=r"Tokenize: 10 of 1,000 rows are bad.*column 'text' is null \(10\)"):
        run(0.009)
    assert not list(tmp_path.glob("out/**/*.*"))
    run(0.01)
    assert read_manifest(tmp_path / "out")["rows"] == 990


def test_dead_letters_of_a_read_in_python(tmp_path):
    (path := tmp_path / "in.csv").write_text("a,b\n1,x\n2\n3,z\n")
    read = bt.ReadSequences(path, bad_rows="drop", max_bad=1).with_dead_letters("why")
    (letter,) = collect(lambda pipeline: (pipeline | read).dropped | bt.ToRows())
    assert (letter["source_line"], letter["record"], "number of cells" in letter["why"]) == (3, "2", True)


def test_bad_rows_leave_the_tokens_of_the_others_as_they_were(tokenizer, monkeypatch):
    monkeypatch.setattr("beam_tensor.steps.tokenize.tokenizing._RUN_BYTES", 32)
    table = pa.table({"p": ["a", "b", "<s>", "cd", "long prompt"], "t": ["hi", None, "x", "hi hi hi hi", "b"]})
    options = {"prompt_column": "p", "max_length": 6}
    kept = TokenizeStep("t", tokenizer, bad_rows="drop", **options)(Chunk(table))
    assert kept.table.equals(TokenizeStep("t", tokenizer, **options)(Chunk(table.take([0, 3]))).table)
    assert kept.dropped[0].chunk.table.equals(table.take([1, 2, 4]))


def test_a_stream_has_no_share_to_judge(tokenizer):
    step, stream = (
        {"column": "a", "tokenizer": tokenizer, "bad_rows": "drop"},
        source(positions=Positions.NONE, bounded=False),
    )
    with pytest.raises(TensorError, match="Set it to 1"):
        plan_of([{"tokenize": step}], rows=stream)
    assert names(plan_of([{"tokenize": step | {"max_bad": 1}}], rows=stream)) == ["Tokenize"]


@pytest.mark.parametrize("arguments", [{"bad_rows": "skip"}, {"max_bad": 5}, {"max_bad": "1%"}, {"max_bad": True}])
def test_wrong_arguments_are_named(arguments):
    with pytest.raises(TensorError, match=f"ReadSequences: {next(iter(arguments))}"):
        bt.ReadSequences("in", **arguments)


def test_beam_yaml_gives_bad_rows_to_error_handling(tmp_path):
    (path := tmp_path / "in.jsonl").write_text('{"a": 1}\n?\n')
    read = beam_yaml.read_sequences(path=str(path), bad_rows="drop", max_bad=0.5, error_handling={"output": "bad"})
    assert read._yaml_requires_inputs is False
    errors = collect(
        lambda p: (p | read)["bad"] | beam.Map(lambda error: (error.element.source_line, error.element.record))
    )
    assert errors == [(2, "?")]


def test_head_can_pass_over_bad_rows(tmp_path):
    (path := tmp_path / "in.jsonl").write_text('?\n{"a": 1}\n')
    assert bt.head(path, settings={"bad_rows": "drop"}).to_pylist() == [{"a": 1}]


@pytest.mark.parametrize(
    ("step", "argument", "arguments"),
    [
        ("join", "other", {"on": "text", "how": "anti"}),
        ("decontaminate", "against", {"column": "text", "ngram": 2}),
    ],
)
def test_the_input_of_a_step_cannot_drop_rows_uncounted(tmp_path, step, argument, arguments):
    (rows := tmp_path / "in.jsonl").write_text('{"text": "one two"}\n{"text": "three four"}\n')
    (other := tmp_path / "other.jsonl").write_text('?\n{"text": "one two"}\n')
    dropping, clean, out = (
        {"path": str(other), "bad_rows": "drop", "max_bad": 0.5},
        tmp_path / "clean",
        tmp_path / "out",
    )

    def run(value):
        bt.run({"input": str(rows), "steps": [{step: {argument: value, **arguments}}], "output": str(out)})

    with pytest.raises(TensorError, match=f"{argument} cannot drop bad rows"):
        run(dropping)
    bt.run({"input": dropping, "steps": [], "output": str(clean)})
    run(str(clean))
    assert read_rows(out) == [{"text": "three four"}]
