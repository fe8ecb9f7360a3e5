"""The same for networks: `performance`, `stability` and `drift`."""

import numpy as np
import pytest

import gammahw
from gammahw.datapaths.data import Data
from gammahw.engines import agreement
from gammahw.studies.networks import comparison
from gammahw.studies.networks.datapath import NetworkDatapath
from gammahw.studies.wordlength.drift import drift_of
from tests.commands.verify.helpers import advised, failed
from tests.commands.verify.signals import plant_record, walks

NET = {"kind": "focused", "order": 2, "hidden": [3]}
ONLINE = gammahw.load_design({"network": NET, "adapt": {"mu": "off", "weight_step": 2**-6}})
RECORD = plant_record("low-pass", 8000, snr_db=25)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(comparison, "SHOWN_WORD_LENGTHS", (8,))
    monkeypatch.setattr(agreement, "oracle_samples", lambda graph: 8)


def test_a_trained_predictor_must_beat_the_last_sample():
    design = {"network": NET | {"training": {"epochs": 8, "starts": 1}}, "signal": {"horizon": 1}}
    smooth = np.sin(0.002 * np.arange(10_000))
    result = gammahw.train(design, smooth)
    check = result.check("performance")
    assert result.check("learning").status == "pass" and not result.passed
    assert check.status == "fail" and "the last sample" in check.detail
    tested = result.fixed.frozen.datapath.data.dataset.sizes()["test"]
    assert check.limit == pytest.approx(
        10 * np.log10(np.mean(np.diff(smooth[-tested:]) ** 2) / smooth[-tested:].var() + 1e-6) - 1,
        abs=0.2,
    )
    lively = gammahw.train(design, np.sin(1.5 * np.arange(3000)))
    assert lively.check("performance").status == "pass"


def test_a_sound_net_that_learns_as_it_runs_passes():
    result = gammahw.verify(ONLINE, *RECORD)
    assert result.passed
    assert {"performance", "stability", "drift"} <= {check.name for check in result.checks}


def test_a_net_near_the_edge_fails_stability_and_the_advice_passes():
    edgy = ONLINE.updated({"adapt.weight_step": 2**-1, "network.bits": 16})
    check = gammahw.verify(edgy, *RECORD).check("stability")
    assert check.status == "fail"
    followed = gammahw.verify(edgy.updated(advised(check)), *RECORD)
    assert followed.check("stability").status == "pass"


def test_a_net_that_follows_an_unrelated_walk_fails_performance():
    design = ONLINE.updated({"network.bits": 16})
    result = gammahw.verify(design, *walks(8000))
    assert result.check("learning").status == "pass"
    assert "performance" in failed(result) and "following" in result.check("performance").detail


@pytest.mark.long
def test_a_net_whose_weights_creep_fails_drift():
    record = plant_record("tone", 8000, snr_db=25)
    sound = NetworkDatapath.load(ONLINE, Data(*record)).completed()
    assert drift_of(sound).check(sound.design, advise=False).status == "pass"
    registers = [name for name, _ in sound.design.formats.signals if name.endswith(".weight")]
    floored = {f"formats.{name}": {"format": "Q3.18", "rounding": "floor"} for name in registers}
    runs = sound.with_design(sound.design.updated(floored)).assess()
    assert {check.status for check in runs.format_checks(advise=False)} == {"pass"}
    assert [c.name for c in runs.use_checks(advise=False) if c.status == "fail"] == ["drift"]
