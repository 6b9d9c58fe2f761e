import json
import warnings

import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.tally import Count, Fate
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.tokenize import tokenizing
from beam_tensor.steps.tokenize.text import TokenizeStep
from tests.tokenizing import BOS, EOS, SPECIAL, tokenized, trained_texts, write_tokenizer

KINDS = ["bytes", "pieces", "words"]
TEXTS = st.lists(st.sampled_from([*"abcd.hiA é☃\n", "</s>", "<s>"]), max_size=8).map("".join)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: write_tokenizer(tmp_path_factory.mktemp(kind), kind, ("<s>", "<|end|>")) for kind in KINDS}


@pytest.fixture
def plain(tmp_path):
    return write_tokenizer(tmp_path)


def library_ids(folder, texts):
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return [tokenizer.encode(text).ids for text in texts]


@pytest.mark.parametrize("kind", KINDS)
@given(texts=st.lists(TEXTS, max_size=6), run_bytes=st.sampled_from([1, 20, 1000]))
def test_ids_are_the_librarys_however_the_rows_are_cut(folders, kind, texts, run_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizing, "_RUN_BYTES", run_bytes)
        rows = tokenized(
            TokenizeStep("text", folders[kind], split_special_tokens=False), {"text": pa.array(["x", *texts])[1:]}
        )
    assert rows == [{"input_ids": ids} for ids in library_ids(folders[kind], texts)]


