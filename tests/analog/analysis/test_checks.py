"""The `ngspice` and `circuit` checks pass on right circuits, and fail on wrong ones."""

import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import gammahw
from gammahw.analog.analysis import checks as circuit_checks
from gammahw.analog.analysis.checks import check_circuit
from gammahw.analog.analysis.peaks import with_peaks
from gammahw.analog.analysis.segments import choose_segment, spice_segment
from gammahw.analog.analysis.simulation import simulate_circuit
from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.report.page import Text
from gammahw.report.sections.circuit import blocks
from gammahw.report.sections.circuit_schematic import plot
from tests.analog.helpers import TOPOLOGIES, VENDOR, VENDOR_PINS, WEIGHTS, circuit, design, noise
from tests.cli.helpers import run_cli

TIME = np.arange(400)
AWKWARD = {
    "constant": np.full(400, 0.3),
    "silent": np.zeros(400),
    "one sample": np.ones(1),
    "microvolts": 1e-6 * noise(),
    "hundreds of volts": 300 * noise(),
    "ripple on a supply": 400 + 1e-3 * noise(),
    "highest frequency": (-1.0) ** TIME * (TIME > 0),
    "step on the last sample": 1.0 * (TIME == 399),
    "doublet": 1.0 * (TIME == 1) - 1.0 * (TIME == 2),
}


def statuses(outcome, names=("ngspice", "circuit")):
    return {check.name: check.status for check in outcome.checks if check.name in names}


def failures(outcome):
    return {check.name: check for check in outcome.checks if check.status == "fail"}


def value(outcome, name):
    return next(check.value for check in outcome.checks if check.name == name)


@pytest.fixture
def no_ngspice(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("mu", [1e-4, 1.99])
def test_awkward_signals_neither_pass_nor_fail_wrongly(name, mu):
    u = AWKWARD[name][:100] if mu > 1 and "last" not in name else AWKWARD[name]
    right = check_circuit(design(3, mu, [1, -3, 3, -1]), u)
    assert statuses(right) == {"ngspice": "pass", "circuit": "pass"}


@pytest.mark.parametrize("name", AWKWARD)
def test_a_passive_ladder_fails_on_any_signal_and_weights(name, no_ngspice):
    outcome = check_circuit(design(3, 0.01, [0, 0, 0, 0], topology="passive"), AWKWARD[name])
    assert statuses(outcome)["circuit"] == "fail"


def test_the_report_says_that_a_passive_ladder_is_no_gamma_memory():
    outcome = check_circuit(design(topology="passive"), noise())
    assert statuses(outcome) == {"ngspice": "pass", "circuit": "fail"}
    assert "no gamma memory" in outcome.checks[1].advice
    assert any("no gamma memory" in b.text for b in blocks(outcome) if isinstance(b, Text))


def test_a_steep_taper_makes_one(no_ngspice):
    assert (
        statuses(check_circuit(design(2, topology="passive", taper=50), noise()))["circuit"]
        == "pass"
    )


def test_the_ngspice_check_fails_if_the_netlist_is_wrong(monkeypatch):
    def wrong(built):
        return circuit_netlist(built.with_parts(resistance=built.parts["resistance"] * [1, 1.02]))

    monkeypatch.setattr(circuit_checks, "circuit_netlist", wrong)
    assert statuses(check_circuit(design(2), noise(60))) == {"ngspice": "fail", "circuit": "pass"}


def test_without_ngspice_its_check_names_the_install_command(no_ngspice):
    outcome = check_circuit(design(), noise())
    assert statuses(outcome) == {"ngspice": "not-run", "circuit": "pass"}
    assert re.search(r"install.* ngspice$", outcome.checks[0].detail)
    assert outcome.analyses.noise.lyapunov


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"topology": "opamp", "opamp": {"gbw": "20k"}}, "The op-amps are too slow"),
        ({"topology": "opamp", "opamp": {"gain": 30}}, "The op-amps' gain is too low"),
        ({"topology": "gm-c", "capacitance": "1n", "gm": {"bias": "1u"}}, "remove analog.gm.bias"),
        ({"capacitance": "1n", "series": "E6", "mu": 0.26}, "finer analog.series"),
        ({"capacitance": "1n", "resistance": "50k"}, "remove analog.resistance"),
        ({"topology": "passive", "taper": 2}, "raise analog.taper"),
    ],
)
def test_a_failed_circuit_check_names_its_cause(keys, cause, no_ngspice):
    check = check_circuit(design(**keys), noise(600)).checks[1]
    assert check.status == "fail"
    assert cause in check.advice.split(". ")[0]


def test_clipping_on_one_peak_of_a_long_record_fails(no_ngspice):
    u = 0.5 * noise(200_000)
    u[:20_000] *= 3
    u[150_000:150_004] = 12
    clipped = check_circuit(design(topology="opamp", scale=1), u)
    assert set(failures(clipped)) == {"distortion", "headroom"}
    assert not failures(check_circuit(design(topology="opamp"), u))


