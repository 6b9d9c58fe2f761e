from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from beam_tensor.kernels.floats import round_to_precision, spread_pairs, spread_words
from beam_tensor.kernels.normal import normal_quantiles

WORDS = st.lists(st.integers(-(2**31), 2**31 - 1), max_size=40).map(
    lambda words: [-(2**31)] * 2 + [2**31 - 1] * 2 + words
)


@given(WORDS, st.floats(-9, 9), st.floats(0.01, 9))
def test_words_spread_with_no_fused_step(words, centre, radius):
    least, most, step = centre - radius / 2, centre + radius / 2, radius / 2**31
    out = np.empty(len(words))
    spread_words(np.array(words, np.int32), centre, radius, least, most, out)
    assert out.tolist() == [min(max(centre + step / 2 + step * word, least), most) for word in words]


@given(WORDS)
def test_pairs_of_words_give_the_middles_of_equal_cells(words):
    out = np.empty(len(words) // 2)
    spread_pairs(np.array(words, np.int32), 0.0, 1.0, -1.0, 1.0, out)
    cells = [high * 2**21 + (low >> 11) + 2**20 for high, low in zip(words[::2], words[1::2], strict=False)]
    assert list(map(Fraction, out)) == [Fraction(2 * cell + 1, 2**53) for cell in cells]


@pytest.mark.parametrize("real", [np.float16, ml_dtypes.bfloat16])
def test_rounding_at_and_beside_every_tie(real):
    info = ml_dtypes.finfo(real)
    values = np.arange(info.max.view(np.uint16) + 1, dtype=np.uint16).view(real).astype(np.float64)
    below, above = values[:-1], values[1:]
    ties, even = (below + above) / 2, np.where(np.arange(below.size) % 2, above, below)
    for wide, expected in (ties, even), (np.nextafter(ties, 0), below), (np.nextafter(ties, np.inf), above):
        for sign in 1, -1:
            round_to_precision(rounded := sign * wide, info.nmant, float(info.smallest_normal))
            assert rounded.tobytes() == (sign * expected).tobytes()


def test_quantiles_equal_scipys_from_the_centre_to_the_last_float():
    sizes = np.concatenate([np.linspace(0, 0.499, 5000), 0.5 - np.geomspace(2.0**-54, 0.1, 5000)])
    expected = np.where(sizes < 0.25, np.sqrt(2) * special.erfinv(2 * sizes), -special.ndtri(0.5 - sizes))
    np.testing.assert_allclose(normal_quantiles(sizes), expected, rtol=3e-15)
    assert np.array_equal(normal_quantiles(-sizes), -normal_quantiles(sizes))


def test_vector_and_scalar_code_give_the_same_quantiles():
    shares = np.random.default_rng(0).uniform(-0.5, 0.5, 3000)
    assert normal_quantiles(shares).tolist() == [normal_quantiles(shares[i : i + 1])[0] for i in range(shares.size)]
