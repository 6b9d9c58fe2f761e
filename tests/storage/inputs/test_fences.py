"""CSV that was copied out of Markdown."""

import pytest

import beam_tensor as bt


@pytest.mark.parametrize("fence", ["```", "```csv"])
@pytest.mark.parametrize("table", ["a\n1\n", "a,b\n1,2\n"])
def test_a_fence_is_not_taken_for_the_header(tmp_path, fence, table):
    (path := tmp_path / "a.csv").write_text(f"{fence}\n{table}```\n")
    with pytest.raises(bt.TensorError, match="starts with a Markdown fence"):
        bt.head(path)
    path.write_text(table)
    assert bt.head(path)["a"].to_pylist() == [1]
