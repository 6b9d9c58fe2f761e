"""Tiny tokenizers of the three common kinds, and chat templates of several styles, so that tests download nothing."""

import json
import string
from pathlib import Path

import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk

SPECIAL = ["<s>", "</s>", "<|start|>", "<|end|>", "<|user|>", "<|bot|>", "[UNK]"]
BOS, EOS = 0, 1
MERGES = [(".", "b"), ("h", "i"), (" ", "hi"), ("\n", "\n"), ("c", "d"), ("b", "c"), ("a", "bc"), (" ", "a")]

CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}<call>{{ call | tojson }}</call>{% endfor %}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def write_tokenizer(folder, kind="bytes", frame=("", ""), template=CHATML, definition=(), added=(), **settings):
    """`kind` is bytes (as GPT-2), pieces (as Llama 2) or words (as BERT). `frame` has tokens to put around a text.

    The `added` tokens are not marked as special.
    """
    parts, tokens = {"bytes": _bytes, "pieces": _pieces, "words": _words}[kind]()
    parts["model"]["vocab"] = {token: id for id, token in enumerate(dict.fromkeys([*SPECIAL, *tokens]))}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    before, after = ([{"SpecialToken": {"id": token, "type_id": 0}}] if token else [] for token in frame)
    text, second = ({"Sequence": {"id": name, "type_id": type_id}} for type_id, name in enumerate("AB"))
    last = [{"SpecialToken": {"id": frame[1], "type_id": 1}}] if frame[1] else []
    further = enumerate(sorted({*added} - {*SPECIAL}), len(parts["model"]["vocab"]))
    content = {
        "version": "1.0",
        "added_tokens": [
            *({"id": id, "content": token, **flags} for id, token in enumerate(SPECIAL)),
            *({"id": id, "content": token, **flags, "special": False} for id, token in further),
        ],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [*before, text, *after],
            "pair": [*before, text, *after, second, *last],
            "special_tokens": {it: {"id": it, "ids": [SPECIAL.index(it)], "tokens": [it]} for it in frame if it},
        },
        **parts,
        **dict(definition),
    }
    settings = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>", "chat_template": template, **settings}
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "tokenizer.json").write_text(json.dumps(content))
    Path(folder, "tokenizer_config.json").write_text(json.dumps(settings))
    return str(folder)


def _bytes():
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    letters = {byte: chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)}
    merges = [[part.translate(letters) for part in pair] for pair in MERGES]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    parts = {"pre_tokenizer": level, "decoder": level, "model": {"type": "BPE", "merges": merges}}
    return parts, [*letters.values(), *map("".join, merges)]


def _pieces():
    merges = [[part.replace(" ", "▁") for part in pair] for pair in MERGES if "\n" not in pair]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": False}
    decoders = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]
    parts = {
        "pre_tokenizer": spaces,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "BPE", "merges": merges, "byte_fallback": True},
    }
    return parts, [*(f"<0x{byte:02X}>" for byte in range(256)), *"▁.", *string.ascii_letters, *map("".join, merges)]


def _words():
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    parts = {
        "normalizer": {"type": "BertNormalizer", **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
        "model": {"type": "WordPiece", **model},
    }
    letters = [*string.ascii_lowercase, *string.digits, "hi", "cd"]
    return parts, [*string.punctuation, *letters, *(f"##{letter}" for letter in letters)]


def tokenized(step, table):
    return step(Chunk(pa.table(table))).table.to_pylist()


def trained_texts(tokenizer, row):
    """Return the text of each run of tokens that have labels."""
    runs = [[]]
    for id, label in zip(row["input_ids"], row["labels"], strict=True):
        assert label in (id, -100)
        if label == id:
            runs[-1].append(id)
        else:
            runs.append([])
    return [tokenizer.decode(run) for run in runs if run]


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}
