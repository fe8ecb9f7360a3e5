"""Settings for every test: seeded, quick property tests."""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "gammahw",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gammahw")
