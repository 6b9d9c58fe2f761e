import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.steps.text_stats import STATS, TextStatsStep


def stats_of(texts, **keywords):
    return TextStatsStep("text", **keywords)(Chunk(pa.table({"text": texts}))).table.drop_columns("text").to_pylist()


def share(part, whole):
    return part / whole if whole else 0


def gopher(text):
    """Appendix A.1.1 of the paper, with the choices that the manual lists."""
    words = text.split()
    characters = sum(map(len, words))
    compared = ["".join(filter(str.isalnum, word.lower())) or word for word in words]
    lines = [" ".join(line.split()) for line in text.split("\n")]
    paragraphs = [part.strip() for part in re.split("\n\n+", "\n".join(lines)) if part.strip()]
    lines = list(filter(None, lines))
    stats = {
        "words": len(words),
        "mean_word_length": share(characters, len(words)),
        "hash_ratio": share(text.count("#"), len(words)),
        "ellipsis_ratio": share(text.count("...") + text.count("…"), len(words)),
        "bullet_lines": share(sum(line[0] in "-*•" for line in lines), len(lines)),
        "ellipsis_lines": share(sum(line.endswith(("...", "…")) for line in lines), len(lines)),
        "alphabetic_words": share(sum(any(map(str.isalpha, word)) for word in words), len(words)),
        "stop_words": len({"the", "be", "to", "of", "and", "that", "have", "with"} & set(compared)),
    }
    for unit, parts in {"line": lines, "paragraph": paragraphs}.items():
        duplicates = [part for at, part in enumerate(parts) if part in parts[:at]]
        stats[f"duplicate_{unit}s"] = share(len(duplicates), len(parts))
        stats[f"duplicate_{unit}_chars"] = share(len("".join(" ".join(duplicates).split())), characters)
    for n in range(2, 11):
        places = defaultdict(list)
        for at in range(len(words) - n + 1):
            places[tuple(compared[at : at + n])].append(at)

        def covered(starts, n=n):
            return share(sum(len(words[at]) for at in {s + i for s in starts for i in range(n)}), characters)

        if n <= 4:
            repeated = [(len(starts), covered(starts)) for starts in places.values() if len(starts) > 1]
            stats[f"top_{n}gram_chars"] = max(repeated, default=(0, 0))[1]
        else:
            stats[f"duplicate_{n}gram_chars"] = covered([at for starts in places.values() for at in starts[1:]])
    return stats


def test_every_measure_against_a_plain_reading_of_the_paper():
    random = np.random.default_rng(0)
    pieces = [*re.split(" ", "the The, of WITH to é Éa 42 # #tag ... .. so… - • * it's \n \n \r\n \t"), "\n \n"]
    texts = ["", " \n ", "a", "a " * 40, "a\n" * 40, "a\nb"]
    for _ in range(400):
        phrases = [
            "".join(piece + " " * random.integers(3) for piece in random.choice(pieces, random.integers(1, 14)))
            for _ in range(4)
        ]
        texts.append(random.choice([" ", "\n", "\n\n"]).join(random.choice(phrases, random.integers(1, 9))))

    found, expected = stats_of(texts), list(map(gopher, texts))

    for text, ours, plain in zip(texts, found, expected, strict=True):
        assert ours == pytest.approx(plain), text
    assert all(len({row[name] for row in expected}) > 3 for name in STATS)
    assert [stats_of([text])[0] for text in texts[:20]] == found[:20]


def test_each_character_of_a_script_without_spaces_is_a_word():
    assert stats_of(["“你好”。 我用Python写"], stats="words") == [{"words": 6}]


def test_a_null_text_has_null_measures():
    texts = pa.chunked_array([pa.array(["x", "a bc", None])[1:], ["d"]])
    rows = stats_of(texts, stats=["mean_word_length", "words"])
    assert [list(row.values()) for row in rows] == [[1.5, 2], [None, None], [1.0, 1]]


def test_mistakes_are_named():
    with pytest.raises(TensorError, match="Did you mean 'words'"):
        TextStatsStep("text", stats=["word"])
    with pytest.raises(TensorError, match=r"column 'text' is int64. Name a column of text"):
        stats_of([1])
    with pytest.raises(TensorError, match="already a column 'words'"):
        TextStatsStep("words")(Chunk(pa.table({"words": ["a"]})))
