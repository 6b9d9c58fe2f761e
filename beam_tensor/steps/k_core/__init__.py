"""Dropping rows until every value that is left has enough of them."""
