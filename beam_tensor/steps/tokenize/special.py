"""Finding special tokens that are spelt in users' text, and keeping such spellings as plain text.

A token's disguise is its spelling with a rare letter in place of the first character. A tokenizer whose special tokens
are renamed to their disguises gives the same ids, but takes the true spellings for plain text. The library's own switch
is not enough: it acts on a template's tokens too, and a Unigram model still finds `</s>` in its vocabulary.
"""

import json
import re
from collections.abc import Collection, Iterable
from itertools import groupby

MEND = "Set `split_special_tokens` to true to keep it as plain text, or to false to make it the token."
# CJK Extension B. Its letters are printable and have no case, so templates and normalisers leave them alone.
_RARE_LETTERS = range(0x20000, 0x2A6D0)


class Spellings:
    """Finds any of some tokens in a text, the longest first."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = frozenset(tokens)
        self._starts = {token[0] for token in self.tokens}
        # A tokenizer may have thousands of special tokens, so those that start alike are ruled out together.
        groups = groupby(sorted(self.tokens, reverse=True), key=lambda token: token[:2])
        choices = (f"{re.escape(start)}(?:{'|'.join(re.escape(it[2:]) for it in group)})" for start, group in groups)
        self.pattern = re.compile(f"({'|'.join(choices) or '(?!)'})")

    def first_in(self, text: str) -> str | None:
        for start in self._starts:
            if start in text:  # many times faster than the pattern
                return found[0] if (found := self.pattern.search(text)) else None
        return None

    def split(self, text: str) -> list[str]:
        """Return plain texts and tokens in turn."""
        return self.pattern.split(text)


class Disguises(Spellings):
    """Finds tokens and their disguises."""

    def __init__(self, tokens: Collection[str]) -> None:
        self._other = {token: _disguise(token) for token in tokens} | {_disguise(token): token for token in tokens}
        self.originals = frozenset(tokens)
        super().__init__(self._other)

    def swap(self, text: str) -> str:
        """Disguise each token, and reveal each that is disguised. No character changes its place."""
        return self.pattern.sub(lambda found: self._other[found[0]], text)

    def reveal(self, text: str) -> str:
        return self.pattern.sub(lambda found: found[0] if found[0] in self.originals else self._other[found[0]], text)


def with_disguised_tokens(definition: bytes, tokens: Collection[str]) -> bytes:
    """Return a `tokenizer.json` in which these tokens are renamed to their disguises."""
    content, names = json.loads(definition), {token: _disguise(token) for token in tokens}
    for added in content["added_tokens"]:
        added["content"] = names.get(added["content"], added["content"])
    model = content["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(token, token): id for token, id in model["vocab"].items()}
    else:
        model["vocab"] = [[names.get(token, token), score] for token, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [pair for pair in pairs if names.keys().isdisjoint([*pair, "".join(pair)])]
    return json.dumps(content).encode()


def _disguise(token: str) -> str:
    return chr(_RARE_LETTERS[ord(token[0]) % len(_RARE_LETTERS)]) + token[1:]
