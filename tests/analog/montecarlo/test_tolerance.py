"""`tolerance` against closed forms and ngspice, and from the command line."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import gammahw
from benchmarks.tolerance import Race, ngspice
from gammahw.analog.analysis.deviations import modelled_deviations
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import Segment, solver_segment
from gammahw.analog.fitting.circuit_design import circuit_job
from gammahw.analog.montecarlo import confirmation
from gammahw.analog.montecarlo import runner as runner
from gammahw.analog.montecarlo.figures import used
from gammahw.analog.montecarlo.population import Yield
from gammahw.analog.montecarlo.segments import trial_runners
from tests.analog.helpers import (
    ROOT,
    TOPOLOGIES,
    VENDOR,
    WEIGHTS,
    circuit,
    design,
    noise,
    run_plain,
    use_ngspice,
)
from tests.cli.helpers import run_cli

EXACT = {"resistance": 0, "capacitance": 0, "offset": 0, "gain": 0}
LIMITS = np.array([0.02, 0.1, 0.01])


def small(order=4, weights=None, source="white", **analog):
    made = design(order, weights=weights, **analog)
    return made.updated({"signal.samples": 200, "signal.source": source})


@pytest.fixture(scope="module")
def gain_only():
    """On a step, the one tap's error is its buffer's gain error, uniform within ±4%."""
    spreads = EXACT | {"gain": "4%", "distribution": "uniform"}
    return gammahw.tolerance(small(1, source="step", tolerance=spreads), trials=5000)


def test_the_yield_of_a_known_law(gain_only):
    gains = np.array([gain_only.trial(i).parts["gain"][0] for i in (0, 1024, 4999)])
    np.testing.assert_allclose(gain_only.errors[[0, 1024, 4999]], np.abs(gains - 1), atol=1e-9)
    assert gain_only.yield_.low < 0.5 < gain_only.yield_.high
    assert gain_only.check("tolerance").status == "fail" and not gain_only.passed
    assert "analog.tolerance.gain.mismatch" in gain_only.check("tolerance").advice
    assert gain_only.monte_carlo.influence.tightening == pytest.approx(0.5 / 0.95, rel=0.07)


def test_the_envelopes_and_effects_of_a_known_law(gain_only):
    step, gain, phase = gain_only.monte_carlo.population.envelopes.values()
    ends = [step.least[-1], step.low[-1], step.high[-1], step.most[-1]]
    np.testing.assert_allclose(ends, [0.96, 0.962, 1.038, 1.04], atol=1e-3)
    np.testing.assert_allclose(gain.most - gain.ideal, 20 * np.log10(1.04), atol=1e-3)
    np.testing.assert_allclose([phase.least, phase.most], 0, atol=1e-9)
    ((part,), (group,)) = (
        gain_only.monte_carlo.influence.parts,
        gain_only.monte_carlo.influence.groups,
    )
    assert (part.name, part.effect, group.yield_without) == ("E1 gain", pytest.approx(0.04), 1.0)
    assert gain_only.monte_carlo.recovery.won_back[1] > 0.9999


def test_mu_wins_back_a_common_spread_that_weights_cannot():
    spreads = EXACT | {"capacitance": {"common": "20%"}}
    result = gammahw.tolerance(small(weights=WEIGHTS, tolerance=spreads), trials=20)
    _, weights, both = result.monte_carlo.recovery.won_back
    assert 0 < weights < 0.95 and both > 0.9999
    drawn = [result.trial(i).parts["capacitance"][0] for i in range(20)]
    np.testing.assert_allclose(
        result.monte_carlo.recovery.tuning * result.design.analog.capacitance, drawn
    )


@pytest.mark.parametrize(
    ("source", "mu", "topology"),
    [("white", 1 / 120, "opamp"), ("white", 0.08, "gm-c"), ("chirp", 0.1, "buffered")],
)
def test_trials_are_judged_as_on_the_whole_record(source, mu, topology):
    made = design(4, mu, topology=topology).updated({"signal.source": source})
    job = circuit_job(made.updated({"signal.samples": 100_000}))
    built = fitted_circuit(job.design, job.u)
    chosen, whole = (
        trial_runners(built, job.u, LIMITS)[0],
        runner.TrialRunner(built, solver_segment(built, job.u)),
    )
    unseen = chosen.deviates(100, 164)
    ratios = used(chosen.worst(unseen, ""), LIMITS) / used(whole.worst(unseen, ""), LIMITS)
    assert np.median(ratios) == pytest.approx(1, abs=0.06) and ratios.std() < 0.15


def test_a_data_sheets_offset_is_a_worst_case_and_not_a_mean():
    def offsets(**analog):
        made = runner.TrialRunner(circuit(**analog), Segment(np.arange(9.0), 0, 9, 9))
        return made.built(made.deviates(0, 2000)).parts["offset"]

    amplifiers = {"topology": "opamp", "opamp": {"offset": "2m"}}
    for drawn in (offsets(**amplifiers), offsets(topology="gm-c", gm={"offset": "-2m"})):
        assert abs(drawn.mean()) < 5e-5 and 1.8e-3 < np.abs(drawn).max() <= 2e-3
    narrow = offsets(**amplifiers, tolerance={"offset": "0.5m"})
    assert narrow.mean() == pytest.approx(1.5e-3, rel=0.01) and narrow.max() <= 2e-3
    assert (offsets(**amplifiers, tolerance={"offset": 0}) == 2e-3).all()


@pytest.mark.parametrize("name", ["gm-c", "opamp"])
def test_the_example_circuits_yield_with_the_default_spreads(name):
    assert gammahw.tolerance(ROOT / "circuits" / f"{name}.toml", trials=300).passed


def test_an_offset_is_judged_by_its_own_limit():
    """On a step of 0.2, the one tap's offset is its buffer's: uniform within 20% of the swing."""
    spreads = EXACT | {"offset": 0.04, "distribution": "uniform"}
    made = small(1, source="step", tolerance=spreads, scale=1).updated({"signal.rms": 0.2})
    result = gammahw.tolerance(made, trials=1000)
    drawn = [abs(result.trial(i).parts["offset"][0]) / 0.2 for i in range(3)]
    np.testing.assert_allclose(result.offsets[:3], drawn, rtol=1e-3)
    assert result.errors.max() < 1e-9 and result.yield_.low < 0.5 < result.yield_.high
    assert "miss limits.offset" in result.check("tolerance").detail
    assert result.monte_carlo.influence.parts[0].used == pytest.approx(2, rel=1e-3)
    assert gammahw.tolerance(made.updated({"limits.offset": 0.21}), trials=100).passed


@pytest.mark.parametrize(
    ("topology", "scale"), [("gm-c", 0.05), ("opamp", 6), ("passive", 9), ("buffered", 1)]
)
def test_each_figure_of_a_trial_is_that_of_its_own_checks(topology, scale):
    built = circuit(weights=WEIGHTS, topology=topology, summing="opamp", scale=scale)
    u = noise(100) + 0.3
    made = runner.TrialRunner(built, Segment(u, 0, 100, 100))
    batch = made.built(made.deviates(0, 2))
    found = modelled_deviations(batch.trial(1), u, made.segment)
    expected = [found.errors, np.abs(found.offsets) / found.swings, found.distortion]
    np.testing.assert_allclose(made.figures(batch)[1], expected, rtol=0.02, atol=2e-4)
    assert (found.distortion.max() > 0.01) == (topology != "buffered")


def test_distortion_is_judged_by_its_own_limit():
    made = small(2, topology="gm-c", scale=0.05, tolerance={"capacitance": 0, "gain": 0})
    result = gammahw.tolerance(made, trials=8)
    assert 0.01 < result.distortion.min() <= result.distortion.max() < 0.02
    assert result.yield_.passed == 0 and result.errors.max() < 1e-6
    relaxed = made.updated({"limits.distortion": 0.02, "limits.circuit": 1e-3})
    assert gammahw.tolerance(relaxed, trials=8).yield_.passed == 8


def test_offsets_are_not_won_back():
    result = gammahw.tolerance(small(tolerance=EXACT | {"offset": "10m"}), trials=20)
    assert (
        result.monte_carlo.recovery.offset_fraction > 0.5
        and result.monte_carlo.recovery.won_back[2] < 0.5
    )


@pytest.mark.parametrize(("passed", "trials"), [(0, 7), (7, 7), (1, 1), (95, 100), (99_990, 10**5)])
def test_the_interval_is_clopper_pearson(passed, trials):
    found, expected = Yield.of(passed, trials), stats.binomtest(passed, trials).proportion_ci()
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-9)


def test_errors_depend_on_neither_count_nor_batch(monkeypatch):
    many = gammahw.tolerance(small(2), trials=1100)
    monkeypatch.setattr(runner, "_BATCH_ENTRIES", 64)
    few = gammahw.tolerance(small(2), trials=50)
    np.testing.assert_allclose(few.errors, many.errors[:50], rtol=1e-10)
    assert many.monte_carlo.worst[0].trial == many.errors.argmax()
    assert "more trials could turn this verdict" in few.check("tolerance").detail


@pytest.mark.parametrize("version", ["system", pytest.param("41", marks=pytest.mark.long)])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_ngspice_confirms_the_worst_trials(topology, version, monkeypatch):
    use_ngspice(version, monkeypatch)
    made = small(weights=WEIGHTS, topology=topology, summing="opamp")
    result = gammahw.tolerance(made, trials=40)
    assert result.check("ngspice").status == "pass"
    for worst in result.monte_carlo.worst:
        assert worst.ngspice_error == pytest.approx(result.errors[worst.trial], abs=1e-3)
    untapered = {result.check(name).status for name in ("circuit", "tolerance")} == {"fail"}
    assert untapered == (topology == "passive")


def test_a_deep_switched_memory_is_tried_over_its_whole_depth():
    """ngspice can take only a fraction of its clocks, in which the last tap would hardly move."""
    made = design(mu=1e-3, topology="switched-cap", tolerance=EXACT | {"gain": {"common": 0.01}})
    result = gammahw.tolerance(made.updated({"signal.source": "step"}), trials=10)
    gains = np.array([result.trial(i).parts["gain"][0] for i in range(10)])
    np.testing.assert_allclose(result.errors, np.abs(gains**4 - 1), rtol=1e-6)
    assert (
        result.monte_carlo.runner.wave.duration
        > 4 * result.monte_carlo.runner.circuit.depth
        > result.monte_carlo.spice.wave.duration
    )
    assert (
        result.check("ngspice").status == "pass"
        and result.monte_carlo.worst[0].ngspice_error is None
    )


def test_the_ngspice_check_fails_on_other_parts(monkeypatch):
    netlist = confirmation.circuit_netlist
    monkeypatch.setattr(
        confirmation, "circuit_netlist", lambda c: netlist(c.with_parts(gain=np.full(2, 1.01)))
    )
    assert gammahw.tolerance(small(2), trials=5).check("ngspice").status == "fail"


def test_without_ngspice_the_check_is_not_run(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = gammahw.tolerance(small(2, weights=[0, 0, 0], tolerance=EXACT), trials=1)
    assert result.check("ngspice").status == "not-run" and result.verdict == "INCOMPLETE"
    assert result.monte_carlo.recovery is None and "Every spread is 0" in result._repr_html_()


@pytest.mark.parametrize("analysis", ["step", "ac"])
def test_an_alter_loop_gives_the_same_trials(analysis):
    race = Race()
    ours = race.ours(analysis, 5)
    assert np.ptp(ours) > 1e-3 * ours.mean()
    np.testing.assert_allclose(ours, ngspice(race.deck(analysis, 5)), rtol=1e-4)


def test_the_report_reproduces_and_its_decks_run(tmp_path):
    path = gammahw.save_design(small(weights=WEIGHTS), tmp_path / "d.toml")
    out = tmp_path / "out"
    assert run_cli("tolerance", path, "--trials", 60, "--export", 17, "-o", out).status == 0
    report = json.loads((out / "report.json").read_text())
    again = gammahw.tolerance(out / "design.toml")
    assert report["yield"]["trials"] == 60 and again.design.analog.tolerance.resistance.mismatch
    table = np.loadtxt(out / "trials.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 1], again.errors, rtol=1e-8)
    assert (out / f"trial-{report['worst'][0]['trial']}.cir").exists()
    y = again.monte_carlo.runner.solve(
        again.monte_carlo.runner.built(again.monte_carlo.runner.deviates(17, 18)), keep=[-1]
    ).kept
    assert run_plain(out / "trial-17.cir")["swing_y"] == pytest.approx(np.ptp(y), rel=0.03)
    assert (
        repr(float(again.trial(17).parts["capacitance"][3])) in (out / "trial-17.cir").read_text()
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("resistance = 5", [], 'write one percent as "1%" or 0.01'),
        ('offset = "1%"', [], "is not a number"),
        ('gain = "-1%"', [], "greater than or equal to 0"),
        ('gbw = "20%"', [], 'no part of a "buffered" circuit'),
        ("capacitence = 0.1", [], "did you mean 'capacitance'"),
        ("", ["--trials", 10**8], "less than or equal to 10000000"),
        ("", ["--trials", 0], "greater than or equal to 1"),
        ("", ["--export", 3], "give -o DIR"),
        ("trials = 9", ["--export", 9, "-o", "out"], "they run 0 to 8"),
        ('[analog.opamp]\nmodel = "amp.lib"', ["--trials", 10**6], "at most 100,000 trials"),
        ('corners = ["ss"]', [], "uses no process's library"),
        ("temperatures = [-300]", [], "greater than -273.15"),
        ("temperatures = []", [], "at least 1 item"),
        ("retune = true", [], "cannot tune this circuit"),
        ("", ["--tie", "vdd=1"], "--tie is for --netlist"),
        ("", ["--netlist", "absent.cir"], "absent.cir"),
    ],
)
def test_bad_input_is_named(table, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "amp.lib").write_text(VENDOR, encoding="utf-8")
    analog = '[analog]\ntopology = "opamp"\n' if "model" in table else ""
    (tmp_path / "d.toml").write_text(f"[filter]\norder = 2\n{analog}[analog.tolerance]\n{table}\n")
    outcome = run_cli("tolerance", "d.toml", *options)
    assert outcome.status == 2 and message in outcome.stderr


@pytest.mark.long
def test_a_hundred_thousand_trials_take_under_a_gigabyte():
    job = "import sys, gammahw; print(gammahw.tolerance(sys.argv[1], trials=10**5).yield_.trials)"
    # A child starts with its parent's peak, so the job runs under a small process of its own.
    script = (
        "import resource, subprocess, sys\n"
        f"subprocess.run([sys.executable, '-c', {job!r}, sys.argv[1]], check=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", script, str(ROOT / "circuits" / "memory.toml")]
    trials, peak = map(int, subprocess.check_output(line, text=True).split())
    assert trials == 100_000 and peak * (1 if sys.platform == "darwin" else 1024) < 1e9
