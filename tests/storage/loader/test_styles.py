"""The batches of each `style`, cell by cell. `tests/models` gives them to real models and trainers."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import beam_tensor as bt
from beam_tensor.chunks import marks
from beam_tensor.steps.batch import BatchStep
from beam_tensor.steps.pack.step import PackStep
from beam_tensor.steps.pad.step import PadStep
from beam_tensor.storage.loader import styles
from tests.storage.loader.made import write_steps

X = -100
BOTH = ["input_ids", "labels"]
ROWS = {"input_ids": [[1, 2, 3], [4, 5], [6]], "labels": [[1, X, 3], [4, 5], [6]], "text": ["a", "b", "c"]}
UNPACKED = {
    "input_ids": [[1, 2, 3], [4, 5, 0], [6, 0, 0]],
    "labels": [[X, X, 3], [X, 5, X], [X, X, X]],
    "attention_mask": [[1, 1, 1], [1, 1, 0], [1, 0, 0]],
}
CAUSAL = SimpleNamespace(can_generate=lambda: True, config=SimpleNamespace(is_encoder_decoder=False))
ENCODER_DECODER = SimpleNamespace(can_generate=lambda: True, config=SimpleNamespace(is_encoder_decoder=True))
ENCODER = SimpleNamespace(can_generate=lambda: False)
LAYOUTS = {
    "ragged": lambda columns: [BatchStep(3)],
    "right": lambda columns: [PadStep(columns, 3), BatchStep(3)],
    "left": lambda columns: [PadStep(columns, 3, side="left"), BatchStep(3)],
    "packed": lambda columns: [PackStep(columns, 9), BatchStep(2, remainder="pad")],
    "only the ids padded": lambda columns: [PadStep("input_ids", 3), BatchStep(3)],
    "only the ids packed": lambda columns: [PackStep("input_ids", 9), BatchStep(1)],
}


@pytest.fixture(autouse=True, scope="module")
def _causal_models_keep_sequences_apart():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(styles, "packing_for", lambda model: "boundaries")
        yield


@pytest.fixture
def made(tmp_path):
    return lambda rows, *steps: write_steps(tmp_path, rows, *steps)


def plain(batch):
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in batch.items()}


def first_batch(out, **arguments):
    batch = bt.open_dataset(out, style="transformers", **arguments)[0]
    assert batch["input_ids"].dtype == np.int64
    return plain(batch)


def marked(rows, **marks_by_column):
    table = pa.table(rows)
    return table.cast(pa.schema(marks.with_marks(field, marks_by_column.get(field.name, {})) for field in table.schema))


def tokenised(labels=None):
    return {marks.TOKENIZER: json.dumps({"name": "t", "hash": "0", "labels": labels})}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_a_model_each_sequence_gets_a_row_padded_on_the_right(made, layout):
    assert first_batch(made(ROWS, *LAYOUTS[layout](BOTH))) == UNPACKED


def test_packed_rows_come_with_their_boundaries_and_padding_is_one_more_sequence(made):
    out = made(ROWS, PackStep(BOTH, 9, value={"input_ids": -1}), BatchStep(2, remainder="pad"))
    assert first_batch(out, model=CAUSAL) == {
        "input_ids": [[1, 2, 3, 4, 5, 6, 0, 0, 0], [0] * 9],
        "labels": [[X, X, 3, X, 5, X, X, X, X], [X] * 9],
        "position_ids": [[0, 1, 2, 0, 1, 0, 0, 1, 2], list(range(9))],
        "use_cache": False,
        "cu_seq_lens_q": [0, 3, 5, 6, 9, 18],
        "cu_seq_lens_k": [0, 3, 5, 6, 9, 18],
        "max_length_q": 9,
        "max_length_k": 9,
        "seq_idx": [[0, 0, 0, 1, 1, 2, 3, 3, 3], [4] * 9],
    }
    assert first_batch(out, model=CAUSAL, columns="input_ids")["labels"][0] == [X, 2, 3, X, 5, X, X, X, X]


@pytest.mark.parametrize("model", [None, CAUSAL])
def test_stored_labels_on_padding_and_across_a_boundary_are_not_trained_on(made, model):
    cells = {"input_ids": [1, 2, 3, 4, 0], "labels": [1, 2, 3, 4, 0], "segment_ids": [1, 1, 2, 2, 0]}
    packed = {name: {marks.SEGMENTS: "segment_ids"} for name in BOTH} | {"segment_ids": {marks.DERIVED: "true"}}
    rows = marked({name: pa.array([row], pa.list_(pa.int32(), 5)) for name, row in cells.items()}, **packed)
    assert first_batch(made(rows), model=model)["labels"] == ([[X, 2, X, 4, X]] if model else [[X, 2], [X, 4]])


def test_padded_rows_keep_their_shape_and_get_the_tokenizers_pad_id(made):
    rows = marked({"input_ids": [[7, 8]]}, input_ids={marks.PAD_ID: "1"})
    assert first_batch(made(rows, PadStep("input_ids", 3, value=9), BatchStep(2, remainder="pad"))) == {
        "input_ids": [[7, 8, 1], [1, 1, 1]],
        "labels": [[X, 8, X], [X, X, X]],
        "attention_mask": [[1, 1, 0], [0, 0, 0]],
    }


def test_filler_rows_of_a_fixed_width_are_not_trained_on(made):
    rows = {"input_ids": pa.array([[1, 2]], pa.list_(pa.int32(), 2))}
    assert first_batch(made(rows, BatchStep(2, remainder="pad")))["labels"] == [[X, 2], [X, X]]


def test_the_one_column_of_tokens_is_found(made):
    rows = {"tokens": pa.array([[1, 2, 3], [], [65535, 5]], pa.list_(pa.uint16())), "id": [0, 1, 2]}
    assert first_batch(made(rows), batch_size=3)["labels"] == [[X, 2, 3], [X, X, X], [X, 5, X]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_mask_of_another_tool_is_respected(made, layout):
    rows = {"input_ids": [[9, 1, 2], [3, 4, 9]], "attention_mask": [[0, 1, 1], [1, 1, 0]]}
    batch = first_batch(made(rows, *LAYOUTS[layout](list(rows))))
    assert [[label for label in row if label != X] for row in batch["labels"]] == [[2], [4]]
    assert [row[:2] for row in batch["input_ids"]] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("steps", [[], [PadStep(BOTH, 8, side="left")]])
@pytest.mark.parametrize("boundaries", [{"seq_lengths": [[3, 2], [1]]}, {"position_ids": [[0, 1, 2, 0, 1], [0]]}])
def test_rows_that_another_tool_packed_are_unpacked(made, boundaries, steps):
    rows = {"input_ids": [[1, 2, 3, 4, 5], [6]], "labels": [[1, X, 3, 4, 5], [6]]} | boundaries
    batch = first_batch(made(rows, *steps, BatchStep(2)), model=CAUSAL)
    assert {name: [row[:3] for row in rows] for name, rows in batch.items()} == UNPACKED


def test_a_tokenizers_constant_columns_need_not_be_cut_with_the_ids(made):
    rows = {"input_ids": [[1, 2, 3]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]}
    rows["position_ids"] = [[0, 1, 2]]
    assert first_batch(made(rows, PadStep("input_ids", 2, overflow="truncate")))["labels"] == [[X, 2]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "values", "column_marks", "arguments"),
    [
        ("targets", ROWS["labels"], {marks.LABELS: "true"}, {}),
        ("targets", ROWS["labels"], {}, {"labels": "targets"}),
        ("completion_mask", [[1, 0, 1], [1, 1], [1]], {}, {}),
        ("assistant_masks", [[True, False, True], [True, True], [True]], {}, {}),
        ("trained", [[1.0, 0.0, 1.0], [1.0, 1.0], [1.0]], {}, {"loss_mask": "trained"}),
    ],
)
def test_what_says_where_to_train_is_honoured_or_asked_about(made, layout, name, values, column_marks, arguments):
    rows = marked({"input_ids": ROWS["input_ids"], name: values}, input_ids=tokenised("labels"), **{name: column_marks})
    out = made(rows, *LAYOUTS[layout](["input_ids", name]))
    assert first_batch(out, **arguments) == UNPACKED
    assert first_batch(out, columns="input_ids")["labels"][0] == [X, 2, 3]
    if arguments:
        with pytest.raises(bt.TensorError, match=f"'{name}' has an entry for each id.*`labels` or `loss_mask`"):
            bt.open_dataset(out, style="transformers")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_lists_are_no_reason_to_stop(made, layout):
    rows = {"input_ids": ROWS["input_ids"], "id": [0, 1, 2], "tags": [[1], [2, 3], []], "holes": [[None], None, [1]]}
    rows["embedding"] = [[0.5] * 4] * 3
    assert first_batch(made(rows, *LAYOUTS[layout]("input_ids")))["labels"][0] == [X, 2, 3]


def test_labels_of_an_unknown_name_are_noticed_beside_ids_that_were_cut(made):
    out = made(
        {"input_ids": ROWS["input_ids"], "targets": ROWS["labels"]}, PadStep("input_ids", 2, overflow="truncate")
    )
    with pytest.raises(bt.TensorError, match="'targets' has an entry for each id"):
        first_batch(out)


def test_a_copy_of_the_ids_is_no_target(made):
    rows = marked(dict.fromkeys(BOTH, ROWS["input_ids"]), input_ids=tokenised(), labels=tokenised())
    assert first_batch(made(rows, BatchStep(3)))["labels"] == [[X, 2, 3], [X, 5, X], [X, X, X]]


@pytest.mark.parametrize(("labels_marks", "model"), [(tokenised(), None), ({}, ENCODER_DECODER)])
def test_a_target_is_trained_on_whole_and_never_fits_a_causal_model(made, labels_marks, model):
    rows = marked({"input_ids": [[1, 2], [3]], "labels": [[1], [5, 6]]}, labels=labels_marks)
    out = made(rows, PadStep("input_ids", 2), PadStep("labels", 2, value=0), BatchStep(2))
    assert first_batch(out, model=model)["labels"] == [[1, X, X], [5, 6, X]]
    with pytest.raises(bt.TensorError, match=r"a label for each id.*encoder-decoder"):
        bt.open_dataset(out, style="transformers", model=CAUSAL)


def test_a_classifier_gets_its_classes_and_token_types_and_no_filler(made):
    rows = {"input_ids": [[1, 2], [3]], "token_type_ids": [[0, 1], [0]], "label": pa.array([1, 0], pa.int8())}
    assert first_batch(made(rows, BatchStep(3, remainder="pad")), model=ENCODER) == {
        "input_ids": [[1, 2], [3, 0]],
        "token_type_ids": [[0, 1], [0, 0]],
        "attention_mask": [[1, 1], [1, 0]],
        "labels": [1, 0],
    }


@pytest.mark.parametrize("model", [None, ENCODER])
def test_a_tagger_keeps_its_first_label(made, model):
    assert first_batch(made({"input_ids": [[7, 8]], "labels": [[1, 0]]}), model=model)["labels"] == [[1, 0]]


def test_an_encoder_is_not_given_its_ids_as_labels(made):
    assert "labels" not in first_batch(made({"input_ids": [[7, 8]]}), model=ENCODER)


def sequences_in(batch):
    """Return the ids and labels of each sequence. No real id is 0."""
    found = []
    for row, ids in enumerate(batch["input_ids"].tolist()):
        positions = batch["position_ids"][row].tolist() if "position_ids" in batch else range(len(ids))
        for position, token, label in zip(positions, ids, batch["labels"][row].tolist(), strict=True):
            found += [[]] * (position == 0)
            found[-1] = found[-1] + [(token, label)] * (token != 0 or label != X)
    return sorted(filter(None, found))


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=12),
    st.lists(st.sampled_from(list(LAYOUTS)), min_size=2, max_size=2),
    st.sampled_from([None, CAUSAL]),
)
def test_collate_keeps_every_sequence_of_any_two_outputs(tmp_path_factory, ids, layouts, model):
    outputs = [
        write_steps(tmp_path_factory.mktemp("out"), {"input_ids": ids}, *LAYOUTS[n]("input_ids")) for n in layouts
    ]
    train, valid = (bt.open_dataset(out, style="transformers", model=model) for out in outputs)
    joined = pickle.loads(pickle.dumps(train.collate))([*train, *valid])
    assert sequences_in(joined) == sorted([list(zip(row, [X, *row[1:]], strict=True)) for row in ids] * 2)
    assert ("attention_mask" in joined) != ("position_ids" in joined)
    if "position_ids" in joined:
        starts = np.flatnonzero(joined["position_ids"] == 0).tolist()
        assert joined["cu_seq_lens_q"].tolist() == [*starts, joined["input_ids"].size]


def test_collate_refuses_packed_rows_without_their_positions(made):
    data = bt.open_dataset(made(ROWS, PackStep(BOTH, 9)), style="transformers", model=CAUSAL)
    with pytest.raises(bt.TensorError, match="remove_unused_columns=False"):
        data.collate([{name: data[0][name] for name in BOTH}])


@pytest.mark.parametrize("segments", ["", "gone"])
def test_packed_rows_without_their_boundaries_are_refused(made, segments):
    rows = marked({"input_ids": pa.array([[1, 2]], pa.list_(pa.int32(), 2))}, input_ids={marks.SEGMENTS: segments})
    with pytest.raises(bt.TensorError, match=r"boundaries were not kept.*segment_column"):
        bt.open_dataset(made(rows), style="transformers")


def test_labels_that_were_padded_from_other_lengths_are_refused(made):
    out = made({"input_ids": [[1, 2, 3]], "labels": [[7]]}, PadStep("input_ids", 4), PadStep("labels", 4))
    with pytest.raises(bt.TensorError, match="a label for each id"):
        first_batch(out)


PAIRS = {
    "chosen": [[1, 2, 3, 9], [1, 2, 3]],
    "chosen_labels": [[X, X, 3, X], [X, X, 3]],
    "rejected": [[1, 2, 4, 5, 9], [1, 7, 4]],
    "rejected_labels": [[X, X, 4, 5, X], [X, X, 4]],
}


@pytest.mark.parametrize("steps", [[], [PadStep(["chosen", "chosen_labels"], 6, side="left")]])
def test_pairs_are_cut_where_their_answers_start(made, steps):
    out = made(PAIRS, *steps, BatchStep(3, remainder="pad"))
    dpo, reward = (
        {name: [row.tolist() for row in rows] for name, rows in bt.open_dataset(out, style=style)[0].items()}
        for style in ("dpo", "reward")
    )
    assert dpo == {"prompt_ids": [[1, 2], [1]], "chosen_ids": [[3], [2, 3]], "rejected_ids": [[4, 5], [7, 4]]}
    assert reward == {"chosen_ids": PAIRS["chosen"], "rejected_ids": PAIRS["rejected"]}


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (PAIRS, {"columns": ["chosen", "rejected"]}, r"Choose one of \['chosen', 'rejected'\].*\"dpo\""),
        ({"input_ids": ["a"]}, {}, "Tokenize it first"),
        ({"input_ids": [[1]], "labels": [0]}, {}, "classifier.*set `columns` to 'input_ids'"),
        ({"input_ids": [[1, 2]], "labels": [[1]]}, {}, "a label for each id"),
        ({"input_ids": [[1, 2]], "completion_mask": [[1]]}, {}, "needs an entry for each id"),
        ({"input_ids": [[1, 2]], "completion_mask": [[1, 0.5]]}, {}, "only 0 and 1"),
        ({"input_ids": [[1, 2, 3]], "labels": [[2, 3, 4]]}, {}, "shift it once more"),
        ({"input_ids": [[1, 2]], "seq_lengths": [[2, 2]]}, {}, "'seq_lengths' needs an entry for each id"),
        ({"input_ids": [[1, None]]}, {}, "nulls in 'input_ids'"),
        ({"input_ids": [None, [1]]}, {}, "nulls in 'input_ids'"),
        (ROWS, {"labels": "label"}, "Did you mean 'labels'"),
        (ROWS, {"model": "gpt2"}, "a loaded `transformers` model"),
        (ROWS, {"model": CAUSAL, "style": None}, '`model` is for style="transformers"'),
        (ROWS, {"model": ENCODER_DECODER, "columns": "input_ids"}, "ids of its target"),
        (ROWS, {"style": "dpo"}, "no column 'chosen'"),
        (PAIRS, {"style": "dpo", "columns": ["chosen", "rejected"]}, "needs the labels of 'chosen'"),
        (PAIRS, {"style": "dpo", "tensors": "torch"}, "Leave `tensors` out"),
        (PAIRS | {"chosen_labels": [[X] * 4, [X] * 3]}, {"style": "dpo"}, "an answer has no labels"),
    ],
)
def test_what_a_trainer_cannot_take_is_refused(made, rows, arguments, message):
    with pytest.raises(bt.TensorError, match=message):
        bt.open_dataset(made(rows), **{"style": "transformers"} | arguments)[0]


def test_plain_batches_are_not_handed_to_a_trainer(made):
    data = bt.open_dataset(made(ROWS))
    for hand_over in (lambda: data.collate([data[0]]), data.to_huggingface):
        with pytest.raises(bt.TensorError, match="style"):
            hand_over()
