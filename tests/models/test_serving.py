"""A chat that awaits its answer, in every template that comes with TRL, against what `transformers` writes."""

import json

import pyarrow as pa
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.serving.chats import ChatRequestStep
from tests.models.test_templates import CALLING, PLAIN, TEMPLATES, TOKEN, TOOLS, by_transformers, in_parts, words_of
from tests.tokenizing import write_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:tokenizers 0")


def prompts_of(template, chat, tools):
    """A template may want its texts plain or in parts."""
    for form in (chat, in_parts(chat)):
        try:
            options = {"add_generation_prompt": True, "bos_token": "<s>", "eos_token": "</s>"}
            (text,), _ = render_jinja_template([form], tools, None, template, **options)
        except Exception:
            continue
        if words_of(chat) <= words_of(text) and "'text'" not in text:
            yield text


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_prompt_is_what_transformers_would_write(name, tmp_path):
    template = TEMPLATES[name]
    folder = write_tokenizer(tmp_path, template=template, added=TOKEN.findall(template))
    step = ChatRequestStep("chat", folder, tools_column="tools")
    cases = [(PLAIN[:1], None), (PLAIN[:3], None), (CALLING[:3], TOOLS)]

    for chat, tools in (case for case in cases if case[1] is None or by_transformers(template, *case)):
        (row,) = step(Chunk(pa.table({"chat": [json.dumps(chat)], "tools": [json.dumps(tools)]}))).table.to_pylist()
        assert step.tokenizer.decode(row["input_ids"]) in list(prompts_of(template, chat, tools))
        assert set(row["labels"]) == {-100}
