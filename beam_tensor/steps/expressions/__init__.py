"""SQL expressions on the columns of one row, which DuckDB evaluates."""

from beam_tensor.steps.expressions.expression import Condition, Expression, evaluate_together

__all__ = ["Condition", "Expression", "evaluate_together"]
