"""Features with a mean of 0 and a standard deviation of 1."""

from beam_tensor.engine.transform import Fitting, arguments_of
from beam_tensor.steps.normalize import NormalizeStep


class Normalize(Fitting):
    """Subtract each feature's mean and divide by its standard deviation, both taken over all real items.

    Each place in a frame or tensor is a feature, and plain numbers are one. Integers become float32. Nulls and padding
    stay as they are, and a constant feature becomes zeros. If `column` is a list, each column is fitted by itself.

    Only rows that meet the SQL condition `where` are counted. With `fit_on`, it takes a dict of splits, fits on that
    one and changes all. `WriteTensors` saves the fit as `_fitted/<column>.parquet`. `load` takes such a file, a
    PCollection, or the folder for several columns. Fitting needs the whole data set; `load` works in windows too.
    """

    __init__ = arguments_of(NormalizeStep)
