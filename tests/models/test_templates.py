"""Every chat template that comes with TRL and `transformers`, on chats of every kind.

Each case gives all of its text, with labels on the assistant's part alone, or it stops. It may stop only if TRL, given
the same template and the chat in the usual form, would fail or lose some text. Run with `-s` to see the counts.
"""

import json
import re
from collections import Counter
from importlib.resources import files

import pyarrow as pa
import pytest
from transformers.models.llama4.processing_llama4 import chat_template as llama4
from transformers.models.qwen2_audio.processing_qwen2_audio import Qwen2AudioProcessor
from transformers.models.smolvlm.processing_smolvlm import DEFAULT_CHAT_TEMPLATE
from transformers.utils.chat_template_utils import render_jinja_template

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.tally import Count, Fate
from beam_tensor.errors import RowError
from beam_tensor.steps.tokenize.chat import TokenizeChatStep
from tests.tokenizing import assistant, trained_texts, user, write_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:tokenizers 0")

TEMPLATES = {
    **{
        file.name.removesuffix(".jinja"): file.read_text(encoding="utf-8")
        for file in sorted((files("trl") / "chat_templates").iterdir(), key=str)
        if file.name.endswith(".jinja")
    },
    "transformers_llama4": llama4,
    "transformers_qwen2_audio": Qwen2AudioProcessor.default_chat_template.fget(None),
    "transformers_smolvlm": DEFAULT_CHAT_TEMPLATE,
}
# What looks like an added token in a template's source.
TOKEN = re.compile(
    r"<[|\uff5c][\w\u2581]+[|\uff5c]?>|<\w+\|>|</?(?:think|tool_call|assistant)>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]"
)
# The texts of the chats are words of one pattern. "Said" is trained on, "Heard" is not, and "Mused" is reasoning.
WORD = re.compile(r"(?:Said|Heard|Mused)[A-Z]")


def call(letter, arguments=None):
    function = {"name": "look_up", "arguments": arguments or {"query": f"Said{letter}", "count": 2}}
    return {"id": letter * 9, "type": "function", "function": function}


def reply(letter, content=None):
    return {"role": "tool", "name": "look_up", "tool_call_id": letter * 9, "content": content or f"Heard{letter}"}


def in_parts(chat):
    return [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in chat]


PROPERTIES = {"query": {"type": "string", "description": "What"}, "count": {"type": "integer", "description": "Many"}}
FUNCTION = {"name": "look_up", "description": "HeardT", "parameters": {"type": "object", "properties": PROPERTIES}}
TOOLS = [{"type": "function", "function": FUNCTION}]
PLAIN = [user("HeardA?"), assistant("SaidA é."), user("HeardB"), assistant("SaidB")]
CALLING = [user("HeardA"), assistant("", tool_calls=[call("C")]), reply("C"), assistant("SaidA")]
# Each chat in the usual form, and its tools.
USUAL = {
    "plain": (PLAIN, None),
    "blanks": ([user(" HeardA\n"), assistant("\nSaidA\n\nSaidB ")], None),
    "system": ([{"role": "system", "content": "HeardS"}, *PLAIN], None),
    "unanswered": (PLAIN[:3], None),
    "unknown role": ([*PLAIN[:2], {"role": "observation", "content": "HeardO"}, PLAIN[3]], None),
    "reasoning": (
        [
            PLAIN[0],
            assistant("SaidA", reasoning_content="MusedA", thinking="MusedA"),
            PLAIN[2],
            assistant("SaidB", reasoning_content="SaidR", thinking="SaidR"),
        ],
        None,
    ),
    "inline reasoning": ([PLAIN[0], assistant("<think>\nMusedA\n</think>\n\nSaidA"), *PLAIN[2:]], None),
    "tools": (PLAIN, TOOLS),
    "call": ([*CALLING, *PLAIN[2:]], TOOLS),
    "call without tools": (CALLING, None),
    "last call": (CALLING[:2], TOOLS),
    "two rounds": ([*CALLING[:3], assistant("", tool_calls=[call("D")]), reply("D"), CALLING[3]], TOOLS),
    "two calls": (
        [CALLING[0], assistant("", tool_calls=[call("C"), call("D")]), reply("C"), reply("D"), CALLING[3]],
        TOOLS,
    ),
    "call with content": ([CALLING[0], assistant("MusedC", tool_calls=[call("C")]), *CALLING[2:]], TOOLS),
}
TEXT_ARGUMENTS = json.dumps(call("C")["function"]["arguments"])
FLAT_CALL = {"id": "C" * 9, **call("C")["function"]}
# Other spellings, each with the usual case whose tokens it must give.
SPELLINGS = {
    "ShareGPT": (
        [{"from": it, "value": m["content"]} for it, m in zip(["human", "gpt"] * 2, PLAIN, strict=True)],
        "plain",
    ),
    "parts": (in_parts(PLAIN), "plain"),
    "text arguments": (
        [CALLING[0], assistant(None, tool_calls=[call("C", TEXT_ARGUMENTS)]), *CALLING[2:]],
        "call without tools",
    ),
    "flat call": ([CALLING[0], assistant("", tool_calls=[FLAT_CALL]), *CALLING[2:]], "call without tools"),
}
COUNTS = Counter()


