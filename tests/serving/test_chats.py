"""Requests for jobs that tokenise."""

import json
import pickle
import shutil

import pytest

import beam_tensor as bt
from beam_tensor.steps.tokenize.tokenizer import load_tokenizer
from tests.serving.outputs import as_lists, rewrite_manifest, with_job
from tests.support import write_input
from tests.tokenizing import assistant, trained_texts, user, write_tokenizer

PROMPT = "<|start|>user\nWhy?<|end|>\n<|start|>assistant\n"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    chat = [user("Hi"), assistant("Yes")]
    write_input(folder / "in", {"messages": [chat], "text": [json.dumps(chat)], "prompt": ["a"], "answer": ["b"]})
    name = str(write_tokenizer(folder / "model"))
    other = str(write_tokenizer(folder / "other", template="{% for m in messages %}{{ m.content }}</s>{% endfor %}"))
    steps = [{"tokenize_chat": {"column": "messages", "tokenizer": name}}]
    unused = [{"tokenize": {"column": "prompt", "tokenizer": other, "into": "other"}}]
    bt.run({"input": folder / "in", "steps": steps, "branches": {"a": unused}, "output": folder / "out"})
    tokenizer = load_tokenizer(name)
    shutil.move(name, folder / "moved")
    return folder, name, tokenizer


@pytest.fixture
def out(written, tmp_path):
    return shutil.copytree(written[0] / "out", tmp_path / "out")


def texts(written, answer):
    return [written[2].decode(ids) for ids in as_lists(answer)["input_ids"]]


def chat_step(written, **arguments):
    return {"tokenize_chat": {"tokenizer": written[1], **arguments}}


@pytest.mark.parametrize("loss", ["assistant", "last", "all"])
def test_a_chat_that_awaits_its_answer_ends_in_the_generation_prompt(written, out, loss):
    transform = pickle.loads(pickle.dumps(with_job(out, [chat_step(written, column="messages", loss=loss)])))
    chats = [[user("Why?")], [user("Why?"), assistant("So.")], [user("Why?"), assistant("So."), user("Why?")]]
    answer = transform({"messages": chats})

    assert texts(written, answer) == [PROMPT, f"{PROMPT}So.<|end|>\n", f"{PROMPT}So.<|end|>\n{PROMPT}"]
    rows = [dict(zip(answer, row, strict=True)) for row in zip(*as_lists(answer).values(), strict=True)]
    answered = f"{PROMPT}So.<|end|>\n" if loss == "all" else "So.<|end|>"
    assert [trained_texts(written[2], row) for row in rows] == [[], [answered], []]


def test_a_chat_that_the_job_read_as_json_may_be_given_as_objects(written, out):
    transform = with_job(out, [chat_step(written, column="text")])
    assert texts(written, transform({"text": [[user("Why?")], json.dumps([user("Why?")])]})) == [PROMPT] * 2


def test_a_request_with_only_the_prompt_gets_the_tokens_that_come_before_the_answer(written, out):
    arguments = {"column": "answer", "prompt_column": "prompt"}
    assert texts(written, with_job(out, [chat_step(written, **arguments)])([{"prompt": "Why?"}])) == [PROMPT]

    steps = [{"tokenize": {"tokenizer": written[1], **arguments}}, {"pad": {"columns": ["input_ids", "labels"]}}]
    transform = with_job(out, steps)
    assert texts(written, transform([{"prompt": "Why?"}])) == ["Why?"]
    assert texts(written, transform([{"prompt": "Why?", "answer": "So."}])) == ["Why?So.</s>"]


@pytest.mark.parametrize(
    ("chat", "message"), [([], "has no messages"), ([user("<|end|>")], "spells the special token")]
)
def test_a_bad_chat_is_an_error(written, out, chat, message):
    with pytest.raises(bt.TensorError, match=f"{message}.*row 1 of the request"):
        bt.load_transform(out)({"messages": [[user("Why?")], chat]})


def test_a_row_that_the_job_would_drop_as_bad_is_an_error(written, out):
    transform = with_job(out, [chat_step(written, column="messages", bad_rows="drop", max_bad=1.0)])
    with pytest.raises(bt.TensorError, match="has no messages"):
        transform({"messages": [[user("Why?")], []]})


def test_a_stored_template_stays_in_the_sandbox(written, out):
    step = chat_step(written, column="messages", loss="all", template="{{ messages.__class__.__mro__ }}")
    with pytest.raises(bt.TensorError, match="may not read the attribute"):
        with_job(out, [step])({"messages": [[user("Why?")]]})


def test_a_tokenizer_that_is_not_stored_is_not_read_from_elsewhere(written, out):
    with pytest.raises(bt.TensorError, match="lacks the tokenizer"):
        with_job(out, [{"tokenize": {"column": "prompt", "tokenizer": str(written[0] / "moved")}}])


def test_an_output_that_stores_only_a_hash_serves_while_its_tokenizer_is_the_same(written, out, tmp_path):
    rewrite_manifest(out, lambda manifest: manifest.update(input_schema=None, fitted=[]))
    with pytest.raises(bt.TensorError, match="has changed since"):
        with_job(out, [chat_step(written, column="messages", tokenizer=str(write_tokenizer(tmp_path / "t", "words")))])
    transform = with_job(out, [chat_step(written, column="messages", tokenizer=str(written[0] / "moved"))])
    assert texts(written, transform({"messages": [[user("Why?")]]})) == [PROMPT]


@pytest.mark.parametrize("columns", [["prompt", "answer"], {"prompt": "prompt", "answer": "text"}])
def test_a_select_does_not_ask_for_the_answer_to_a_prompt(written, out, columns):
    steps = [{"select": {"columns": columns}}, chat_step(written, column="answer", prompt_column="prompt")]
    assert texts(written, with_job(out, steps)([{"prompt": "Why?"}])) == [PROMPT]


def test_a_row_whose_answer_is_null_asks_for_one(written, out):
    transform = with_job(out, [chat_step(written, column="answer", prompt_column="prompt")])
    answer = transform({"prompt": ["Why?", "Why?"], "answer": [None, "So."]})
    assert texts(written, answer) == [PROMPT, f"{PROMPT}So.<|end|>\n"]


@pytest.mark.parametrize(
    "chat",
    [
        [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}],
        [{"from": "human", "value": "Why?"}],
        json.dumps([user("Why?")]),
    ],
)
def test_a_chat_may_have_another_shape_than_the_input_had(written, out, chat):
    steps = [{"filter": {"where": "len(messages) > 1"}}, chat_step(written, column="messages")]
    assert texts(written, with_job(out, steps)({"messages": [chat, [user("Why?")]]})) == [PROMPT] * 2


def test_a_chat_that_another_step_reads_must_have_the_shape_of_the_input(written, out):
    steps = [{"compute": {"columns": {"turns": "len(messages)"}}}, chat_step(written, column="messages")]
    with pytest.raises(bt.TensorError, match=r"the field 'from', which the job's input lacks\.$"):
        with_job(out, steps)({"messages": [[{"from": "human", "value": "Why?"}]]})
