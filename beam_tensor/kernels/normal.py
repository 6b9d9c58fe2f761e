"""The normal quantile function, with the same bits on every machine.

It uses only operations that IEEE 754 defines exactly (add, multiply, divide, square root), in a fixed order. The C
library's `log` is not one of them, so there is one here.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.kernels.jit import inline, kernel

Floats = NDArray[np.float64]

# Numerators and denominators, highest power first, from Wichura's Algorithm AS 241.
# fmt: off
_CENTRE = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)
_TAIL = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)
_FAR_TAIL = (
    (2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103),
    (2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0),
)
# fmt: on

# log(m) is 2 * atanh(s) for s = (m - 1) / (m + 1). With m within a factor sqrt(2) of 1, ten terms fill a float64.
_ATANH = tuple(2 / odd for odd in range(19, 0, -2))
_LOG_2 = 0.6931471805599453
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def normal_quantiles(shares: Floats) -> Floats:
    """Return, for each share, the z that has that much of the standard normal's mass between 0 and itself.

    Each share lies strictly between -0.5 and 0.5, and its z has the same sign.
    """
    out = np.empty_like(shares)
    _quantiles(shares, np.empty(shares.size, np.intp), np.empty_like(shares), out)
    return out


@inline
def _polynomial(coefficients: Any, x: float) -> float:
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total


@inline
def _ratio(coefficients: Any, x: float) -> float:
    return _polynomial(coefficients[0], x) / _polynomial(coefficients[1], x)


@inline
def _log(x: float) -> Any:
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return np.int32(exponent) * _LOG_2 + s * _polynomial(_ATANH, s * s)


@kernel
def _quantiles(shares: Floats, places: NDArray[np.intp], tails: Floats, out: Floats) -> None:
    # Only loops without branches vectorise. So the centre's formula goes over everything, and the 15% that lie in the
    # tails are collected and done again.
    for i in range(shares.size):
        out[i] = shares[i] * _ratio(_CENTRE, 0.180625 - shares[i] * shares[i])
    count = 0
    for i in range(shares.size):
        places[count], tails[count] = i, 0.5 - abs(shares[i])
        count += abs(shares[i]) > 0.425
    for i in range(count):
        depth = math.sqrt(-_log(tails[i]))
        near, far = _ratio(_TAIL, depth - 1.6), _ratio(_FAR_TAIL, depth - 5.0)
        tails[i] = near if depth <= 5.0 else far
    for i in range(count):
        out[places[i]] = math.copysign(tails[i], shares[places[i]])
