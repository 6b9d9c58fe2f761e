"""Following the facts of JSON Lines before Arrow parses it. The rest of the grammar is left to the parser."""

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

SOUND, NOT_AN_OBJECT, UNFINISHED, TOO_DEEP, MALFORMED = range(5)
# What `copy_members` does with a member's value.
DROP, KEEP, QUOTE_SCALAR, QUOTE_ANY = range(4)
# The columns of a table of members. A key's bounds include its quotes.
OBJECT, KEY_BEGIN, KEY_END, VALUE_BEGIN, VALUE_END = range(5)

_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST = b'\n "\\{}[]'
_COLON, _COMMA, _TAB, _RETURN, _N, _R, _T = b":,\t\rnrt"
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)

Text = NDArray[np.uint8]


@kernel
def find_fault(text: Text, max_depth: int) -> int:
    """Return the first way in which some line is not blank or made of whole objects, or else `SOUND`."""
    depth, quoted, escaped = 0, False, False
    for byte in text:
        if byte == _NEWLINE:
            if depth:
                return UNFINISHED
        elif quoted:
            quoted = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif depth == 0 and byte > _SPACE and byte != _OPEN_OBJECT:
            return NOT_AN_OBJECT
        elif byte == _QUOTE:
            quoted = True
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
            if depth > max_depth:
                return TOO_DEEP
        elif byte in (_CLOSE_OBJECT, _CLOSE_LIST):
            depth -= 1
    return UNFINISHED if depth else SOUND


@inline
def _skip_blanks(text: Text, at: int) -> int:
    while text[at] <= _SPACE and text[at] != _NEWLINE:
        at += 1
    return at


@inline
def _string_end(text: Text, at: int) -> int:
    """Return where the string that opens at `at` has ended, or where its line does."""
    at += 1
    while text[at] != _QUOTE and text[at] != _NEWLINE:
        at += 2 if text[at] == _BACKSLASH and text[at + 1] != _NEWLINE else 1
    return at + 1 if text[at] == _QUOTE else at


@inline
def _value_end(text: Text, at: int) -> int:
    if text[at] == _QUOTE:
        return _string_end(text, at)
    if text[at] != _OPEN_OBJECT and text[at] != _OPEN_LIST:
        while text[at] > _SPACE and text[at] not in (_COMMA, _CLOSE_OBJECT, _QUOTE):
            at += 1
        return at
    depth, at = 1, at + 1
    while depth and text[at] != _NEWLINE:
        byte = text[at]
        depth += (byte in (_OPEN_OBJECT, _OPEN_LIST)) - (byte in (_CLOSE_OBJECT, _CLOSE_LIST))
        at = _string_end(text, at) if byte == _QUOTE else at + 1
    return at


@inline
def _hash(text: Text, begin: int, end: int, hash: np.uint64) -> np.uint64:
    for at in range(begin, end):
        hash = (hash ^ text[at]) * _FNV_PRIME
    return hash


@kernel
def find_members(text: Text, members: NDArray[np.int32], hashes: NDArray[np.uint64]) -> tuple[int, int, int]:
    """Fill in the objects' own members and the hashes of their keys. Return a fault, the objects and the members.

    The text ends in a newline, and the outputs have a row for every five of its bytes.
    """
    at = objects = count = 0
    while at < len(text):
        if text[at] <= _SPACE:
            at += 1
            continue
        if text[at] != _OPEN_OBJECT:
            return NOT_AN_OBJECT, objects, count
        at = _skip_blanks(text, at + 1)
        complete = text[at] == _CLOSE_OBJECT
        while text[at] == _QUOTE:
            key, key_end = at, _string_end(text, at)
            at = _skip_blanks(text, key_end)
            if text[at] != _COLON:
                break
            value = _skip_blanks(text, at + 1)
            value_end = _value_end(text, value)
            at = _skip_blanks(text, value_end)
            if value_end == value or text[at] not in (_COMMA, _CLOSE_OBJECT):
                break
            for column, number in enumerate((objects, key, key_end, value, value_end)):
                members[count, column] = number
            hashes[count] = _hash(text, key, key_end, _FNV_BASIS)
            count += 1
            complete = text[at] == _CLOSE_OBJECT
            if not complete:
                at = _skip_blanks(text, at + 1)
        if not complete:
            return UNFINISHED if text[at] == _NEWLINE else MALFORMED, objects, count
        at, objects = at + 1, objects + 1
    return SOUND, objects, count


@inline
def _put(out: Text, size: int, byte: int) -> int:
    out[size] = byte
    return size + 1


