"""Corners and trials in ngspice, against the built-in solver, closed forms and plain ngspice."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gammahw
from gammahw.analog.analysis.deviations import simulated_deviations
from gammahw.analog.fitting.circuit_design import circuit_job
from gammahw.analog.montecarlo import meter
from gammahw.analog.montecarlo.small_signal import SweptResponse, needed_band
from gammahw.analog.solver.linear import frequency_response, respond
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.raw import read_raw
from gammahw.analog.spice.runs import sample_transient
from gammahw.analog.topologies.assembly import ideal_model
from gammahw.engines import parallel
from gammahw.errors import InputError, ToolError
from tests.analog.helpers import (
    CLIPPING,
    RATE,
    ROOT,
    VENDOR,
    VENDOR_PINS,
    WEIGHTS,
    circuit,
    design,
    noise,
    run_plain,
    use_ngspice,
)
from tests.cli.helpers import run_cli

EXACT = {"resistance": 0, "capacitance": 0}
LADDER = """* Two like stages, with a buffer that is a device of its own
.options seed=3
+ temp = 27
.subckt buffer in out
.model clamp d
Rin in 0 1e12
E1 out 0 in 0 1
.ends
.subckt stage in out
R1 in c {ohms} tc1=1e-3 ; warm is slow
C1 c 0
+ 1n
X1 c out buffer
.ends
.subckt ladder x0 x1 x2
X1 x0 x1 stage
X2 x1 x2 stage
.ends
"""
PROCESS = "".join(
    f".lib {name}\n.param sheet={sheet} spread={spread}\n.include devices.lib\n.endl\n"
    for name, sheet, spread in [("tt", 1, 0), ("ss", 1.1, 0), ("tt_mm", 1, 0.03)]
)
DEVICES = ".subckt poly a b\nR1 a b {69444.44*sheet*(1+spread*agauss(0,1,1))}\n.ends\n"
ON_PROCESS = """* One stage
.lib process.lib tt
.subckt cell x0 x1
X1 x0 x1 poly
C1 x1 0 1n
.ends
"""


def short(order=2, weights=None, samples=120, **analog):
    made = design(order, weights=weights, **analog)
    return made.updated({"signal.samples": samples, "signal.source": "white"})


def figures(result):
    return np.c_[result.errors, result.offsets, result.distortion]


@pytest.fixture
def ladder(tmp_path):
    (tmp_path / "ladder.cir").write_text(LADDER.format(ohms=1e9 / (0.3 * RATE)))
    return tmp_path / "ladder.cir"


@pytest.fixture
def cell(tmp_path):
    for name, text in {"process.lib": PROCESS, "devices.lib": DEVICES, "c.cir": ON_PROCESS}.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "c.cir"


@settings(max_examples=10)
@given(st.integers(1, 6), st.floats(0.02, 1.5), st.floats(0.7, 1.4))
def test_a_sweep_gives_the_response_of_the_time_domain(order, mu, faster):
    models = [ideal_model(circuit(order, each)) for each in (mu, mu * faster)]
    wave, settling = Waveform(noise(80) + 1, 1 / RATE), 30 * order / (mu * RATE)
    hertz = np.geomspace(*needed_band(wave, settling), 260)
    gains, signals = zip(
        *((frequency_response(m, hertz), respond(m, wave.samples, wave.period)) for m in models),
        strict=True,
    )
    found, expected = (
        SweptResponse(wave, hertz, settling)(gains[1] - gains[0]),
        np.diff(signals, axis=0)[0],
    )
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max() + 1e-12)


@pytest.mark.parametrize(
    ("topology", "scale"),
    [
        ("gm-c", 0.1),
        pytest.param("opamp", 8.0, marks=pytest.mark.long),
        pytest.param("switched-cap", 1.0, marks=pytest.mark.long),
    ],
)
def test_ngspice_gives_the_trials_of_the_built_in_solver(topology, scale):
    made = short(4, WEIGHTS, topology=topology, scale=scale, tolerance={"offset": scale / 200})
    listed = made.updated({"analog.tolerance.temperatures": [27]})
    solved, simulated = (gammahw.tolerance(each, trials=3) for each in (made, listed))
    np.testing.assert_allclose(figures(simulated), figures(solved), rtol=0.05, atol=5e-4)
    assert "Only 27 °C is run" in simulated.verdict_notes[-1]
    for name, band in simulated.monte_carlo.population.envelopes.items():
        other = solved.monte_carlo.population.envelopes[name]
        np.testing.assert_allclose(band.most, other.most, rtol=2e-3, atol=2e-3)


def test_a_temperature_moves_the_depth_as_its_coefficient_says(ladder):
    made = short(tolerance=EXACT | {"temperatures": [17, 127]})
    result = gammahw.tolerance(made, netlist=ladder, trials=2)
    depths = [corner["depth_error"] for corner in result.data()["corners"]]
    assert depths == pytest.approx([-0.01, 0.1], abs=1e-4)
    check = result.check("corners")
    assert check.status == "fail" and "1 of 2" in check.detail and "127 °C" in check.detail
    assert "Nothing varies from trial to trial." in result.verdict_notes


@pytest.mark.long
@pytest.mark.parametrize("version", ["system", "41"])
@pytest.mark.parametrize(
    ("spreads", "law"),
    [
        ({"capacitance": "6%"}, stats.norm(1, 0.02 / np.sqrt(2))),
        ({"resistance": "6%", "distribution": "uniform"}, stats.triang(0.5, 0.94, 0.12)),
        ({"resistance": {"common": "6%"}}, stats.norm(1, 0.02)),
    ],
)
def test_each_instance_of_a_users_part_follows_its_law(spreads, law, version, ladder, monkeypatch):
    use_ngspice(version, monkeypatch)
    result = gammahw.tolerance(
        short(samples=40, tolerance=EXACT | spreads), netlist=ladder, trials=100
    )
    depths = result.monte_carlo.depths
    assert stats.kstest(depths, law.cdf).pvalue > 1e-3
    assert depths.std() == pytest.approx(law.std(), rel=0.2)


def test_trials_depend_on_the_seed_and_not_on_the_cores(ladder, monkeypatch):
    def run(cores, trials, seed):
        monkeypatch.setattr(parallel, "cores", lambda: cores)
        return gammahw.tolerance(short(samples=40), netlist=ladder, trials=trials, seed=seed)

    first = run(1, 2, seed=5)
    np.testing.assert_array_equal(figures(run(3, 3, seed=5))[:2], figures(first))
    assert len({*first.errors, *run(1, 1, seed=6).errors}) == 3
    assert "The spreads leave these as they are written: buffer." in first.verdict_notes
    with pytest.raises(InputError, match="see the trial's deck"):
        first.trial(0)


@pytest.mark.long
def test_a_users_process_gives_its_corners_and_mismatch(cell, tmp_path):
    path = gammahw.save_design(short(1, samples=40, tolerance=EXACT), tmp_path / "d.toml")
    out = tmp_path / "out"
    assert run_cli("tolerance", path, "--netlist", cell, "--trials", 3, "-o", out).status == 1
    report = json.loads((out / "report.json").read_text())
    depths = {(c["corner"], c["temperature"]): c["depth_error"] for c in report["corners"]}
    expected = {(n, t): d for n, d in (("tt", 0), ("ss", 0.1)) for t in (-40, 27, 85)}
    assert depths == pytest.approx(expected, abs=1e-4)
    assert 0.003 < report["depth_error"]["sigma"] < 0.1
    swings = {run_plain(deck)["swing_x1"] for deck in out.glob("*.cir")}
    assert len(swings) == 4


def test_check_takes_a_corner_and_a_seed_and_states_them(cell):
    def check(**options):
        return gammahw.check(short(1, samples=40), netlist=cell, **options)

    assert check().check("netlist").status == "pass"
    slow = check(corner="SS")
    assert "0.909 times" in slow.check("netlist").advice and "corner ss" in slow.verdict_notes[0]
    first, again, other = (check(corner="tt_mm", seed=seed) for seed in (3, 3, 4))
    assert first.checks[0].value == again.checks[0].value != other.checks[0].value
    assert "seed 3" in first.verdict_notes[1] and first.data()["seed"] == 3
    for options, message in [({"corner": "sx"}, "did you mean 'ss'"), ({"seed": 0}, "from 1 to")]:
        with pytest.raises(InputError, match=message):
            check(**options)


def test_a_vendors_opamp_gets_the_drawn_offsets(tmp_path):
    (tmp_path / "amp.lib").write_text(VENDOR, encoding="utf-8")
    opamp = {"model": tmp_path / "amp.lib", "pins": VENDOR_PINS, "gbw": "1MHz", "offset": "5m"}
    result = gammahw.tolerance(short(samples=40, topology="opamp", opamp=opamp), trials=2)
    drawn = [np.cumsum(result.trial(index).parts["offset"]) for index in range(2)]
    np.testing.assert_allclose(result.monte_carlo.offsets[:, 1:3], drawn, atol=3e-5)
    assert np.abs(drawn).min() > 1e-4 and "gbw" not in str(result.monte_carlo.variants.spreads)


@pytest.mark.long
def test_trials_that_clip_are_found_where_the_nominal_circuit_does_not(tmp_path):
    """The op-amp stops at 1 V. The signal reaches 0.95 V, and offsets add up to 0.2 V."""
    (tmp_path / "amp.lib").write_text(CLIPPING)
    opamp = {"model": tmp_path / "amp.lib", "rails": 2.5, "gbw": "1MHz"}
    spreads = EXACT | {"offset": 0.2, "distribution": "uniform"}
    made = design(1, topology="opamp", opamp=opamp, scale=1, tolerance=spreads)
    u = 0.95 * np.sin(np.arange(1000) * 2 * np.pi / 1000)
    result = gammahw.tolerance(made.updated({"signal.offset": 0}), u, trials=12)
    over = np.array([result.trial(i).parts["offset"][0] for i in range(12)]) + 0.95 - 1
    assert result.check("distortion").status == "pass" and over.max() > 0.05
    np.testing.assert_allclose(result.distortion, over.clip(0) / 1.9, atol=2e-3)


def test_a_pass_does_not_rest_on_an_estimate_of_distortion(monkeypatch):
    """The windows are made blind, so every trial is taken to distort as the nominal circuit."""
    spreads = {"capacitance": 0, "gain": 0.6, "offset": 0}
    made = short(1, samples=40, topology="gm-c", scale=0.05, tolerance=spreads)
    solved = gammahw.tolerance(made, trials=2)
    limit = 0.93 * solved.distortion.max()
    limits = {"limits.circuit": 1, "limits.distortion": limit, "analog.tolerance.temperatures": 27}
    monkeypatch.setattr(meter.Meter, "_window_distortion", lambda *_: 0.0)
    result = gammahw.tolerance(made.updated(limits), trials=2)
    assert result.check("distortion").status == "pass"
    assert result.check("tolerance").status == "fail"
    np.testing.assert_allclose(result.distortion, solved.distortion, rtol=0.05)


def test_a_verdict_does_not_rest_on_runs_that_failed(ladder, monkeypatch):
    linearize, made = meter.linearize, short(samples=40, tolerance={"temperatures": [27, 30]})
    seeds = set()

    def fails(memory, *sweep):
        seeds.add(memory.seed)
        if memory.temperature == 30 or len(seeds) == 2:
            raise ToolError("no convergence")
        return linearize(memory, *sweep)

    monkeypatch.setattr(meter, "linearize", fails)
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    result = gammahw.tolerance(made, netlist=ladder, trials=2)
    assert [result.check(name).status for name in ("corners", "tolerance")] == ["not-run"] * 2
    assert result.verdict == "INCOMPLETE"


@pytest.mark.long
def test_the_ota_example_at_its_corners_and_with_mismatch(sky130, tmp_path):
    path = ROOT / "circuits" / "ota.toml"
    made = gammahw.load_design(path).updated({"analog.tolerance.retune": False})
    result = gammahw.tolerance(made)
    found, run = result.data(), result.monte_carlo
    corners = {(each["corner"], each["temperature"]): each for each in found["corners"]}
    assert len(corners) == 21 and result.yield_.trials == 200
    assert result.check("corners").status == "fail" and "retune = true" in result.checks[-2].advice
    assert corners["hh", 27]["depth_error"] == pytest.approx(2.23 / 2 - 1, abs=0.005)
    assert all(abs(each["retuned"]["depth_error"]) <= 1e-3 for each in corners.values())
    assert corners["hh", 27]["recovered"] > 0.8 and corners["hh", 27]["retuned"]["passed"]
    stage = np.sqrt(2 * (5.856e-3**2 / 120 + 3.356e-3**2 / 28.5))
    assert found["offsets"]["x4"]["sigma"] == pytest.approx(2 * stage, rel=0.15)

    trial = result.monte_carlo.worst[0].trial
    memory, job = run.variants.memory(run.variants.trial(trial)), circuit_job(made)
    whole = simulated_deviations(run.circuit, memory, job.u, run.meter.nominal.segment)
    expected = [whole.errors, np.abs(whole.offsets) / whole.swings, whole.distortion]
    np.testing.assert_allclose(figures(result)[trial], np.max(expected, axis=1), 0.05, 1e-3)
    result.save(tmp_path)
    run_plain(tmp_path / f"trial-{trial}.cir", "-r", tmp_path / "out.raw")
    plain = sample_transient(read_raw(tmp_path / "out.raw"), whole.names, run.meter.wave.times)
    np.testing.assert_allclose(plain, whole.actual, atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("version", ["system", "41"])
def test_retuned_chips_pass_and_repeat(version, sky130, monkeypatch):
    use_ngspice(version, monkeypatch)
    keys = {"analog.tolerance.corners": ["hh"], "analog.tolerance.temperatures": 85}
    made = gammahw.load_design(ROOT / "circuits" / "ota.toml").updated(keys)
    first = gammahw.tolerance(made, trials=4)
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    np.testing.assert_array_equal(figures(gammahw.tolerance(made, trials=4)), figures(first))
    assert first.passed and np.abs(first.monte_carlo.depths - 1).max() <= 1e-3
    assert np.ptp(first.monte_carlo.tunings) > 0.005


@pytest.mark.long
def test_a_users_sky130_ladder_needs_no_lib_line(sky130, tmp_path):
    """A plain five-transistor follower, on one supply and a current tie."""
    devices = {
        "r bias bias vdd vdd": "pfet_01v8 w=4 l=8",
        "t tail bias vdd vdd": "pfet_01v8 w=4 l=8",
        "a gate x0 tail vdd": "pfet_01v8 w=30 l=3",
        "b x1 x1 tail vdd": "pfet_01v8 w=30 l=3",
        "c gate gate 0 0": "nfet_01v8 w=2 l=10",
        "d x1 gate 0 0": "nfet_01v8 w=2 l=10",
    }
    lines = "".join(f"X{nodes} sky130_fd_pr__{device}\n" for nodes, device in devices.items())
    text = f".subckt follower x0 x1 bias vdd\n{lines}C1 x1 0 20p\n.ends\n"
    (tmp_path / "bare.cir").write_text(text)
    (tmp_path / "slow.cir").write_text(f'.lib "{sky130}" ss\n{text}')
    made = design(1, 0.25, sample_rate=8000, scale=0.02).updated({"signal.samples": 100})

    def offset(name, **options):
        ties = {"vdd": 1.8, "bias": "-3.1nA"}
        result = gammahw.check(made, netlist=tmp_path / name, ties=ties, bias=0.6, **options)
        return result.data()["offsets"]["x1"]

    typical, slow = offset("bare.cir"), offset("slow.cir")
    assert offset("bare.cir", corner="ss") == slow != typical == offset("slow.cir", corner="tt")
    assert offset("bare.cir", corner="tt_mm") == offset("bare.cir", corner="tt_mm") != typical
