"""Keeps the clock and the order of the tests from deciding any result."""

import math

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# Even when derandomized, Hypothesis draws on the literals in whichever of our modules earlier tests have imported.
providers.is_local_module_file = lambda _: False


@pytest.fixture(autouse=True)
def no_lines_of_progress(monkeypatch):
    monkeypatch.setattr("nearkin.cli.meter._SECONDS_BETWEEN_LINES", math.inf)
