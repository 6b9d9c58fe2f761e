"""Removing rows that overlap a test set."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.decontaminate import DecontaminateStep


class Decontaminate(Dropping):
    """Drop each row that shares a run of words with a test set. A dead letter names the test item, and holds it.

    Words are compared in lower case, without punctuation. Every worker holds the test set in memory. The rows may be
    plain tables, and in any window.

    Args:
        column: Text, chats or lists of ids.
        against: The test set: a path, the arguments of `ReadSequences`, or a PCollection. Each text in it is an item.
        ngram: The words in a run. A shorter item must match whole, and one of fewer than 8 words is then left out.
    """

    __init__ = arguments_of(DecontaminateStep)
