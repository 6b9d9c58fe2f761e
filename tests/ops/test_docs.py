import doctest
from pathlib import Path


def test_the_examples_in_the_operator_guide_run():
    result = doctest.testfile(str(Path(__file__).parents[2] / "docs/operators.md"), module_relative=False)
    assert result.attempted
    assert not result.failed