@pytest.mark.parametrize("topology", ["opamp", "gm-c"])
@pytest.mark.parametrize("level", [1e-6, 300])
def test_any_level_is_scaled_into_the_linear_range(topology, level, no_ngspice):
    outcome = check_circuit(design(topology=topology), level * noise())
    assert not failures(outcome)
    assert 0.003 < outcome.design.analog.scale * level < 3


def test_the_margins_are_where_the_check_turns(no_ngspice):
    def error(name="circuit", **keys):
        keys["opamp"] = {"offset": 0, **keys.get("opamp", {})}
        return value(check_circuit(design(topology="opamp", **keys), noise()), name)

    room = check_circuit(design(topology="opamp", scale=1), noise()).margins
    assert 0.018 < error(opamp={"gbw": room.least_gbw}) <= 0.0201
    # The first RC would shield the op-amps from far more, but the input stays within the rails.
    assert room.largest_swing / room.swing == pytest.approx(5 / np.abs(noise()).max())
    slow = {"slew": 5e3}
    room = check_circuit(design(topology="opamp", scale=0.1, opamp=slow), noise()).margins
    most = 0.1 * room.largest_swing / room.swing
    below, above = (error("distortion", scale=size * most, opamp=slow) for size in (0.97, 1.05))
    assert below < 0.01 < above


def test_the_largest_swing_allows_for_a_peak_outside_the_most_active_segment(no_ngspice):
    u = np.r_[noise(3000), np.zeros(3000), np.full(8, 9.0), np.zeros(3000)]
    outcome = check_circuit(design(2, topology="gm-c"), u)
    assert outcome.waveforms.segment.stop < 6000
    most = outcome.circuit.scale * outcome.margins.largest_swing / outcome.margins.swing
    louder = check_circuit(design(2, topology="gm-c", scale=0.97 * most), u)
    assert value(louder, "distortion") < 0.01
    assert outcome.margins.swing == pytest.approx(np.ptp(u) * outcome.circuit.scale)


TWO_MORE_POLES = "E2 a 0 pole 0 1\nRa a b 1k\nCa b 0 1n\nRb b c 100k\nCb c 0 10p\nE1 inner 0 c 0 1"


@pytest.mark.parametrize("fault", ["swapped inputs", "not stable at unity gain"])
def test_long_time_steps_hide_no_unstable_vendor_part(fault, tmp_path):
    clamped = VENDOR.replace("C1 pole", "D1 pole top d\nD2 bottom pole d\n.model d D\nC1 pole")
    (model := tmp_path / "a.lib").write_text(clamped, encoding="utf-8")
    made = design(2, 1e-4, topology="opamp", opamp={"model": model, "pins": VENDOR_PINS})
    assert statuses(check_circuit(made, noise())) == {"circuit": "pass"}
    if fault == "swapped inputs":
        made = made.updated({"analog.opamp.pins": ["out", "in+", "in-", "v+", "v-"]})
    else:
        model.write_text(clamped.replace("E1 inner 0 pole 0 1", TWO_MORE_POLES), encoding="utf-8")
    (check,) = check_circuit(made, noise()).checks
    assert check.status == "fail" and "latch or oscillate" in check.advice
    with pytest.raises(gammahw.InputError, match="latch or oscillate"):
        simulate_circuit(made, noise(), engine="ngspice")


def test_the_analyses_match_theory(no_ngspice):
    rate = 0.3 * 48000
    analyses = check_circuit(design(1, topology="gm-c", capacitance="1n"), noise()).analyses
    assert analyses.ac.bandwidths == pytest.approx([rate / (2 * np.pi)], rel=1e-3)
    assert analyses.delays == pytest.approx([1 / rate])
    assert analyses.step.impulse[1].sum() * analyses.step.times[1] == pytest.approx(1, abs=1e-3)
    # The pair sees e = A·|jw / (1 + jw)|, and the loop passes e³ / (12·knee²) at 3w to the tap.
    sweep, knee = analyses.distortion, 2 * 0.025865
    turn = 2 * np.pi * sweep.frequency / rate
    third = (sweep.amplitudes * turn / np.hypot(1, turn)) ** 3 / (12 * knee**2)
    expected = third / np.hypot(1, 3 * turn) / (sweep.amplitudes / np.hypot(1, turn))
    assert sweep.thd[5:9] == pytest.approx(expected[5:9], rel=0.02)
    ratio = sweep.amplitudes[0] / np.hypot(1, turn) / np.sqrt(2) / analyses.noise.rms["y"]
    assert sweep.bits[0] == pytest.approx((20 * np.log10(ratio) - 1.76) / 6.02, abs=0.01)