@given(pairs=st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_a_token_has_a_label_if_any_of_its_bytes_is_the_completions(folders, pairs):
    step = TokenizeStep("answer", folders["bytes"], prompt_column="prompt", eos=False, split_special_tokens=False)
    rows = tokenized(step, dict(zip(("prompt", "answer"), zip(*pairs, strict=True), strict=True)))

    assert [row["input_ids"] for row in rows] == library_ids(folders["bytes"], map("".join, pairs))
    for (prompt, _), row in zip(pairs, rows, strict=True):
        (_, *ids, last), expected, end = row["input_ids"], [], 0
        for id in ids:
            end += len(step.tokenizer.encoder.token_of(id))  # a character for each byte
            expected.append(id if end > len(prompt.encode()) else -100)
        assert row["labels"] == [-100, *expected, last]


@pytest.mark.parametrize(
    ("kind", "prompt", "answer", "trained"),
    [
        ("bytes", "a.", "b", ".b"),
        ("bytes", "abc", "d", "cd"),  # alone, the prompt is one token
        ("pieces", "a.", "b", ".b"),
        ("pieces", "é</s>hi", " hi ☃", " hi ☃"),
        ("pieces", "hi</s>", "b", " b"),
        ("words", "Hi É,", " Hi", "hi"),
        ("words", "A H", "I b", "hi b"),
        ("words", "☃ Abc", "d", "##cd"),
    ],
)
def test_a_token_that_spans_the_join_is_trained_on(tmp_path, kind, prompt, answer, trained):
    step = TokenizeStep("answer", write_tokenizer(tmp_path, kind), "prompt", eos=False, split_special_tokens=False)
    (row,) = tokenized(step, {"prompt": [prompt], "answer": [answer]})
    assert trained_texts(step.tokenizer, row) == [trained]


@pytest.mark.parametrize("frame", [("", ""), ("<s>", "</s>")])
@pytest.mark.parametrize("eos", [None, True, EOS])
def test_each_row_ends_in_one_trained_end_token(tmp_path, frame, eos):
    step = TokenizeStep("answer", write_tokenizer(tmp_path, frame=frame), prompt_column="prompt", eos=eos)
    rows = tokenized(step, {"prompt": ["Q", "Q", "", "Q"], "answer": ["hi", "hi</s>", "", ""]})
    assert [trained_texts(step.tokenizer, row) for row in rows] == [["hi</s>"]] * 2 + [["</s>"]] * 2
    assert [row["input_ids"].count(BOS) for row in rows] == [bool(frame[0])] * 4


def test_an_end_token_of_id_0_is_appended(plain):
    assert tokenized(TokenizeStep("text", plain, eos=0), {"text": [""]}) == [{"input_ids": [0]}]
    assert tokenized(TokenizeStep("text", plain, eos=False), {"text": [""]}) == [{"input_ids": []}]


def test_a_special_tokens_spelling_can_stay_plain_text(plain):
    step = TokenizeStep("answer", plain, prompt_column="prompt", eos=True, split_special_tokens=True)
    (row,) = tokenized(step, {"prompt": ["<s>"], "answer": ["</s>"]})
    assert (len(row["input_ids"]), row["input_ids"].count(EOS), row["labels"].count(-100)) == (8, 1, 3)
    assert tokenized(TokenizeStep("text", plain), {"text": ["</s>"]}) == [{"input_ids": [EOS]}]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("text", ["a</s>b", "<s>", "a</s></s>", "[UNK]"])
def test_a_text_that_spells_a_special_token_is_bad_until_told_what_it_means(tmp_path, kind, text):
    folder, table = write_tokenizer(tmp_path, kind), {"text": ["☃ fine</s>", text]}
    with pytest.raises(RowError, match=r"spells the special token .* \(row 1\). Set `split_special_tokens`"):
        tokenized(TokenizeStep("text", folder), table)
    kept, made = (tokenized(TokenizeStep("text", folder, split_special_tokens=it), table)[1] for it in (True, False))
    assert min(kept["input_ids"]) >= len(SPECIAL) > min(made["input_ids"])


def test_each_bad_row_has_its_own_fault_and_leaves_the_others_alone(plain):
    step = TokenizeStep("text", plain)
    (run,) = step._runs(pa.table({"text": ["hi", None, "a<s>", "hi"]}))
    assert [(fault.row, "null" in fault.problem) for fault in run.faults] == [(1, True), (2, False)]
    assert [run.ids[0], run.ids[-1]] == step.tokenizer.encoder.encode(["hi"]).ids.tolist() * 2


def test_columns_know_their_pad_values_and_the_tokens_around_a_text(tmp_path):
    folder = write_tokenizer(tmp_path, frame=("<s>", "<|end|>"), pad_token="<|bot|>")
    ids, labels = TokenizeStep("a", folder, "q")(Chunk(pa.table({"q": ["Q"], "a": ["A"]}))).table.schema
    assert [marks.mark_of(ids, key) for key in (marks.PAD_ID, marks.OPENING_IDS, marks.CLOSING_IDS)] == ["5", "0", "3"]
    assert [marks.mark_of(labels, key) for key in (marks.PAD_ID, marks.LABELS)] == ["-100", "true"]
    step = TokenizeStep("a", write_tokenizer(tmp_path, pad_token=None))
    assert list(step(Chunk(pa.table({"a": ["A"]}))).table.schema.field(0).metadata) == [marks.TOKENIZER]


@pytest.mark.parametrize(
    ("first", "second", "expected", "cut"),
    [
        ("12", "34", "<s>12<|end|>34<|end|>", 0),
        ("1", "23456789", "<s>1<|end|>2345<|end|>", 4),
        ("12345", "6789", "<s>123<|end|>67<|end|>", 4),
        ("123", "456", "<s>12<|end|>456<|end|>", 1),
        ("", "", "<s><|end|><|end|>", 0),
    ],
)
def test_a_pair_loses_the_end_of_its_longer_text_and_that_is_counted(folders, first, second, expected, cut):
    step = TokenizeStep("a", folders["bytes"], pair_column="b", max_length=8)
    result = step(Chunk(pa.table({"a": [first], "b": [second]})))
    (row,) = result.table.to_pylist()
    assert step.tokenizer.decode(row["input_ids"]) == expected
    ones = len(row["input_ids"]) - row["input_ids"].index(3) - 1
    assert row["token_type_ids"] == [0] * (len(row["input_ids"]) - ones) + [1] * ones
    counts = [result.tally[Count(fate, "token_type_ids")] for fate in (Fate.IN, Fate.TRUNCATED)]
    assert (counts, result.tally[Count(Fate.TRUNCATED)]) == ([len(row["input_ids"]) + cut, cut], bool(cut))


@pytest.mark.parametrize(("side", "expected"), [("right", "<s>12</s>"), ("left", "<s>45</s>")])
def test_max_length_keeps_the_tokens_around_a_text(tmp_path, side, expected):
    step = TokenizeStep("a", write_tokenizer(tmp_path, frame=("<s>", ""), truncation_side=side), eos=True, max_length=4)
    assert step.tokenizer.decode(tokenized(step, {"a": ["12345"]})[0]["input_ids"]) == expected


def test_a_completion_that_max_length_cuts_off_whole_is_bad(plain):
    step = TokenizeStep("a", plain, "q", max_length=4)
    assert trained_texts(step.tokenizer, tokenized(step, {"q": ["12"], "a": ["345"]})[0]) == ["3</s>"]
    with pytest.raises(RowError, match="no room for its completion"):
        tokenized(step, {"q": ["123"], "a": ["45"]})


def test_the_files_own_truncation_and_padding_are_ignored(tmp_path):
    side = {"direction": "Right"}
    own = {
        "truncation": {**side, "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {**side, "strategy": {"Fixed": 4}, "pad_id": EOS, "pad_type_id": 0, "pad_token": "</s>"},
    }
    rows = tokenized(TokenizeStep("text", write_tokenizer(tmp_path, definition=own)), {"text": ["123456", "12"]})
    assert [len(row["input_ids"]) for row in rows] == [6, 2]


@pytest.mark.parametrize("type", [pa.string(), pa.large_string()])
def test_columns_marks_and_counts(plain, type):
    other = pa.field("other", pa.list_(pa.uint8()), nullable=False, metadata={"kept": "yes"})
    table = pa.table([["Q"], ["hi!"], [[1]]], schema=pa.schema([("prompt", type), ("answer", type), other]))
    step = TokenizeStep("answer", plain, "prompt", into="ids", labels_column="targets", dtype="uint16")
    result = step(Chunk(table))

    schema = result.table.schema
    assert schema == pa.schema([other, ("ids", pa.list_(pa.uint16())), ("targets", pa.list_(pa.int32()))])
    assert schema.field("other").metadata == other.metadata
    about = json.loads(marks.mark_of(schema.field("ids"), marks.TOKENIZER))
    assert about == {"name": plain, "hash": step.tokenizer.hash, "labels": "targets"}
    assert result.tally == {Count(Fate.IN, "ids"): 4, Count(Fate.IN, "targets"): 4}
    assert list(tokenized(TokenizeStep("answer", plain, keep_text=True), table)[0]) == [
        *table.schema.names,
        "input_ids",
    ]
    assert list(tokenized(TokenizeStep("answer", plain, into="answer"), table)[0]) == ["prompt", "other", "answer"]


def test_filler_rows_get_no_tokens(plain):
    schema = pa.schema([("text", pa.string()), marks.derived_field(marks.ROW_MASK, pa.int8())])
    rows = tokenized(TokenizeStep("text", plain, eos=True), pa.table([[None, "", ""], [0, 1, 0]], schema=schema))
    assert [row["input_ids"] for row in rows] == [[], [EOS], []]


@pytest.mark.parametrize(("bad", "message"), [(None, "'text' is null"), (b"\xff", "'text' is not UTF-8")])
def test_a_bad_text_is_named_by_its_row(plain, monkeypatch, bad, message):
    monkeypatch.setattr(tokenizing, "_RUN_BYTES", 12)
    with pytest.raises(RowError, match=rf"{message} \(row 5\)"):
        tokenized(TokenizeStep("text", plain), {"text": pa.array([b"a"] * 5 + [bad, b"b"]).view(pa.string())})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "txet"}, "no column 'txet'. Did you mean 'text'"),
        ({"column": "number"}, "'number' is int64, not text"),
        ({"prompt_column": "text"}, "named twice"),
        ({"into": "number"}, "already a column 'number'. Set `into`"),
        ({"prompt_column": "prompt", "labels_column": "number"}, "Set `labels_column`"),
        ({"prompt_column": "prompt", "into": "labels"}, "both 'labels'"),
        ({"dtype": "uint8"}, "uint8 cannot hold the token id 270"),
        ({"dtype": "uint16", "eos": 70_000}, "uint16 cannot hold the token id 70000"),
        ({"dtype": "float32"}, "type of integer"),
        ({"eos": "</s>"}, "eos must be a whole number"),
        ({"prompt_column": "prompt", "pair_column": "number"}, "either a `prompt_column` or a `pair_column`"),
        ({"pair_column": "prompt", "into": "token_type_ids"}, "already a column 'token_type_ids'"),
        ({"eos": True, "max_length": 1}, "`max_length` must be more"),
        ({"tokenizer": 7}, "a model's name, a folder or a file"),
    ],
)
def test_mistakes_show_on_no_rows(plain, arguments, message):
    empty = pa.table({"text": ["a"], "prompt": ["b"], "number": [1]}).slice(0, 0)
    with pytest.raises(TensorError, match=message):
        tokenized(TokenizeStep(**{"column": "text", "tokenizer": plain, **arguments}), empty)


def test_an_unknown_end_token_is_refused(tmp_path):
    with pytest.raises(TensorError, match=r"names no end token\. Set `eos`"):
        TokenizeStep("text", write_tokenizer(tmp_path, eos_token=None), eos=True)


def test_only_the_slow_library_is_warned_of(plain):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        TokenizeStep("text", plain)
    assert ["many times faster" in str(each.message) for each in caught] == [True] * (tokenizers.__version__ < "1")
