"""Removing rows that overlap a test set."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.decontaminate import DecontaminateStep


class Decontaminate(Dropping):
    """Drop each row that shares an n-gram of words with a test set.

    Words are compared in lower case, without punctuation. The dead letter of a dropped row holds the test text that it
    matched. Every worker keeps the test set in memory. It also works on streams.

    Args:
        column: A column of texts, chats or lists of ids.
        against: The test set, as a path, the arguments of `ReadSequences` or a PCollection.
        ngram: The number of words in an n-gram. A test text with fewer words must match whole, and is ignored if it
            also has fewer than 8.
    """

    __init__ = arguments_of(DecontaminateStep)
