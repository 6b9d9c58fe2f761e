"""What `inspect` takes raw data for, and what the job that it suggests makes of it."""

import json
from collections import defaultdict
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.cli.raw_jobs import CHAT_TOKENIZER, PAIR_TOKENIZER, TEXT_TOKENIZER, TOOL_TOKENIZER
from beam_tensor.cli.recognition import recognise
from beam_tensor.steps.tokenize.tokenizer import load_tokenizer
from tests.support import read_rows, write_input
from tests.tokenizing import CHATML, assistant, trained_texts, user, write_tokenizer

PROSE = "Some words, enough of them to be taken for a text."
TIMES = pa.array(range(4), pa.timestamp("s"))


@pytest.fixture
def suggested(tmp_path, monkeypatch, capsys):
    """Run the job as it is printed, and return the rows. A tiny tokenizer lies in a folder of each model's name."""
    monkeypatch.chdir(tmp_path)

    def suggested(path, *flags, split=""):
        assert execute(["inspect", str(path), *flags]) == 0
        job = capsys.readouterr().out.partition("A job file to start from\n")[2]
        for name in (CHAT_TOKENIZER, TEXT_TOKENIZER, "model"):
            write_tokenizer(name)
        write_tokenizer(TOOL_TOKENIZER, template="{{ tools | tojson if tools }}" + CHATML)
        write_tokenizer(PAIR_TOKENIZER, frame=("<s>", "<|end|>"))
        (tmp_path / "job.yaml").write_text(job)
        assert execute(["run", "job.yaml", "--direct_num_workers=1"]) == 0, capsys.readouterr().err
        return read_rows(f"out/{split}")

    return suggested


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"userId": [1], "movieId": [2], "rating": [3.5], "timestamp": [4]},
            ("events", {"key": "userId", "item": "movieId", "time": "timestamp"}),
        ),
        (
            {"session": [1], "item_price": [5], "ITEM_ID": ["a"], "review": [PROSE]},
            ("events", {"key": "session", "item": "ITEM_ID"}),
        ),
        (
            {"n": range(4), "car": [1, 1, 2, 2], "kind": list("aaab"), "gate": list("abca"), "at": TIMES},
            ("events", {"key": "car", "item": "gate", "time": "at"}),
        ),
        ({"user": [1], "item": [2], "time": ["12/31/2023"]}, ("events", {"key": "user", "item": "item"})),
        ({"user": [1], "aid": [2], "ts": ["2023/12/31"]}, ("events", {"key": "user", "item": "aid", "time": "ts"})),
        ({"url": ["u" * 99], "body": [PROSE], "date": ["2020"]}, ("text", {"text": "body"})),
        ({"user": ["a"], "url": ["b"], "text": [PROSE], "date": ["2020"]}, ("text", {"text": "text"})),
        ({"正文": ["文" * 20]}, ("text", {"text": "正文"})),
        ({"question": ["a"], "answer": ["b"]}, ("chats", {"prompt": "question", "messages": "answer"})),
        ({"question": ["a"], "answer": [" b"]}, ("text", {"prompt": "question", "text": "answer"})),
        ({"prompt": [PROSE], "turns": [[user("a")]]}, ("chats", {"messages": "turns"})),
        ({"chat": [None, json.dumps([user("a")])]}, ("chats", {"messages": "chat"})),
        ({"text": ['["role"]']}, ("text", {"text": "text"})),
        ({"text": [PROSE], "input_ids": [[1]]}, None),
        ({"id": range(4), "name": list("abcd"), "time": TIMES}, None),
        ({"name": pa.array([], pa.string())}, None),
    ],
)
def test_raw_data_is_recognised(columns, expected):
    found = recognise(pa.table(columns))
    assert (found and found[:2]) == expected


