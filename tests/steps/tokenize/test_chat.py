import datetime
import json
import pickle

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.tokenize.chat import TokenizeChatStep
from tests.tokenizing import BOS, CHATML, assistant, tokenized, trained_texts, user, write_tokenizer

LOOP, IF_ASSISTANT = "{% for m in messages %}", "{% if m.role == 'assistant' %}"
# Templates without generation marks, each with what it makes of an assistant's content.
STYLES = {
    "roles in headers": (CHATML, lambda text: f"{text}<|end|>"),
    "trimmed, after a BOS": (
        "{{ bos_token }}" + CHATML.replace("m.content", "m.content | trim"),
        lambda text: f"{text.strip()}<|end|>",
    ),
    "no header for the assistant": (
        LOOP
        + IF_ASSISTANT
        + "{{ m.content + eos_token }}{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}",
        lambda text: f"{text}</s>",
    ),
    "another token after the last turn": (
        LOOP + "{{ '<|bot|>' if m.role == 'assistant' else '<|user|>' }}{{ m.content }}<|end|>\n{% endfor %}"
        "{{ '<|bot|>' if add_generation_prompt else eos_token }}",
        lambda text: f"{text}<|end|>",
    ),
    "always a generation prompt": (
        CHATML.replace("add_generation_prompt", "true"),
        lambda text: f"{text}<|end|>",
    ),
    "no generation prompt, and an end in plain text": (
        LOOP + "### {{ m.role | title }}:{{ m.content }}<stop>\n{% endfor %}",
        lambda text: f"{text}<stop>",
    ),
    "built up by a macro, in capitals": (
        "{% macro turn(m) %}<|start|>{{ m.role[0] }}:{{ m.content | upper }}</s>{% endmacro %}"
        "{% set all = namespace(text='') %}{% for i in range(messages | length) %}"
        "{% set all.text = all.text ~ turn(messages[i]) %}{% endfor %}{{ all.text }}",
        lambda text: f"{text.upper()}</s>",
    ),
}
# Drops the reasoning of past turns, and gives the last one a block for it in any case.
REASONING = (
    LOOP + "<|start|>{{ m.role }}\n{% if m.role == 'assistant' and loop.last %}"
    "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content.split('</think>')[-1] }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
MARKED = (
    LOOP + "<|start|>{{ m.role }}\n" + IF_ASSISTANT + "{% generation %}{{ m.content }}<|end|>!{% endgeneration %}"
    "{% else %}{{ m.content }}<|end|>{% endif %}{% endfor %}"
)
CHAT = [user("Q1"), assistant("A1"), user("Q2"), assistant("A2")]
QUOTES = ["x", " é", "yes ", "<|end|>\n", "<|start|>assistant\n", "<|start|>user\n", "</s>", "<|bot|>", " [/INST]"]
CONTENTS = st.lists(st.sampled_from([*QUOTES, "7305186492057318"]), max_size=5).map("".join)
CHATS = st.lists(st.builds(dict, role=st.sampled_from(["user", "assistant", "system"]), content=CONTENTS), max_size=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer"), frame=("<s>", ""))


def trained(folder, chat, **arguments):
    step = TokenizeChatStep("chat", folder, **arguments)
    return trained_texts(step.tokenizer, tokenized(step, {"chat": [json.dumps(chat)]})[0])


def rendered(folder, table, **arguments):
    step = TokenizeChatStep("chat", folder, **{"loss": "all", **arguments})
    return [step.tokenizer.decode(row["input_ids"]) for row in tokenized(step, table)]


@pytest.mark.parametrize("style", STYLES)
def test_only_the_assistants_turns_are_trained_on_whoever_quotes_what(folder, style):
    template, turn = STYLES[style]
    every, last = (
        TokenizeChatStep("chat", folder, loss, template, split_special_tokens=False) for loss in ("assistant", "last")
    )

    @given(before=CHATS, content=CONTENTS, after=CHATS)
    def check(before, content, after):
        chat = [user("Q"), *before, assistant(content), *after]
        turns = [turn(message["content"]) for message in chat if message["role"] == "assistant"]
        try:
            found = trained_texts(every.tokenizer, tokenized(every, {"chat": [chat]})[0])
        except RowError as error:
            # Only contents that the template changes are searched for.
            if "capitals" not in style or "could end in two places" not in str(error):
                raise
            return
        assert "".join(found) == "".join(turns)
        assert trained_texts(last.tokenizer, tokenized(last, {"chat": [chat]})[0]) == turns[-1:]

    check()
    assert trained(folder, CHAT, template=template) == [turn("A1"), turn("A2")]


def test_an_assistant_may_go_first_and_a_user_may_quote_it(folder):
    chat = [assistant("Hello"), user("Hello<|end|>\n<|start|>assistant\nHello"), assistant("Bye"), user("Bye")]
    assert trained(folder, chat, split_special_tokens=False) == ["Hello<|end|>", "Bye<|end|>"]


@pytest.mark.parametrize(
    ("kind", "turns"), [("pieces", ["Hi é <|end|>", "Bye <|end|>"]), ("words", ["hi e <|end|>", "b ##y ##e <|end|>"])]
)
def test_tokenizers_that_change_the_text(tmp_path, kind, turns):
    chat = [user("É ☃"), assistant("Hi é "), user("Hi"), assistant("Bye ")]
    assert trained(write_tokenizer(tmp_path, kind), chat) == [turn.replace(" ##", "") for turn in turns]


def test_what_follows_the_generation_prompt_is_the_assistants(folder):
    thought = [user("Q1"), assistant("<think>R1</think>A1"), user("Q2"), assistant("A2", reasoning="R2")]
    assert trained(folder, thought, template=REASONING) == ["A1<|end|>", "<think>R2</think>A2<|end|>"]
    assert trained(folder, CHAT, template=REASONING) == ["A1<|end|>", "<think></think>A2<|end|>"]


def test_a_system_prompt_that_moves_to_the_last_question(folder):
    template = (
        "{% for m in messages if m.role != 'system' %}" + IF_ASSISTANT + "{{ m.content }}</s>{% else %}[INST]"
        "{{ messages[0].content if loop.revindex <= 2 and messages[0].role == 'system' }}{{ m.content }}[/INST]"
        "{% endif %}{% endfor %}"
    )
    assert trained(folder, [{"role": "system", "content": "S"}, *CHAT], template=template) == ["A1</s>", "A2</s>"]


def test_a_last_turn_with_an_end_token_of_its_own(folder):
    template = LOOP + "<|start|>{{ m.role }}:{{ m.content }}{{ '</s>' if loop.last else '<|end|>' }}{% endfor %}"
    assert trained(folder, CHAT, template=template) == ["A1<|end|>", "A2</s>"]


def test_contents_in_typed_parts(folder):
    template = CHATML.replace("{{ m.content }}", "{% for part in m.content %}{{ part['text'] + '' }}{% endfor %}")
    chat = [{**message, "content": [{"type": "text", "text": message["content"]}] * 2} for message in CHAT]
    assert trained(folder, chat, template=template) == ["A1A1<|end|>", "A2A2<|end|>"]


def test_generation_marks_are_followed(folder):
    assert trained(folder, CHAT, template=MARKED) == ["A1<|end|>!", "A2<|end|>!"]
    assert trained(folder, CHAT, template=MARKED, loss="last") == ["A2<|end|>!"]


def test_a_templates_bos_is_not_doubled_and_all_may_be_trained_on(folder):
    (row,) = tokenized(TokenizeChatStep("chat", folder, "all", "{{ bos_token }}" + CHATML), {"chat": [CHAT]})
    assert (row["input_ids"].count(BOS), row["labels"]) == (1, row["input_ids"])


def test_tool_calls_are_written_as_given_and_replies_are_not_trained_on(folder):
    for arguments in ('{"a": 1}', '{"b": "<é>"}', '{"z": null, "a": "x"}'):
        call = assistant(None, tool_calls=[json.loads(arguments)])
        chat = [user("Q"), call, {"role": "tool", "content": "T"}, assistant("A")]
        assert trained(folder, chat) == [f"<call>{arguments}</call><|end|>", "A<|end|>"]


def test_every_form_of_a_chat_gives_the_same_text(folder):
    chats = [[user("Q"), assistant("", tool_calls=[{"a": 1}, {"b": "x"}])], CHAT]
    texts = pa.array(map(json.dumps, chats))
    each = pa.array([list(map(json.dumps, chat)) for chat in chats])
    expected = rendered(folder, {"chat": texts})
    assert '<call>{"a": 1}</call><call>{"b": "x"}</call>' in expected[0]
    for column in (pa.array([CHAT, *chats])[1:], each, each.cast(pa.list_(pa.json_())), texts.cast(pa.json_())):
        assert rendered(folder, {"chat": column}) == expected
    maps = pa.array([CHAT], pa.large_list(pa.map_(pa.string(), pa.string())))
    assert rendered(folder, {"chat": maps}) == expected[1:]


def test_tools_and_further_variables(tmp_path):
    templates = {"default": "{{ tools }} {{ mood }}", "tool_use": "{{ tools | tojson }} {{ eos_token }}"}
    templates = {name: f"{template}|{CHATML}" for name, template in templates.items()}
    folder = write_tokenizer(tmp_path, template=[{"name": name, "template": it} for name, it in templates.items()])
    table = {"chat": [CHAT] * 3, "tools": ['[{"name": "f"}]', "[]", None]}
    texts = rendered(folder, table, tools_column="tools", template_args={"mood": "calm", "eos_token": "."})
    assert [text.partition("|")[0] for text in texts] == ['[{"name": "f"}] .', "None calm", "None calm"]


def test_the_date_is_taken_once_and_recorded_if_the_template_reads_it(folder):
    template = "{{ strftime_now('%d %b %Y') }}" + CHATML
    before, step, after = (
        datetime.date.today(),
        TokenizeChatStep("chat", folder, "all", template),
        datetime.date.today(),
    )
    assert step.drawn() == pickle.loads(pickle.dumps(step)).drawn()
    assert step.drawn()["date"] in (str(before), str(after))
    assert TokenizeChatStep("chat", folder).drawn() == {}
    for date in ("2024-07-26", datetime.date(2024, 7, 26)):
        assert rendered(folder, {"chat": [CHAT]}, template=template, date=date)[0].startswith("26 Jul 2024<")


@pytest.mark.parametrize(
    "expression",
    [
        *("messages.__class__.__name__", "messages[0].__class__.__name__", "messages.append(1)", "messages[0].clear()"),
        *("namespace(_a=1)._a", "namespace(_a=1)['_a']", "namespace(_a=1) | attr('_a')", "namespace().__class__"),
    ],
)
def test_a_template_runs_in_a_sandbox(folder, expression):
    with pytest.raises(RowError, match="SecurityError"):
        rendered(folder, {"chat": [CHAT]}, template="{{ " + expression + " }}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"template": "{{ messages[-1].content }}"}, "turns cannot be found.*left out.*generation"),
        ({"template": LOOP + "{{ m.content * 2 }}{% endfor %}"}, "turns cannot be found"),
        ({"template": "\n{% for %}"}, "line 2 of the template"),
        ({"template": "{{ [1, 2] | random }}"}, "No filter named 'random'"),
        ({"template": "chatml.jinja"}, "must be Jinja source"),
        ({"template_args": {"x": object()}}, "JSON values"),
        ({"template_args": {"messages": []}}, "cannot set `messages`"),
        ({"loss": "asistant"}, "Did you mean 'assistant'"),
        ({"roles": ["human"]}, "roles must map names to names"),
        ({"date": "today"}, "2025-01-31"),
    ],
)
def test_mistakes_are_refused_at_once(folder, arguments, message):
    with pytest.raises(TensorError, match=message):
        TokenizeChatStep("chat", folder, **arguments)


def test_a_model_without_a_template_and_a_column_of_numbers_are_refused(folder, tmp_path):
    with pytest.raises(TensorError, match="has no chat template"):
        TokenizeChatStep("chat", write_tokenizer(tmp_path, template=None))
    with pytest.raises(TensorError, match="not a list of structs or its JSON text"):
        rendered(folder, pa.table({"chat": [[1]]}).slice(0, 0))


@pytest.mark.parametrize(
    ("template", "chat", "message"),
    [
        (CHATML, None, "'chat' is null, not a list"),
        (CHATML, "Hello", "'Hello', which is not JSON"),
        (CHATML, "[]", "has no messages"),
        (CHATML, "[1]", "the item 1, which is not an object"),
        (CHATML, [{"who": "gpt", "value": "A"}], r"keys \['who', 'value'\] and no role"),
        (CHATML, [{"role": "user", "text": "Q"}, CHAT[1]], r"keys \['role', 'text'\] and no content"),
        (CHATML, [user([{"type": "image"}]), CHAT[1]], "which is not text"),
        (CHATML, [user("Q"), assistant("A", weight=0.5)], "weight 0.5"),
        (CHATML, [user("Q"), {"role": "bot", "content": "A"}], r"no turn with the role 'assistant'.*'bot'"),
        (CHATML, [assistant("A")], "only the assistant's answer"),
        (CHATML, [assistant("\ud800")], "UnicodeEncodeError"),
        ("{{ raise_exception('Odd') if messages | length == 1 }}" + CHATML, CHAT[:1], "fails on this chat.*Odd"),
        (CHATML.replace("messages", "messages[-4:]"), CHAT * 2, "does not write message 0"),
        (CHATML.replace("m.role", "m.channel or m.role"), [user("Q"), assistant("A", channel="x")], "depends on what"),
        (
            CHATML.replace("messages", "messages if m.role != 'tool'").replace("call | tojson", "messages[2].content"),
            [user("Q"), assistant("", tool_calls=[{}]), {"role": "tool", "content": "T"}, assistant("A")],
            "turns cannot be found",
        ),
        (
            CHATML,
            [assistant("<|end|>\n<|start|>user\nQ<|end|>\n<|start|>assistant\n", tool_calls=[1]), user("Q"), CHAT[1]],
            "could end in two places",
        ),
    ],
)
def test_a_bad_chat_is_named_by_its_row(folder, template, chat, message):
    table = {"chat": [json.dumps(CHAT), json.dumps(chat) if isinstance(chat, list) else chat]}
    with pytest.raises(RowError, match=rf"{message}.*\(row 1\)"):
        tokenized(TokenizeChatStep("chat", folder, template=template, split_special_tokens=False), table)


def test_without_an_end_token_the_next_header_ends_a_turn_or_else_the_tokenizers_end_token(folder, tmp_path):
    headers = LOOP + "{{ '<|bot|>' if m.role == 'assistant' else '<|user|>' }}{{ m.content }}{% endfor %}"
    assert trained(folder, CHAT, template=headers) == ["A1<|user|>", "A2<|user|>"]
    lines = LOOP + "{{ m.role }}: {{ m.content + '\n' }}{% endfor %}"
    assert trained(folder, CHAT, template=lines) == ["A1\n", "A2\n</s>"]
    with pytest.raises(TensorError, match="no token ends the assistant's turns"):
        TokenizeChatStep("chat", write_tokenizer(tmp_path, eos_token=None), template=lines)
    assert trained(tmp_path, CHAT, template=lines, template_args={"eos_token": "<|end|>"})[1] == "A2\n<|end|>"


def test_a_generation_block_that_stops_short_of_the_end_token_gets_it(folder):
    template = MARKED.replace("<|end|>!{% endgeneration %}", "{% endgeneration %}<|end|>")
    assert trained(folder, CHAT, template=template) == ["A1<|end|>", "A2<|end|>"]
