"""The models that the tests take from the Hugging Face Hub. Run as a script, it downloads those that are not cached."""

import pytest
from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

GPT2 = "openai-community/gpt2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT, XLM_R = "google-bert/bert-base-cased", "FacebookAI/xlm-roberta-base"
TOKENIZERS = [GPT2, BERT, "distilbert/distilbert-base-uncased", "google-t5/t5-small", SMOL]

_TOKENIZER = ["config.json", "tokenizer*.json", "special_tokens_map.json", "chat_template.jinja"]
_FILES = dict.fromkeys([*TOKENIZERS, XLM_R], _TOKENIZER) | {DISTILGPT2: ["*config.json", "model.safetensors"]}


def require(name):
    """Skip the cases of a model that a mirror of the Hub refuses. Without GPT-2, every test fails instead."""
    if not _is_cached(name):
        pytest.skip(f"the Hub refused {name}")
    return name


def _is_cached(name):
    needed = ["config.json", "model.safetensors" if name == DISTILGPT2 else "tokenizer.json"]
    return all(isinstance(try_to_load_from_cache(name, file), str) for file in needed)


def _is_refusal(error):
    return isinstance(error, HfHubHTTPError) and error.response.status_code in (403, 404)


if __name__ == "__main__":
    for name, patterns in _FILES.items():
        try:
            if not _is_cached(name):
                snapshot_download(name, allow_patterns=patterns)
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            if name == GPT2 or not (_is_refusal(error) or _is_refusal(error.__cause__)):
                raise