def test_an_event_log_becomes_histories_with_their_next_items(suggested, tmp_path):
    events = "".join(f"u,{item},2024-01-0{day}\n" for item, day in zip("bacab", "21345", strict=True))
    (tmp_path / "log.csv").write_text(f'"user ""id""",item,time\n,a,2024-01-01\n{events}')
    (row,) = suggested("log.csv", split="train")
    assert (row['user "id"'], row["item"], row["target"]) == ("u", [0] * 48 + [3, 4], [0] * 48 + [4, 5])
    assert [(row["item"][-4:], row["target"][-4:]) for row in read_rows("out/test")] == [([3, 4, 5, 3], [0, 0, 0, 4])]
    request = {'user "id"': ["w"], "item": ["c"], "time": ["2024-02-01"]}
    assert bt.load_transform("out")(request)["item"].tolist() == [[0] * 49 + [5]]


@pytest.mark.parametrize("time", ["unixReviewTime", "created_at", "eventTimestamp", "unixtime", "reviewDate"])
def test_a_time_that_sorts_is_preferred_to_text_and_to_a_duration(time):
    columns = {"reviewerID": ["A"], "asin": ["B"], "time": ["12 5, 2012"], "watch_time": [30], time: [1354665600]}
    assert recognise(pa.table(columns)).columns["time"] == time


def test_integers_that_are_named_for_a_thing_are_codes():
    columns = dict.fromkeys(["clicked", "item", "User", "adid", "item_count", "views", "paid"], (1, 1, 2))
    assert recognise(pa.table(columns)).features["categories"] == ["item", "User", "adid"]


def test_times_in_amazons_spelling_are_in_order_once_they_have_a_format(suggested, tmp_path):
    days = {"d": "01 2, 2014", "b": "08 3, 2013", "a": "12 5, 2012", "c": "08 16, 2013"}
    rows = (json.dumps({"user": 1, "item": item, "reviewTime": day}) for item, day in days.items())
    (tmp_path / "log.jsonl").write_text("\n".join(rows))
    (row,) = suggested("log.jsonl", "--settings", "{time_format: '%m %d, %Y'}", split="train")
    assert (row["item"][-2:], row["target"][-2:]) == ([0, 3], [0, 4])
    assert [entry["value"] for entry in pq.read_table("out/_fitted/item.parquet").to_pylist()] == ["a", "b"]


@pytest.mark.parametrize("time", ["timestamp", "time_on_page"])
def test_a_wide_table_gets_ids_and_scaled_numbers_that_are_fitted_on_train(time, suggested, tmp_path):
    rows = range(200)
    features = {
        "user": [f"u{row % 5}" for row in rows],
        "item_id": [1000 + row % 3 for row in rows],
        "is_new": [row % 2 == 0 for row in rows],
        "age": [row % 2 * 10.0 for row in rows],
        "views": [None if row % 2 else row for row in rows],
        "spent": [10**6 * (row == 7) for row in rows],
    }
    write_input(tmp_path / "in", {"id": rows, time: rows, **features, "Click": [0, 1] * 100, "label": rows})
    train = suggested("in", split="train")
    values = {name: {row[name] for row in train} for name in train[0]}
    assert (len(train), set(values)) == (160, {time, "Click", *features})
    assert [values[name] for name in ("item_id", "is_new", "Click")] == [{3, 4, 5}, {3, 4}, {0, 1}]
    assert sum(row["age"] for row in train) == pytest.approx(0, abs=1e-6)
    assert (min(values["views"]), min(values["spent"])) == (1, 3)
    assert (values[time] == set(range(160))) == (time == "timestamp")


def test_texts_are_packed_end_to_end(suggested, tmp_path):
    (row,) = suggested(write_input(tmp_path / "in", {"body": [PROSE, None, PROSE], "id": range(3)}))
    ids = [id for id, segment in zip(row["input_ids"], row["segment_ids"], strict=True) if segment]
    assert load_tokenizer("model").decode(ids) == f"{PROSE}</s>" * 2


def test_labelled_texts_keep_a_row_each(suggested, tmp_path):
    rows = suggested(write_input(tmp_path / "in", {"text": ["a", "bbb"], "label": [0, 1]}))
    assert sorted((row["label"], row["input_ids_length"]) for row in rows) == [(0, 2), (1, 4)]


def test_only_answers_are_trained_on_and_one_that_is_cut_off_is_dropped(suggested, tmp_path):
    path = write_input(tmp_path / "in", {"prompt": ["a? ", "x " * 2000], "completion": ["b", "c"]})
    (row,) = suggested(path, split="train")
    assert trained_texts(load_tokenizer("model"), row) == ["b</s>"]


