"""Settings for every test: seeded, quick property tests."""

import pytest
from hypothesis import HealthCheck, settings

from gammahw.studies.wordlength import drift

FULL_DRIFT = drift.SAMPLES

settings.register_profile(
    "gammahw",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gammahw")


@pytest.fixture(autouse=True, scope="session")
def short_drift():
    """Most tests are not about drift, and would spend a third of their time in its long runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drift, "SAMPLES", 1)
        yield


@pytest.fixture
def full_drift(monkeypatch):
    monkeypatch.setattr(drift, "SAMPLES", FULL_DRIFT)


@pytest.fixture(autouse=True)
def _full_drift_when_long(request):
    if request.node.get_closest_marker("long"):
        request.getfixturevalue("full_drift")
