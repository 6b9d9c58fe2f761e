"""Values to ids."""

from beam_tensor.engine.transform import Dropping, Fitting, arguments_of
from beam_tensor.steps.vocabulary.step import VocabularyStep


class Vocabulary(Fitting, Dropping):
    """Replace the values of `columns`, scalar or in lists, with int32 ids from a fitted vocabulary.

    0 is padding, 1 null and 2 unknown. Values seen `min_count` times, and at most `max_size` of them, get ids from
    `first_id` by falling count, ties by ascending value. `unknown` is "keep", "error", or "drop" for the row.
    The columns share one vocabulary, or with `shared=False` each has its own.

    Only rows that meet the SQL condition `where` are counted. With `fit_on`, it takes a dict of splits, counts that
    one and encodes all. `WriteTensors` saves the vocabulary as `_fitted/<first column>.parquet`. `load` takes such a
    file, a text file with a value on each line, a PCollection, or the `_fitted` folder for several vocabularies.
    `extend` appends new values. Counting needs the whole data set; `load` alone works in windows too.
    """

    __init__ = arguments_of(VocabularyStep)
