"""Settings for every test: seeded, quick property tests."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gammahw.studies.records import datapath as records
from gammahw.studies.wordlength import drift
from tests.analog.helpers import use_ngspice

FULL_DRIFT, FULL_ENDURANCE = drift.SAMPLES, records.ENDURANCE_SAMPLES

settings.register_profile(
    "gammahw",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gammahw")


def pytest_configure(config):
    """Tests start with no compiled kernels, and leave the user's alone. Workers share one cache."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="gammahw-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["GAMMAHW_CACHE"] = folder.name


@pytest.fixture(autouse=True, scope="session")
def short_drift():
    """Most tests are not about drift, and would spend a third of their time in its long runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drift, "SAMPLES", 1)
        patch.setattr(records, "ENDURANCE_SAMPLES", 1)
        yield


@pytest.fixture(scope="session")
def pdk_root():
    """The sky130 models, which are fetched if `make` has not done so."""
    root = Path(__file__).parent.parent
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run(["sh", "scripts/setup.sh", "pdk"], cwd=root, env=environment, check=True)
    return root / ".tools" / "pdk"


@pytest.fixture
def sky130(pdk_root, monkeypatch):
    """The file of the models, with `PDK_ROOT` set so that it is found."""
    monkeypatch.setenv("PDK_ROOT", str(pdk_root))
    return pdk_root / "sky130_fd_pr" / "combined_models" / "sky130.lib.spice"


@pytest.fixture(params=["39", pytest.param("41", marks=pytest.mark.long)])
def each_ngspice(request, monkeypatch):
    """The system's ngspice, and then conda-forge's."""
    use_ngspice(request.param, monkeypatch)


@pytest.fixture
def full_drift(monkeypatch):
    monkeypatch.setattr(drift, "SAMPLES", FULL_DRIFT)
    monkeypatch.setattr(records, "ENDURANCE_SAMPLES", FULL_ENDURANCE)


@pytest.fixture(autouse=True)
def _full_drift_when_long(request):
    if request.node.get_closest_marker("long"):
        request.getfixturevalue("full_drift")