def test_the_segment_is_the_active_part_and_says_so():
    u = np.r_[np.zeros(50_000), noise(1000), np.zeros(50_000)]
    segment = choose_segment(u, 10.0, wanted=500)
    assert 50_000 - 50 <= segment.start <= 50_550
    assert str(segment) == f"samples {segment.start:,} to {segment.start + 499:,} of 101,000"
    deep = choose_segment(u, 1e5, wanted=500, most=500)
    assert len(deep.samples) <= 501
    assert deep.samples.sum() * deep.decimation == pytest.approx(u.sum())
    assert "averaged" in str(deep)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_both_engines_give_a_trace_in_the_signals_units(topology):
    made, u = design(4, 0.3, WEIGHTS, topology=topology), np.full((2, 30), 200.0)
    u[1, 1:] += noise(29)
    analog, spice = (simulate_circuit(made, u, engine=name) for name in ("analog", "ngspice"))
    assert list(analog) == ["x0", "x1", "x2", "x3", "x4", "output"]
    assert analog["output"][0] == pytest.approx(200 * sum(WEIGHTS), rel=1e-3)
    assert spice["output"] == pytest.approx(analog["output"], abs=2e-3)


def test_a_vendors_part_has_no_ngspice_check(tmp_path, monkeypatch):
    model = tmp_path / "Ämp lib.CIR"
    model.write_bytes(VENDOR.encode("latin-1"))
    made = design(2, 0.05, topology="opamp", opamp={"model": model, "pins": VENDOR_PINS})
    outcome = check_circuit(made, noise())
    assert statuses(outcome) == {"circuit": "pass"}
    # Each follower adds 1 / (2π·GBW) of delay, where our macromodel would add a tenth of that.
    extra = outcome.analyses.delays[0] - 1 / (0.05 * 48000)
    assert extra == pytest.approx(1 / (2e6 * np.pi), rel=0.15)
    assert statuses(check_circuit(made.updated({"signal.sample_rate": 2e7}), noise())) == {
        "circuit": "fail"
    }
    with pytest.raises(gammahw.InputError, match="use the ngspice engine"):
        simulate_circuit(made, noise())
    monkeypatch.setenv("PATH", str(tmp_path))
    assert statuses(check_circuit(made, noise())) == {"circuit": "not-run"}


def test_the_report_reproduces_itself(tmp_path):
    text = '[filter]\norder = 2\ndepth = "1m"\nweights = [1, -2, 0.5]\n[signal]\nsamples = 300\n'
    (tmp_path / "a.toml").write_text(text + '[analog]\ntopology = "opamp"\nsumming = "opamp"\n')
    assert run_cli("circuit", tmp_path / "a.toml", "-o", tmp_path / "out").status == 0
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    again = json.loads(run_cli("circuit", tmp_path / "out" / "design.toml", "--json").stdout)
    assert again["circuit"] == report["circuit"]
    assert 10 < report["circuit"]["analyses"]["effective_bits"] < 20
    assert len(list((tmp_path / "out" / "figures").glob("circuit-*.png"))) == 4


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_schematic_names_the_parts(topology):
    figure = Figure()
    plot(circuit(9, 0.3, [1] * 8 + [0, -1], topology=topology, summing="opamp")).draw(figure)
    words = " ".join(text.get_text() for text in figure.axes[0].texts).split()
    assert {"x0", "x9", "C1", "C9", "Rw7", "Rw9", "Rlink", "y"} <= set(words)


@pytest.mark.long
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_every_topology_passes_through_verify(topology):
    result = gammahw.verify(design(4, 0.3, WEIGHTS, topology=topology))
    assert result.check("ngspice").status == "pass"
    assert result.passed == (topology != "passive")


def test_averaging_a_deep_memorys_input_hides_no_fault(tmp_path):
    (tmp_path / "a.lib").write_bytes(VENDOR.encode())
    vendor = {"model": tmp_path / "a.lib", "pins": VENDOR_PINS}
    slow_sum = check_circuit(design(1, 1e-5, [1, 1], 3e6, summing="opamp", opamp=vendor), noise())
    overdriven = check_circuit(design(1, 1e-7, topology="gm-c", scale=0.1), noise(3000))
    for outcome, name in ((slow_sum, "circuit"), (overdriven, "distortion")):
        assert outcome.judged.decimation > 100
        assert name in failures(outcome)


@pytest.mark.parametrize("seed", range(3))
def test_the_joins_between_peaks_add_no_swing_to_a_deep_memory(seed):
    mu, u = 0.005, noise(60_000, seed)
    built = circuit(2, mu, scale=1)
    tested = with_peaks(built, u, spice_segment(built, u))
    joined, whole = (np.ptp(lfilter([mu], [1, mu - 1], each)) for each in (tested.samples, u))
    assert tested.peaks and tested.decimation == 1 and 0.7 < joined / whole < 1.3
