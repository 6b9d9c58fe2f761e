import pytest

from beam_tensor.errors import TensorError
from beam_tensor.steps.filter import FilterStep
from tests.curating import curate


def test_a_row_is_counted_and_named_by_the_first_rule_that_it_fails():
    rules = {"small": "x < 10", "even": "x % 2 = 0", "always": "true"}
    rows, letters, counts = curate(FilterStep, {"x": [3, 11, 2, None, 12]}, rules)

    assert rows["x"].to_pylist() == [2]
    assert [letter["reason"] for letter in letters] == [
        "Filter: even: not true: x % 2 = 0",
        *["Filter: small: not true: x < 10"] * 3,
    ]
    assert counts.details == {"rules": {"small": 3, "even": 1, "always": 0}}


def test_a_rule_sees_only_the_rows_that_passed_those_before():
    rules = {"given": "x <> 'none'", "large": "x::INT > 5"}
    assert curate(FilterStep, {"x": ["none", "7", "3"]}, rules)[0]["x"].to_pylist() == ["7"]
    with pytest.raises(TensorError, match=r"rule 'large'.*position 2"):
        curate(FilterStep, {"x": ["none", "7", "many"]}, rules)


@pytest.mark.parametrize("rules", [{}, {1: "x > 0"}, {"": "x > 0"}])
def test_rules_need_names(rules):
    with pytest.raises(TensorError, match="rules need names"):
        FilterStep(rules)