@pytest.mark.parametrize("second", [{"b": 2}, {"a": "x"}])
def test_tool_calls_are_trained_on_as_written(second, suggested, tmp_path):
    chats = [[user("hi"), assistant("", tool_calls=[call])] for call in ({"a": 1}, second)]
    (tmp_path / "chats.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    (row,) = suggested("chats.jsonl", split="train")
    expected = {f"<call>{json.dumps(call)}</call><|end|>" for call in ({"a": 1}, second)}
    assert set(trained_texts(load_tokenizer("model"), row)) == expected
    assert len(bt.open_dataset("out/train", style="transformers")[0]["input_ids"]) == len(chats)


def sharegpt(*turns):
    return [{"from": role, "value": text} for role, text in turns]


def written(*turns):
    """Return a chat as the tiny template writes it, with the trained text in brackets."""
    return "".join(
        f"<|start|>{role}\n" + (f"⟦{text}<|end|>⟧\n" if role == "assistant" else f"{text}<|end|>\n")
        for role, text in turns
    )


WHY, SO, BRIEF = ("user", "why"), ("assistant", "so"), ("system", "Be brief")
ADD = {"name": "add", "arguments": {"b": 2, "a": 1}}
PUBLISHED = {
    "OpenAI": [
        ({"messages": [user("why"), assistant("so")], "id": 1}, written(WHY, SO)),
        (
            {"messages": [user("why"), assistant("no", weight=0), user("why"), assistant("so")]},
            written(WHY, ("assistant", "no")).translate({ord("⟦"): None, ord("⟧"): None}) + written(WHY, SO),
        ),
    ],
    "typed content": [
        ({"messages": [user(content), assistant("so")]}, written(WHY, SO))
        for content in ([{"type": "text", "text": "why"}], "why")
    ],
    "tool arguments in any order": [
        (
            {"messages": [user("why"), assistant(None, tool_calls=[call])]},
            written(WHY, ("assistant", f"<call>{json.dumps(call)}</call>")),
        )
        for call in (ADD, {"name": "add", "arguments": {"a": 1, "b": 2.5}})
    ],
    "ShareGPT with a system prompt": [
        ({"conversations": sharegpt(("human", "why"), ("gpt", "so")), "system": system}, written(*first, WHY, SO))
        for system, first in [("Be brief", [BRIEF]), (None, [])]
    ],
    "ShareGPT with tools": [
        (
            {
                "conversations": sharegpt(
                    ("human", "why"), ("function_call", json.dumps(ADD)), ("observation", "3"), ("gpt", "so")
                ),
                "tools": json.dumps([{"name": "add", "description": PROSE}]),
            },
            json.dumps([{"name": "add", "description": PROSE}])
            + written(WHY, ("assistant", f"<call>{json.dumps(ADD)}</call>"), ("tool", "3"), SO),
        ),
        ({"conversations": sharegpt(("human", "why"), ("gpt", "so")), "tools": "[]"}, written(WHY, SO)),
    ],
    "Alpaca": [
        ({"instruction": "why", "input": "", "output": "so", "text": PROSE}, written(WHY, SO)),
        ({"instruction": "Add", "input": "1, 2", "output": "so", "text": PROSE}, written(("user", "Add\n\n1, 2"), SO)),
    ],
    "OpenOrca": [({"system_prompt": "Be brief", "question": "why", "response": "so"}, written(BRIEF, WHY, SO))],
    "GSM8K": [({"question": "why", "answer": "so"}, written(WHY, SO))],
    "a text that goes on": [({"prompt": "The sky is", "completion": " blue."}, "The sky is⟦ blue.</s>⟧")],
    "a text prompt with chat answers": [({"prompt": "why", "completion": [assistant("so")]}, written(WHY, SO))],
    "a prompt beside its chat": [({"prompt": "why", "messages": [user("why"), assistant("so")]}, written(WHY, SO))],
    "a chat prompt with a text answer": [({"prompt": [user("why")], "response": "so"}, written(WHY, SO))],
    "prompt and completion in messages": [
        ({"prompt": [user("why")], "completion": [assistant("so")]}, written(WHY, SO))
    ],
    "only the chosen answer": [({"prompt": [user("why")], "chosen": [assistant("so")]}, written(WHY, SO))],
}


@pytest.mark.parametrize("shape", PUBLISHED)
def test_the_job_for_a_published_shape_trains_on_the_answers_after_all_their_context(shape, suggested, tmp_path):
    (tmp_path / "data.jsonl").write_text("\n".join(json.dumps(row) for row, _ in PUBLISHED[shape]))
    (row,), tokenizer, found = suggested("data.jsonl", split="train"), load_tokenizer("model"), defaultdict(str)
    cells = zip(row["segment_ids"], row["labels"], row["input_ids"], strict=True)
    for (segment, is_trained), run in groupby(cells, key=lambda cell: (cell[0], cell[1] != -100)):
        text = tokenizer.decode([cell[2] for cell in run])
        found[segment] += f"⟦{text}⟧" if is_trained else text
    assert "⟦" not in found.pop(0)
    assert sorted(found.values()) == sorted(text for _, text in PUBLISHED[shape])


ASKED = written(WHY) + "<|start|>assistant\n"


@pytest.mark.parametrize(
    ("shape", "asked", "expected"),
    [
        ("OpenAI", {"messages": [[user("why")]]}, ASKED),
        ("ShareGPT with a system prompt", {"conversations": [sharegpt(("human", "why"))], "system": [None]}, ASKED),
        ("Alpaca", {"instruction": ["why"], "input": [""]}, ASKED),
        ("OpenOrca", {"system_prompt": ["Be brief"], "question": ["why"]}, written(BRIEF) + ASKED),
        ("GSM8K", {"question": ["why"]}, ASKED),
        ("a text that goes on", {"prompt": ["The sky is"]}, "The sky is"),
    ],
)
def test_the_job_for_fine_tuning_serves_a_prompt_without_its_answer(shape, asked, expected, suggested, tmp_path):
    (tmp_path / "data.jsonl").write_text("\n".join(json.dumps(row) for row, _ in PUBLISHED[shape]))
    suggested("data.jsonl", split="train")
    served = bt.load_transform("out")(asked)
    assert load_tokenizer("model").decode(served["input_ids"][0].tolist()) == expected
    assert served["attention_mask"].all()


@pytest.mark.parametrize(
    ("shape", "holds"),
    [
        ("Alpaca", "chats (instruction as the prompt, output as the answer, input as the context)"),
        ("a text that goes on", "text (prompt, completion as the answer)"),
        ("OpenAI", "chats (messages)"),
    ],
)
def test_the_part_of_each_column_is_named(shape, holds, tmp_path, capsys):
    (tmp_path / "data.jsonl").write_text("\n".join(json.dumps(row) for row, _ in PUBLISHED[shape]))
    assert execute(["inspect", str(tmp_path / "data.jsonl")]) == 0
    assert holds in capsys.readouterr().out


@pytest.mark.parametrize(
    ("row", "doubt"),
    [
        ({"prompt": "why", "completion": "no", "label": False}, "what part 'label' plays"),
        ({"question": "why", "choices": ["so", "no"], "answer": "A"}, "what part 'choices' plays"),
        ({"article": PROSE, "highlights": PROSE}, "how these texts go together"),
        ({"messages": [user("why"), {"role": "Ada", "content": "so"}]}, "who speaks as 'Ada'"),
        ({"messages": [user("why")]}, "no answers"),
        ({"user": 1, "item": 2, "watch_time": 30}, "which column holds the events' times"),
        ({"user": 1, "item": 2, "reviewTime": "12 5, 2012"}, "`time_format`"),
        ({"topic": "why", "completion": [assistant("so")]}, "which column holds the prompts"),
        ({name: [user("why"), assistant("so")] for name in ("left", "right")}, "which column holds the answers"),
    ],
)
def test_no_job_is_printed_where_the_meaning_is_unclear(row, doubt, tmp_path, capsys):
    (tmp_path / "data.jsonl").write_text(json.dumps(row))
    assert execute(["inspect", str(tmp_path / "data.jsonl")]) == 0
    printed = capsys.readouterr().out
    assert "No job file is suggested" in printed
    assert (doubt in printed, "steps:" in printed) == (True, False)


def test_labelled_pairs_of_sentences_are_one_row_each(suggested, tmp_path):
    (row,) = suggested(write_input(tmp_path / "in", {"premise": ["x" * 600], "hypothesis": ["y"], "label": [2]}))
    assert load_tokenizer("model").decode(row["input_ids"]) == f"<s>{'x' * 508}<|end|>y<|end|>"
    assert (row["token_type_ids"], row["label"]) == ([0] * 510 + [1] * 2, 2)


ANSWERS = {"chosen": "so", "rejected": "no idea"}
CHATS = {side: [user("why"), assistant(answer)] for side, answer in ANSWERS.items()}


@pytest.mark.parametrize(
    ("pair", "end"),
    [
        (CHATS, "<|end|>"),
        ({"prompt": "why", "messages": CHATS["chosen"], "tools": [{"name": "f"}], **CHATS}, "<|end|>"),
        ({"prompt": [user("why")], **{side: chat[1:] for side, chat in CHATS.items()}}, "<|end|>"),
        ({"prompt": "why", **{side: chat[1:] for side, chat in CHATS.items()}}, "<|end|>"),
        ({"system": "Be brief", "question": "why?", **ANSWERS}, "<|end|>"),
        (
            {
                "conversations": [{"from": "human", "value": "why"}],
                **{side: {"from": "gpt", "value": answer} for side, answer in ANSWERS.items()},
            },
            "<|end|>",
        ),
        ({"prompt": "why? ", **ANSWERS}, "</s>"),
    ],
)
def test_both_answers_of_a_preference_pair_are_kept_in_one_row(pair, end, suggested, tmp_path):
    (tmp_path / "pairs.jsonl").write_text(json.dumps(pair))
    (row,), tokenizer = suggested("pairs.jsonl"), load_tokenizer("model")
    for side, answer in ANSWERS.items():
        assert len(row[side]) == 256
        assert tokenizer.decode(row[side][: sum(row[f"{side}_mask"])]).count("why") == 1
        assert trained_texts(tokenizer, {"input_ids": row[side], "labels": row[f"{side}_labels"]}) == [answer + end]


def test_a_pair_of_texts_without_a_prompt_gets_no_labels(suggested, tmp_path):
    (row,) = suggested(write_input(tmp_path / "in", {side: [answer] for side, answer in ANSWERS.items()}))
    texts = {side: load_tokenizer("model").decode(row[side][: row[f"{side}_length"]]) for side in ANSWERS}
    assert texts == {side: f"{answer}</s>" for side, answer in ANSWERS.items()}


def test_tokens_whose_labels_are_all_cut_off_are_dropped(suggested, tmp_path):
    labels = [[-100, 5]] * 300 + [[-100, 6, 6], [-100, -100, 7]]
    rows = suggested(write_input(tmp_path / "in", {"input_ids": [[1] * len(row) for row in labels], "labels": labels}))
    assert sorted(row["labels"] for row in rows) == [[-100, 5]] * 300 + [[-100, 6]]


def test_settings_mend_a_refused_input_and_go_into_the_job(suggested, tmp_path, capsys):
    (tmp_path / "log.csv").write_text("1;a;3\n1;b;4\n1;a;5\n1;b;6\n")
    assert execute(["inspect", "log.csv"]) == 1
    assert "--settings" in capsys.readouterr().err
    settings = "{csv: {names: [user, item, time]}, types: {time: int8}}"
    (row,) = suggested("log.csv", "--settings", settings, split="train")
    assert (row["item"][-1], row["target"][-1]) == (3, 4)


def test_the_job_reads_json_as_inspect_had_to(suggested, tmp_path):
    rows = ({"ids": [1], "messages": [assistant("", tool_calls=[{"a": value}])]} for value in (1, "x"))
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [row["ids"] for row in suggested("chats.jsonl")] == [[1], [1]]
