"""Servers and Python environments for the runner tests."""

import pytest

pytest.register_assert_rewrite("harness.jobs")
