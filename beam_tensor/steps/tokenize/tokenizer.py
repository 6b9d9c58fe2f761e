"""A tokenizer as the launcher found it, which goes to workers so that they call no hub."""

import hashlib
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from beam_tensor.errors import TensorError
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.tokenize.files import TokenizerFiles, read_files
from beam_tensor.steps.tokenize.special import with_disguised_tokens

if TYPE_CHECKING:
    from beam_tensor.steps.tokenize.encoder import Encoder

_loading = threading.Lock()


@dataclass(frozen=True)
class Tokenizer:
    """The attachment holds everything but the name. Each process loads it once."""

    name: str
    attachment: Attachment

    def __fspath__(self) -> str:
        """A step takes a loaded tokenizer wherever it takes the path of one."""
        return self.name

    @property
    def hash(self) -> str:
        """The SHA-256 of the `tokenizer.json` that workers get."""
        return _settings(self.attachment)[1]

    @property
    def special_tokens(self) -> Mapping[str, str]:
        """Their spellings, by names such as `eos_token`."""
        given = _settings(self.attachment)[0].special_tokens
        spelt = {name: self.encoder.token_of(it) if isinstance(it, int) else it for name, it in given.items()}
        return {name: token for name, token in spelt.items() if token is not None}

    @property
    def templates(self) -> Mapping[str, str]:
        return _settings(self.attachment)[0].templates

    @property
    def truncates_left(self) -> bool:
        return _settings(self.attachment)[0].truncates_left

    @property
    def encoder(self) -> "Encoder":
        return self.encoder_disguising(frozenset())

    def encoder_disguising(self, tokens: frozenset[str]) -> "Encoder":
        """Return an encoder that knows these tokens only by their disguises, so their spellings are plain text."""
        with _loading:
            return _encoder(self.attachment, tokens)

    def id_of(self, name: str) -> int | None:
        """Return the id of a special token by a name such as `pad_token`, if the tokenizer has one."""
        token = self.special_tokens.get(name)
        return None if token is None else self.encoder.id_of(token)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of some ids, special tokens included."""
        return self.encoder.decode(ids)


def load_tokenizer(name: str | os.PathLike[str]) -> Tokenizer:
    """Load a Hugging Face model's tokenizer by its name, from its folder or from its `tokenizer.json`."""
    if missing := [module for module in ("tokenizers", "huggingface_hub", "jinja2") if not find_spec(module)]:
        raise TensorError(f"Tokenizers need {missing[0]}. Install it with `pip install 'beam-tensor[text]'`.")
    if isinstance(name, Tokenizer):
        tokenizer = name
    else:
        tokenizer = Tokenizer(os.fspath(name), Attachment.of(read_files(os.fspath(name)).to_bytes()))
    try:
        _ = tokenizer.encoder
    except Exception as error:  # before 1.0, the library raises nothing narrower
        raise TensorError(
            f"Cannot load the tokenizer {tokenizer.name} ({error}). Save it again, or upgrade tokenizers."
        ) from None
    return tokenizer


def stored_name(name: str) -> str:
    """Return the name of the file in an output's `_fitted` that holds the tokenizer which its job calls `name`."""
    return f"tokenizer-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"


@lru_cache(maxsize=16)
def _settings(attachment: Attachment) -> tuple[TokenizerFiles, str]:
    """Return the files without their large definition, and its hash."""
    files = TokenizerFiles.from_bytes(attachment.read())
    return files._replace(definition=b""), hashlib.sha256(files.definition).hexdigest()


@lru_cache(maxsize=4)
def _encoder(attachment: Attachment, disguised: frozenset[str]) -> "Encoder":
    from beam_tensor.steps.tokenize.encoder import Encoder

    definition = TokenizerFiles.from_bytes(attachment.read()).definition
    return Encoder(with_disguised_tokens(definition, disguised) if disguised else definition)
