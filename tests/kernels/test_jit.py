import os
import subprocess
import sys

import numba
import pytest

from beam_tensor.kernels.jit import kernel

PROGRAM = """
import sys, numpy as np
from beam_tensor.kernels.jit import kernel

@kernel
def double(values):
    out = np.empty_like(values)
    for index in range(len(values)):
        out[index] = 2 * values[index]
    return out

print(double(np.arange(3)), sum(double.stats.cache_hits.values()), "numba.np.linalg" in sys.modules)
"""


def test_a_cached_kernel_runs_without_the_compiler(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    printed = [subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True) for _ in range(2)]
    assert printed == ["[0 2 4] 0 True\n", "[0 2 4] 1 False\n"]


def test_a_kernel_runs_where_no_folder_is_writable(tmp_path):
    # Files in the folders' places stop even root, as permissions would not.
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()
    variables = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    printed = subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True, env=variables)
    assert printed == "[0 2 4] 0 True\n"
    assert not list(tmp_path.rglob("*.nbi"))


def increment(number):
    return number + 1


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_off_file_in_the_cache_is_replaced(tmp_path, monkeypatch, suffix, share):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(increment)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, int(file.stat().st_size * share))

    for hits in (0, 1):
        compiled = kernel(increment)
        assert (compiled(1), sum(compiled.stats.cache_hits.values())) == (2, hits)


def test_a_kernel_runs_when_its_cache_can_no_longer_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(cache := tmp_path / "cache"))
    compiled = kernel(increment)
    cache.rename(tmp_path / "gone")
    cache.touch()

    assert compiled(1) == 2