@pytest.fixture(scope="module", autouse=True)
def _show_counts():
    yield
    print(f"\n{len(TEMPLATES)} templates: {dict(COUNTS)}")


def words_of(*values):
    return set(WORD.findall(json.dumps(values)))


def by_transformers(template, chat, tools):
    """Return the text and its generation blocks, or None if the template fails or loses some of the chat."""
    for form in (chat, in_parts(chat)):
        try:
            (text,), marked = render_jinja_template(
                [form], tools, None, template, "endgeneration" in template, bos_token="<s>", eos_token="</s>"
            )
        except Exception:
            continue
        if {word for word in words_of(chat, tools) if "Mused" not in word} <= words_of(text) and "'text'" not in text:
            return text, [text[start:end] for start, end in (marked[0] if marked else [])]
    return None


def by_us(step, chat, tools):
    """Return the text, its trained runs and whether reasoning was counted, or the error."""
    try:
        chunk = step(Chunk(pa.table({"chat": [json.dumps(chat)], "tools": [json.dumps(tools)]})))
    except RowError as error:
        return error
    (row,) = chunk.table.to_pylist()
    counted = chunk.tally[Count(Fate.REASONING_LEFT_OUT)]
    return step.tokenizer.decode(row["input_ids"]), trained_texts(step.tokenizer, row), counted


def assert_complete(result, chat, tools, muted=()):
    text, trained, counted = result
    given, written = words_of(chat, tools), words_of(text)
    assert all("Mused" in word for word in given - written), text
    assert counted == (given != written), text
    assert words_of(trained) == {word for word in written if "Heard" not in word} - {*muted}, trained
    assert "'text'" not in text
    assert '\\"query' not in text


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_writes_all_of_a_chat_or_stops(name, tmp_path):
    template, twin = TEMPLATES[name], TEMPLATES.get(f"{name}_training", TEMPLATES[name])
    folder = write_tokenizer(tmp_path, template=template, added=TOKEN.findall(template))
    step, results = TokenizeChatStep("chat", folder, tools_column="tools"), {}

    for case, (chat, tools) in USUAL.items():
        result = results[case] = by_us(step, chat, tools)
        reference = by_transformers(template, chat, tools)
        COUNTS[f"stopped: {case}" if isinstance(result, RowError) else "whole"] += 1
        if isinstance(result, RowError):
            # TRL trains with the twin in the template's place, so both must fail or lose some of the chat.
            for other in filter(None, [reference, by_transformers(twin, chat, tools)]):
                assert "MusedC" in words_of(chat) - words_of(other[0]), f"{case}: {result}"
            continue
        # A template's own marks are followed, even where they leave out the reasoning.
        unmarked = words_of(reference[0]) - words_of(reference[1]) if reference and reference[1] else ()
        assert_complete(result, chat, tools, muted=unmarked)
        if reference:
            # All that may be added is a token that ends the last turn.
            assert re.fullmatch(f"(?:{TOKEN.pattern}|</s>)?", result[0].removeprefix(reference[0])), case
        labelled = by_transformers(twin, chat, tools)
        if labelled and labelled[1] and labelled[0] == result[0]:
            COUNTS["compared with TRL's labels"] += 1
            assert words_of(result[1]) >= words_of(labelled[1]), case
            assert end_of(result[1]) in (end_of(labelled[1]), end_of(labelled[1]).removesuffix("</s>")), case

    for case, (chat, usual) in SPELLINGS.items():
        result = by_us(step, chat, None)
        COUNTS[f"stopped: {case}" if isinstance(result, RowError) else "whole"] += 1
        assert isinstance(result, RowError) == isinstance(results[usual], RowError), f"{case}: {result}"
        if not isinstance(result, RowError):
            assert_complete(result, chat, None)
            assert result == results[usual] or case == "flat call", case

    for usual, turn in [("plain", 1), ("call", 1), ("call", 3), ("call with content", 3)]:
        chat, tools = USUAL[usual]
        if not isinstance(results[usual], RowError):
            result = by_us(step, [*chat[:turn], {**chat[turn], "weight": 0}, *chat[turn + 1 :]], tools)
            assert not isinstance(result, RowError), f"{usual} without turn {turn}: {result}"
            assert_complete(result, chat, tools, muted=words_of(chat[turn]))
            COUNTS["whole"] += 1


def end_of(runs):
    """Return what is trained on after the last word, without the line break that TRL's twins add."""
    return re.sub(r"\s", "", WORD.split("".join(runs))[-1])
