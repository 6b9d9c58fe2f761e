"""Reading a tokenizer's files, from a folder or the Hugging Face Hub, as `transformers` understands them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from beam_tensor.errors import TensorError

DEFINITION = "tokenizer.json"
_TEMPLATES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
_FILES = [DEFINITION, "tokenizer_config.json", "special_tokens_map.json", "config.json", *_TEMPLATES.values()]
_FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}


class TokenizerFiles(NamedTuple):
    """All that a tokenizer consists of."""

    definition: bytes
    # By names such as `eos_token`. The model's configuration gives an id where the tokenizer's gives no spelling.
    special_tokens: dict[str, str | int]
    # The chat templates: `default`, and for a few models `tool_use`.
    templates: dict[str, str]
    truncates_left: bool = False

    def to_bytes(self) -> bytes:
        """Return a line of JSON with the settings, followed by the definition."""
        settings = {name: value for name, value in self._asdict().items() if name != "definition"}
        return json.dumps(settings, sort_keys=True).encode() + b"\n" + self.definition

    @classmethod
    def from_bytes(cls, content: bytes) -> "TokenizerFiles":
        settings, _, definition = content.partition(b"\n")
        return cls(definition, **json.loads(settings))


def read_files(name: str) -> TokenizerFiles:
    """Read a model's name, a folder or a file. A `tokenizer.json` brings the settings that lie beside it."""
    given = Path(name).expanduser()
    path = given if given.is_file() else (given if given.is_dir() else _download(name)) / DEFINITION
    if not path.exists():
        raise TensorError(
            f"{name} has no {DEFINITION}. Make one with `AutoTokenizer.from_pretrained(...).save_pretrained(folder)`."
        )
    if path.name != DEFINITION:
        return TokenizerFiles(_definition(path, {}), {}, {})
    folder = path.parent
    settings = _read_json(folder / "tokenizer_config.json")
    if "added_tokens_decoder" not in settings:
        settings |= _read_json(folder / "special_tokens_map.json")
    definition = _definition(path, {**settings, "tokenizer_class": None} if path == given else settings)
    special_tokens = _special_tokens(settings, _read_json(folder / "config.json"))
    truncates_left = settings.get("truncation_side") == "left"
    return TokenizerFiles(definition, special_tokens, _templates(folder, settings), truncates_left)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Silent(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "disable": True})

    try:
        return Path(snapshot_download(name, allow_patterns=_FILES, tqdm_class=Silent))
    except Exception as error:  # the kinds differ between the client's versions, with its HTTP library
        cause = " ".join(str(error).split())
        raise TensorError(
            f"The tokenizer {name!r} is no local file or folder, and the Hugging Face Hub did not give it ({cause}). "
            "Check the name. A gated model needs HF_TOKEN."
        ) from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise TensorError(f"Cannot read {path} as JSON ({error}). Save the tokenizer again.") from error
    if not isinstance(content, dict):
        raise TensorError(f"{path} does not hold a JSON object. Save the tokenizer again.")
    return content


def _definition(path: Path, settings: Mapping[str, Any]) -> bytes:
    """Return the file's bytes, or what `transformers` makes of them under these settings."""
    content = _read_json(path)
    if not isinstance(model := content.get("model"), dict):
        raise TensorError(f"{path} defines no tokenizer. Give the model's folder, or its {DEFINITION}.")
    if model.get("dropout"):
        raise TensorError(f"{path} sets `dropout`, which gives other ids on every run. Set it to null.")
    changes: dict[str, Any] = {}
    added = {token["content"]: token for token in content.get("added_tokens") or []}
    for id, token in sorted((int(id), token) for id, token in settings.get("added_tokens_decoder", {}).items()):
        if token["content"] not in added:
            added[token["content"]] = {**_FLAGS, **token, "id": id}
            changes["added_tokens"] = list(added.values())
    # This class leaves out SmolLM's rule for digits, which changes the tokens of the blanks before a number.
    splitters = (content.get("pre_tokenizer") or {}).get("pretokenizers", [])
    is_gpt2 = settings.get("tokenizer_class") in ("GPT2Tokenizer", "GPT2TokenizerFast")
    if is_gpt2 and [splitter["type"] for splitter in splitters] == ["Digits", "ByteLevel"]:
        changes["pre_tokenizer"] = splitters[1]
    return json.dumps(content | changes).encode() if changes else path.read_bytes()


def _special_tokens(settings: Mapping[str, Any], model: Mapping[str, Any]) -> dict[str, str | int]:
    tokens: dict[str, str | int] = {}
    for name in ("bos_token", "eos_token", "pad_token"):
        ids = model.get(f"{name}_id")
        id = ids[0] if isinstance(ids, list) and ids else ids
        if name not in settings and isinstance(id, int) and id >= 0:
            tokens[name] = id
    further = settings.get("extra_special_tokens")
    for name, token in {**settings, **(further if isinstance(further, dict) else {})}.items():
        if name.endswith("_token") and isinstance(token, str | dict):
            tokens[name] = token if isinstance(token, str) else token["content"]
    return tokens


def _templates(folder: Path, settings: Mapping[str, Any]) -> dict[str, str]:
    files = {name: folder / file for name, file in _TEMPLATES.items()}
    if found := {name: path.read_text(encoding="utf-8") for name, path in files.items() if path.exists()}:
        return found
    given = settings.get("chat_template") or []
    return {"default": given} if isinstance(given, str) else {entry["name"]: entry["template"] for entry in given}
