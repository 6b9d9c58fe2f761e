"""Removing rows that are nearly the same as an earlier one."""

from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.near_dedup.step import NearDedupStep


class NearDedup(Dropping):
    """Drop each row that is as similar as `threshold` to an earlier one. A dead letter names that row, and holds it.

    Similarity is the Jaccard similarity of the two rows' runs of words, as MinHash estimates it. Words are compared
    in lower case, without punctuation. It needs the whole data set, so it does not work in windows.

    Args:
        column: Text, chats or lists of ids. A chat's system prompt is left out.
        threshold: The least share of all their runs that two rows must have in common.
        ngram: The words in a run. A shorter row matches only one that has the same words.
    """

    __init__ = arguments_of(NearDedupStep)
