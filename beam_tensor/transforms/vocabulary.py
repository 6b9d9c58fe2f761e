"""Values to ids."""

from beam_tensor.engine.transform import Dropping, Fitting, arguments_of
from beam_tensor.steps.vocabulary.step import VocabularyStep


class Vocabulary(Fitting, Dropping):
    """Replace each value with an int32 id from a vocabulary that is learnt from the data.

    Id 0 is kept for padding, a null gets 1, and an unknown value gets 2. The commonest value gets the lowest of the
    other ids, and values with equal counts are taken in ascending order.

    `WriteTensors` saves the vocabulary as `_fitted/<first column>.parquet`. Counting needs the whole data set, but with
    `load` and no `extend` the step also works on streams.

    Args:
        columns: One column or several, of single values or of lists.
        min_count: A value that is seen fewer times is unknown.
        max_size: Only this many of the commonest values get ids, and the others are unknown.
        unknown: What happens to a row with an unknown value: "keep" it, "drop" it, or stop with an "error".
        first_id: The id of the commonest value.
        where: An SQL condition. Only the rows that meet it are counted.
        fit_on: The name of the split to count. The step then takes a dict of splits, and changes them all. "all" counts
            every row, even though a `Split` follows.
        load: A saved vocabulary to use in place of counting. Give its file, a text file with a value on each line, a
            PCollection, or the `_fitted` folder if there are several vocabularies.
        extend: Whether to add new values to the loaded vocabulary, whose ids stay as they are.
        shared: Whether the columns share one vocabulary. If not, each has its own.
    """

    __init__ = arguments_of(VocabularyStep)