@kernel
def copy_members(text: Text, objects: int, members: NDArray[np.int32], actions: NDArray[np.uint8], out: Text) -> int:
    """Write each object on a line, with its members as their actions say, and return the size. Null is never quoted.

    `out` is twice as long as the text.
    """
    size = index = 0
    for object in range(objects):
        size = first = _put(out, size, _OPEN_OBJECT)
        while index < len(members) and members[index, OBJECT] == object:
            action, begin, end = actions[index], members[index, VALUE_BEGIN], members[index, VALUE_END]
            if action != DROP:
                if size > first:
                    size = _put(out, size, _COMMA)
                for at in range(members[index, KEY_BEGIN], begin):
                    size = _put(out, size, text[at])
                is_null = text[begin] == _N and end - begin == 4
                is_bare = text[begin] not in (_QUOTE, _OPEN_OBJECT, _OPEN_LIST)
                if not is_null and (action == QUOTE_ANY or (action == QUOTE_SCALAR and is_bare)):
                    size = _put_string(text, begin, end, out, size)
                else:
                    for at in range(begin, end):
                        size = _put(out, size, text[at])
            index += 1
        size = _put(out, _put(out, size, _CLOSE_OBJECT), _NEWLINE)
    return size


@inline
def _put_string(text: Text, begin: int, end: int, out: Text, size: int) -> int:
    size = _put(out, size, _QUOTE)
    for at in range(begin, end):
        byte = text[at]
        if byte in (_QUOTE, _BACKSLASH, _TAB, _RETURN):
            size = _put(out, size, _BACKSLASH)
        size = _put(out, size, _T if byte == _TAB else _R if byte == _RETURN else byte)
    return _put(out, size, _QUOTE)


@kernel
def find_keys(text: Text, seen: NDArray[np.uint64], owners: NDArray[np.int32]) -> tuple[int, int]:
    """Count distinct keys at all levels, and the most keys that one object holds in all.

    `seen` is a hash table that carries over from text to text, and counting stops once it is half full. `owners` has
    that many rows, and gets for each new key the bounds of the outermost key above it. The text is sound, and ends
    in a newline.
    """
    at = depth = new = keys = most = begin = end = 0
    outer, mask = _FNV_BASIS, np.uint64(len(seen) - 1)
    while at < len(text) and new < len(owners):
        byte = text[at]
        if byte != _QUOTE:
            depth += (byte in (_OPEN_OBJECT, _OPEN_LIST)) - (byte in (_CLOSE_OBJECT, _CLOSE_LIST))
            keys, at = keys if depth else 0, at + 1
            continue
        key, at = at, _string_end(text, at)
        if text[_skip_blanks(text, at)] == _COLON:
            hash = _hash(text, key, at, _FNV_BASIS if depth == 1 else outer)
            if depth == 1:
                outer, begin, end = hash, key, at
            keys += 1
            most = max(most, keys)
            slot = (hash >> np.uint64(20)) & mask
            while seen[slot] and seen[slot] != hash:
                slot = (slot + np.uint64(1)) & mask
            if not seen[slot]:
                seen[slot], owners[new, 0], owners[new, 1] = hash, begin, end
                new += 1
    return new, most


@kernel
def find_lines(text: Text, starts: NDArray[np.int32]) -> int:
    """Fill in where each line that is not blank has its first mark, and return how many there are."""
    count, is_blank = 0, True
    for at, byte in enumerate(text):
        if byte == _NEWLINE:
            is_blank = True
        elif is_blank and byte not in (_SPACE, _TAB, _RETURN):
            starts[count], count, is_blank = at, count + 1, False
    return count


@kernel
def split_array(text: Text, out: Text) -> tuple[int, int, int]:
    """Copy elements of an array with a newline in place of each comma between them, and no other newline.

    The text starts between elements. Return a fault, where the last such comma ends, and where the array's closing
    bracket is, or -1. Nothing is copied from there on.
    """
    depth, quoted, escaped, complete = 0, False, False, 0
    for at, byte in enumerate(text):
        out[at] = _SPACE if byte == _NEWLINE else byte
        if quoted:
            if byte == _NEWLINE:
                return MALFORMED, complete, -1
            quoted = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            quoted = True
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_LIST):
            if not depth:
                return (SOUND, complete, at) if byte == _CLOSE_LIST else (MALFORMED, complete, -1)
            depth -= 1
        elif byte == _COMMA and not depth:
            out[at], complete = _NEWLINE, at + 1
    return SOUND, complete, -1
