"""Features with a mean of 0 and a standard deviation of 1."""

from beam_tensor.engine.transform import Fitting, arguments_of
from beam_tensor.steps.normalize import NormalizeStep


class Normalize(Fitting):
    """Subtract each feature's mean and divide by its standard deviation.

    A column of numbers is one feature, and a column of fixed-size vectors has a feature for each place in the vector.
    Integers become float32, and a constant feature becomes zeros. Nulls and padding are not counted, and stay as they
    are.

    `WriteTensors` saves the statistics as `_fitted/<column>.parquet`. Fitting them needs the whole data set, but with
    `load` the step also works on streams.

    Args:
        column: One column or several, each of which is fitted by itself.
        where: An SQL condition. Only the rows that meet it are counted.
        fit_on: The name of the split to count. The step then takes a dict of splits, and changes them all. "all" counts
            every row, even though a `Split` follows.
        load: Saved statistics to use in place of fitting. Give their file, a PCollection, or the `_fitted` folder if
            there are several columns.
    """

    __init__ = arguments_of(NormalizeStep)
