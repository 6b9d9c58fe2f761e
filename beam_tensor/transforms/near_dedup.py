"""Removing rows that are nearly the same as an earlier one."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.near_dedup.step import NearDedupStep


class NearDedup(Dropping):
    """Drop each row that is nearly the same as an earlier one.

    Rows are compared by the Jaccard similarity of their n-grams of words, as MinHash estimates it. Words are compared
    in lower case, without punctuation. The dead letter of a dropped row holds the earlier row that it matched. It needs
    the whole data set, so the input must be bounded and in the global window.

    Args:
        column: A column of texts, chats or lists of ids. A chat's system prompt is ignored.
        threshold: The similarity from which two rows count as duplicates.
        ngram: The number of words in an n-gram. A row with fewer words matches only a row with the same words.
    """

    __init__ = arguments_of(NearDedupStep)
