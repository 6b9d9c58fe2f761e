import numpy as np
import pytest

from beam_tensor.streams.seeds import derive_seed, resolve_seed


@pytest.mark.parametrize("seed", [0, -3, 2**80, np.int8(5), np.uint64(2**64 - 1)])
def test_an_integer_is_kept_as_a_python_int(seed):
    assert resolve_seed(seed) == seed
    assert type(resolve_seed(seed)) is int


@pytest.mark.parametrize("seed", [True, np.False_, 1.0, "1", [1]])
def test_anything_else_is_refused(seed):
    with pytest.raises(TypeError, match="seed must be an integer"):
        resolve_seed(seed)


def test_drawn_and_derived_seeds_differ_and_fit_a_float():
    seeds = [resolve_seed(None) for _ in range(50)]
    seeds += [derive_seed(seed, label) for seed in (0, 1, -1, 11, 2**64) for label in ("", "1", "a", "é")]
    assert len(set(seeds)) == len(seeds)
    assert all(0 <= seed < 2**53 for seed in seeds)


def test_a_derived_seed_never_changes():
    assert derive_seed(7, "weights") == 5497353285030368
