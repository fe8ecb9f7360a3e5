"""The learning circuit: its deck against SciPy, and the theory of its offsets and leaks."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import gammahw
from gammahw.analog.learning import checks, faults
from gammahw.analog.learning.averages import Averages
from gammahw.analog.learning.checks import check_learning_circuit, departures
from gammahw.analog.learning.deck import ngspice_path
from gammahw.analog.learning.equations import Integrators, Learner
from gammahw.analog.learning.paths import Ensemble, scipy_path
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.derive import derive
from tests.analog.helpers import ROOT, noise, run_plain, use_ngspice
from tests.cli.helpers import run_cli

EXAMPLE = ROOT / "circuits" / "learning.toml"
PLANT = (0.1, 0.5, -0.6, 0.9)
VERSIONS = ["system", pytest.param("41", marks=pytest.mark.long)]


def learner(samples=300, integrators=(0.1, 0.02), **changes):
    made = Learner(
        sample_rate=48000.0,
        weights=(0.0,) * 4,
        mu=0.4,
        mu_limits=(0.05, 1.0),
        integrators=Integrators(*integrators),
        plant_mu=0.3,
        plant_weights=PLANT,
        u=noise(samples),
        d=np.zeros(samples),
    )
    return replace(made, **changes)


def short(**changes):
    keys = {"signal.samples": 20_000, "analog.learning.samples": 5000}
    return gammahw.load_design(EXAMPLE).updated(keys | changes)


def checked(design):
    stimulus = load_stimulus(design)
    outcome = check_learning_circuit(derive(stimulus, formats=False).design, stimulus)
    return outcome, {check.name: check for check in outcome.checks}


@pytest.fixture(autouse=True)
def few_passes(monkeypatch, request):
    if not request.node.get_closest_marker("long"):
        monkeypatch.setattr(faults, "_MOST_PASSES", 8)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "made",
    [
        learner(),
        learner(integrators=(0.1, 0.02, 0.01, -0.02, 0.03, 0.05), d=0.1 * noise(seed=1)),
        learner(plant_weights=(), d=np.roll(noise(), 2), weights=(0.2, -0.1), sample_rate=2.0),
        learner(integrators=(0.1, 0.02, 0, 0.5), mu_limits=(0.3, 0.45), sample_rate=1e9),
    ],
    ids=["ideal", "faulty", "no-plant", "clamped"],
)
def test_three_solvers_agree(made, version, monkeypatch):
    use_ngspice(version, monkeypatch)
    reference, ensemble = scipy_path(made), Ensemble(made, [made.integrators])
    assert np.ptp(reference[-1]) > 0.005 and reference[-1].max() <= made.mu_limits[1] + 1e-6
    assert departures(ngspice_path(made, 0.5, finer=4), reference).max() < 1e-3
    ensemble.advance(0, len(made.u) - 1)
    np.testing.assert_allclose(ensemble.values[0], reference[:, -1], atol=5e-4)


def test_the_averages_match_a_simulated_record():
    made = learner(400, d=np.roll(noise(400), 1))
    times = np.arange(800 * 16) / 16
    u, d = (np.interp(times, np.arange(400), x, period=400) for x in (made.u, made.d))

    def taps(mu, count):
        laws = (([mu**k], np.poly([-mu] * k)) for k in range(1, count))
        return np.array([u, *(signal.lsim(law, u, times)[1] for law in laws)])[:, 6400:]

    x, d = taps(0.4, 5), d[6400:] + PLANT @ taps(0.3, 4)
    averages = Averages(made)
    r, p = averages.moments(0.4)
    np.testing.assert_allclose(r, x @ x.T / 6400, atol=2e-3)
    np.testing.assert_allclose(p, x @ d / 6400, atol=2e-3)
    assert averages.desired_power == pytest.approx(np.mean(d**2), rel=3e-3)


def test_the_push_on_mu_is_the_slope_of_the_error():
    averages = Averages(learner())
    slope = (averages.mse(0.4001) - averages.mse(0.3999)) / 0.0002
    assert averages.push(0.4, averages.ideal) == pytest.approx(-0.4 * slope / 2, rel=1e-4)
    assert averages.best_mu() == pytest.approx(0.3, rel=1e-6)


def test_slow_integrators_rest_where_the_theory_says(monkeypatch):
    monkeypatch.setattr(faults, "_MOST_PASSES", 64)
    made = learner(6000, integrators=(0.5, 0.05))
    swept = faults.sweep_faults(Averages(made), 0.3)
    assert [fault.key for fault in swept] == list(faults.KEYS)
    for fault in swept:
        assert abs(fault.theory[fault.values == fault.budget][0]) == pytest.approx(0.01, rel=0.01)
        np.testing.assert_allclose(fault.slowed, fault.theory, rtol=0.1)


def test_verify_reports_the_circuit_and_its_design_reproduces_it(tmp_path):
    path, out = gammahw.save_design(short(), tmp_path / "d.toml"), tmp_path / "out"
    run_cli("verify", path, "-o", out)
    report = json.loads((out / "report.json").read_text())
    statuses = [c["status"] for c in report["checks"] if c["name"].startswith("learning_")]
    assert statuses == ["pass"] * 3 and "## The learning circuit" in (out / "report.md").read_text()
    assert gammahw.load_design(out / "learned.toml").analog.learning is None
    again = gammahw.netlist(out / "design.toml", analysis="learning")
    assert again.text == (out / "learning.cir").read_text()
    assert again.subcircuit in again.text and not again.parts


@pytest.mark.parametrize("version", VERSIONS)
def test_the_deck_learns_under_plain_ngspice(version, tmp_path, monkeypatch):
    use_ngspice(version, monkeypatch)
    path = gammahw.save_design(short(), tmp_path / "d.toml")
    deck = tmp_path / "Déck one" / "learn.cir"
    assert run_cli("netlist", path, "--analysis", "learning", "-o", deck).status == 0
    found = run_plain(deck)
    assert found["final_mu"] == pytest.approx(0.3, rel=0.01)
    np.testing.assert_allclose([found[f"final_w{k}"] for k in range(4)], PLANT, atol=0.01)


def test_an_offset_fails_the_check_and_is_blamed():
    outcome, found = checked(short(**{"analog.learning.mu_offset": "0.5m"}))
    assert found["learning_deck"].status == "pass" and found["learning_mu"].status == "fail"
    assert "offsets and leaks" in found["learning_mu"].advice
    fault = outcome.faults[0]
    predicted = np.interp(0.5e-3, fault.values, fault.simulated)
    assert outcome.learned[-1] / 0.3 - 1 == pytest.approx(predicted, rel=0.15)
    assert outcome.resting_mu > 0.306


def test_a_local_minimum_is_named_even_without_ngspice(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    slow = {"analog.learning.mu_rate": 100, "analog.learning.samples": 500}
    _, found = checked(short(**{"filter.mu": 0.04, "adapt.mu_min": 0.02}, **slow))
    assert found["learning_deck"].status == "not-run" and found["learning_mse"].status == "fail"
    assert "start filter.mu near 0.3" in found["learning_mse"].advice


def test_a_derived_run_is_lengthened_until_it_settles():
    free = short(**{"analog.learning.samples": None, "analog.learning.mu_rate": 3900})
    easy, hard = (
        gammahw.netlist(design, analysis="learning").design.analog.learning
        for design in (free, free.updated({"analog.learning.mu_rate": 300}))
    )
    assert easy.samples == np.ceil(2500 / 0.3) and hard.samples >= 2 * easy.samples


def test_derived_rates_do_not_fling_mu_about():
    """The pair that ends best here takes μ from 0.2 to 0.02 and back, and ngspice 2% off SciPy."""
    plant = {"mu": 0.12, "weights": [0.3, -0.5, 0.8, 0.6]}
    made = {
        "filter": {"order": 3, "mu": 0.2},
        "adapt": {},
        "signal": {"rms": 50, "samples": 60000, "plant": plant},
        "analog": {"learning": {"samples": 41668}},
    }
    stimulus = load_stimulus(gammahw.load_design(made))
    setup = checks.set_up(derive(stimulus).design, stimulus)
    start = replace(setup.learner, u=setup.learner.u[:500], d=setup.learner.d[:500])
    assert departures(ngspice_path(start, setup.fastest_mu), scipy_path(start)).max() < 1e-3


def test_the_deck_check_fails_on_a_wrong_deck(monkeypatch):
    def leaky(made, *args, **keys):
        wrong = made.integrators._replace(weight_leak=0.01)
        return ngspice_path(replace(made, integrators=wrong), *args, **keys)

    monkeypatch.setattr(checks, "ngspice_path", leaky)
    assert checked(short(**{"analog.learning.samples": 300}))[1]["learning_deck"].status == "fail"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adapt": None}, r"add an \[adapt\] table"),
        ({"filter.order": 17}, "orders up to 16, not 17"),
        ({"analog.learning.weight_rate": "1G"}, "within a fraction of a sample"),
        ({"analog.learning.mu_leak": 1000}, "less than or equal to 1"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.netlist(short(**changes), analysis="learning")


@pytest.mark.long
@pytest.mark.parametrize("version", ["system", "41"])
@pytest.mark.parametrize("snr_db", [None, 40])
def test_the_example_meets_its_targets(snr_db, version, monkeypatch):
    use_ngspice(version, monkeypatch)
    outcome, _ = checked(gammahw.load_design(EXAMPLE).updated({"signal.snr_db": snr_db}))
    assert outcome.learned[-1] == pytest.approx(0.3, rel=0.01)
    assert np.abs(outcome.ngspice - outcome.scipy).max() < 1e-3
    assert departures(outcome.ngspice, outcome.scipy).max() < 1e-3
