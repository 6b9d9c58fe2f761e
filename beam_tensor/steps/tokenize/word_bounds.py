"""Telling from a `tokenizer.json` whether a text has the same ids as its words have one by one.

A word starts at each space that follows a visible character. The answer is yes only for the parts that are listed here,
since no sample could show that it holds for every text.
"""

import json
import re
from typing import Any

_LEAD, _ENDING = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = (f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*")
_SIGNS, _BLANKS = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
# None of their matches has a space after a visible character, and none depends on the text before it.
PATTERNS = {
    "Llama 3": "|".join([_ENDING, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _SIGNS + r"[\r\n]*", _BLANKS]),
    "Qwen 2": "|".join([_ENDING, _LEAD + r"\p{L}+", r"\p{N}", _SIGNS + r"[\r\n]*", _BLANKS]),
    "o200k": "|".join([*(f"{word}{_ENDING}?" for word in _CASED), r"\p{N}{1,3}", _SIGNS + r"[\r\n/]*", _BLANKS]),
    "Tekken": "|".join([*_CASED, r"\p{N}", _SIGNS + r"[\r\n/]*", _BLANKS]),
}


def keeps_words_apart(definition: bytes) -> bool:
    content = json.loads(definition)
    added = content.get("added_tokens") or []
    # Such a token takes in the spaces after it, or looks at the character before it.
    if any(token["rstrip"] or token["single_word"] for token in added):
        return False
    normalizers = {part["type"] for part in _parts(content.get("normalizer"), "normalizers")}
    splitters = _parts(content.get("pre_tokenizer"), "pretokenizers")
    if [part["type"] for part in splitters] == ["BertPreTokenizer"]:
        # The normaliser may put spaces into an added token that is not ASCII.
        return normalizers <= {"BertNormalizer"} and all(re.fullmatch("[!-~]+", token["content"]) for token in added)
    has_inner_space = any(" " in token["content"].lstrip(" ") for token in added)
    return normalizers <= {"NFC"} and not has_inner_space and _splits_at_words(splitters)


def _parts(part: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    return [] if part is None else part.get(key, [part])


def _splits_at_words(splitters: list[dict[str, Any]]) -> bool:
    match splitters:
        case [{"type": "ByteLevel"} as last] | [{"type": "Digits"}, {"type": "ByteLevel"} as last]:
            return bool(last.get("use_regex", True))  # which is GPT-2's pattern
        case [{"type": "Split", "pattern": {"Regex": pattern}} as split, {"type": "ByteLevel"}]:
            keeps_matches = (split["behavior"], split["invert"]) in (("Isolated", False), ("Removed", True))
            return keeps_matches and pattern in PATTERNS.values()
    return False
