"""Offset, distortion, headroom and noise are figures of their own, each with its own limit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gammahw
from gammahw.analog.analysis import noise as noise_module
from gammahw.analog.analysis.noise import is_smooth, noise_density, noise_rms, run_noise
from gammahw.analog.analysis.peaks import extremes
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from tests.analog.helpers import CLIPPING, WEIGHTS, circuit, design, hump, noise, run_plain


@pytest.fixture
def no_ngspice(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def run(made, u):
    return gammahw.circuit(made.updated({"signal.offset": 0}), u)


def failures(result):
    return {check.name: check for check in result.checks if check.status == "fail"}


@pytest.mark.parametrize(
    ("keys", "names", "words"),
    [
        ({"topology": "opamp", "opamp": {"offset": "150m"}}, "offset", "lower analog.opamp.offset"),
        ({"topology": "gm-c", "gm": {"offset": "2m"}}, "offset", "lower analog.gm.offset"),
        ({"topology": "gm-c", "scale": 0.1}, "distortion", "lower analog.scale to"),
        ({"topology": "opamp", "scale": 10}, "distortion headroom", "lower analog.scale"),
        ({"topology": "gm-c", "capacitance": "20f"}, "noise", "Raise analog.capacitance"),
        ({"topology": "opamp", "capacitance": "47u"}, "headroom", "Lower analog.capacitance"),
    ],
)
def test_each_fault_fails_its_own_check(keys, names, words, no_ngspice):
    failed = failures(run(design(**keys), noise(600)))
    assert list(failed) == names.split() and words in failed[names.split()[0]].advice


def test_a_harmless_offset_passes_and_is_given_in_volts(no_ngspice):
    result = run(design(topology="opamp", scale=0.2, opamp={"offset": "4m"}), noise(600))
    assert not failures(result) and result.check("offset").value > 0.02
    assert result.data()["circuit"]["offsets"]["x4"] == pytest.approx(0.016, rel=0.01)


def test_the_first_sample_does_not_change_the_verdict(no_ngspice):
    made, u = design(4, 0.005, topology="opamp", scale=1, opamp={"offset": "2m"}), 0.2 * noise(8000)
    quiet, loud = (run(made, np.r_[first, u]).check("offset") for first in (0.0, 0.5))
    assert quiet.status == loud.status == "fail"
    assert quiet.value == pytest.approx(loud.value, rel=0.02)


def test_a_record_that_starts_at_rest_keeps_its_step(no_ngspice):
    result = run(design(4, 0.005, topology="opamp", scale=1), np.arange(8000) >= 10)
    assert result.circuit.deviations.swings == pytest.approx(1, abs=1e-3)


def test_the_output_current_is_that_of_the_loads(no_ngspice):
    made = design(1, 0.3, [0, -2], topology="opamp", summing="opamp", scale=1, opamp={"offset": 0})
    check = run(made.updated({"limits.headroom": "10u"}), np.arange(400) >= 10).check("headroom")
    # x1 ends at 1 V, across the 50 kΩ that gives a gain of 2 with 100 kΩ.
    assert check.value == pytest.approx(2, rel=0.01) and "20 µA" in check.detail


def test_the_inner_sum_clips_where_y_is_small(no_ngspice):
    made = design(1, 1.0, [8, -8], summing="opamp", scale=1)
    check = run(made, np.sin(np.arange(2000) / 100)).check("headroom")
    assert check.value == pytest.approx(8 / 5, rel=0.01) and "op-amp Xp" in check.detail


@pytest.mark.long
def test_a_vendors_part_is_run_on_the_peaks_of_the_whole_record(tmp_path, each_ngspice):
    (tmp_path / "a.lib").write_text(CLIPPING)
    made = design(2, 0.25, topology="opamp", opamp={"model": tmp_path / "a.lib", "rails": 3})
    failed = failures(run(made.updated({"analog.scale": 1}), hump()))
    assert list(failed) == ["distortion", "headroom"]
    assert "x1 clips at 1.5 V, where it should reach 2.4 V" in failed["headroom"].detail


def test_a_level_shift_is_stated(no_ngspice):
    made, u = design(topology="opamp", opamp={"rails": 1.65}), 3 + 0.3 * np.sin(np.arange(2000) / 9)
    assert "subtract 3" in gammahw.circuit(made, u).verdict_notes[0]
    assert "subtract 3" in gammahw.netlist(made, u).text


def test_with_no_signal_named_noise_is_set_beside_a_sine(no_ngspice):
    made = design(topology="gm-c", capacitance="10p", mu=0.08, gm={"slope": 4.5})
    made = made.updated({"signal.samples": 4000})
    result = gammahw.circuit(made)
    peak = result.circuit.circuit.scale * np.ptp(result.stimulus.u) / 2
    assert result.circuit.noise.signal == pytest.approx(peak / np.sqrt(2), rel=0.01)
    assert not failures(result) and "a sine" in result.check("noise").detail
    assert gammahw.circuit(result.design).check("noise") == result.check("noise")
    assert "noise" in failures(gammahw.circuit(made.updated({"signal.source": "white"})))
    assert "noise" in failures(gammahw.circuit(result.design, result.stimulus.u))
    assert "noise" in failures(gammahw.circuit(made.updated({"analog.capacitance": "20f"})))


@pytest.mark.long
def test_a_vendors_offset_and_noise_are_those_of_its_figures(tmp_path, each_ngspice):
    """The model is PSpice's, and names its ground."""
    shifted = "Vos plus p 4m\nRt p gnd 1e12 TC 3.11M 4.51U\nG1 gnd pole p minus 1m"
    (tmp_path / "a.lib").write_text(CLIPPING.replace("G1 0 pole plus minus 1m", shifted))
    u = noise(6000) * np.where(np.arange(6000) < 500, 1, 0.1)
    vendor, figures = (
        run(design(2, topology="opamp", scale=0.2, opamp=opamp), u)
        for opamp in ({"model": tmp_path / "a.lib"}, {"offset": "-4m", "noise": 0})
    )
    assert vendor.passed and vendor.data()["circuit"]["offsets"]["x2"] == pytest.approx(-8e-3, 0.01)
    assert vendor.circuit.noise.signal == pytest.approx(figures.circuit.noise.signal)


def test_ideal_parts_get_a_faint_signal_raised_above_their_noise(no_ngspice):
    assert run(design(), 1e-6 * noise()).check("noise").status == "pass"
    assert run(design(scale=1), 1e-6 * noise()).check("noise").status == "fail"


@pytest.mark.parametrize("topology", ["passive", "opamp", "gm-c"])
def test_noise_in_the_band_agrees_with_ngspice(topology):
    built = circuit(4, 0.3, WEIGHTS, topology=topology, summing="opamp")
    hertz = np.geomspace(10, 1000, 400)
    ours = np.sqrt(np.trapezoid(noise_density(circuit_model(built), -1, hertz), hertz))
    assert ours == pytest.approx(run_noise(circuit_netlist(built), "y", 10, 1000), rel=2e-3)


def test_a_switched_circuits_density_sums_to_its_variance():
    model, hertz = circuit_model(circuit(topology="switched-cap")), np.linspace(0, 24000, 2000)
    total = np.trapezoid(noise_density(model, -1, hertz), hertz)
    assert np.sqrt(total) == pytest.approx(noise_rms(model)[-1], rel=1e-4)


def test_the_band_is_the_signals(no_ngspice):
    tone = np.sin(2 * np.pi * 6000 / 48000 * np.arange(8000))
    assert run(design(), tone).circuit.noise.band[1] == pytest.approx(6000, rel=0.01)


def test_a_gm_c_ladder_is_as_noisy_as_one_of_transistors():
    """Four subthreshold OTAs on sky130, at 10 pF, have 72 µV at the last tap."""
    built = circuit(topology="gm-c", capacitance="10p", gm={"slope": 1.5})
    assert noise_rms(circuit_model(built))[-1] == pytest.approx(72e-6, rel=0.1)


def test_a_spectrum_with_spikes_is_told_from_a_resonance():
    ratio = np.geomspace(1e-3, 1e3, 601)
    resonance = 1 / np.abs(1 - ratio**2 + 1j * ratio / 10)
    assert is_smooth(resonance) and is_smooth(0 * ratio) and is_smooth(ratio**-0.5)
    assert not is_smooth(np.where(np.arange(601) == 300, 1e3, 1.0))
    assert not is_smooth(np.exp(0.1 * noise(601))) and not is_smooth(ratio * np.nan)


def test_the_silence_of_a_dead_operating_point_is_no_noise_figure(each_ngspice):
    text = ".subckt a x0 y\nR1 x0 c 1k\nC1 c 0 1n\nB1 d 0 v=tanh(v(c))\nR2 d y 1\n.ends\n"
    memory = Subcircuit(name="a", text=text, ports=("x0", "y"), rate=1e6)
    assert run_noise(memory, "y", 1, 1001) == pytest.approx(4.07e-9 * np.sqrt(1000), rel=0.01)
    assert run_noise(memory, "y", 1, 1001, bias=10) is None


@pytest.mark.long
def test_a_spoilt_figure_is_withheld(tmp_path, monkeypatch, each_ngspice):
    (tmp_path / "a.lib").write_text(CLIPPING)
    monkeypatch.setattr(noise_module, "is_smooth", lambda density: False)
    result = run(design(1, topology="opamp", opamp={"model": tmp_path / "a.lib"}), noise(60))
    assert result.verdict == "INCOMPLETE" and "withheld" in result.check("noise").detail
    assert not result.circuit.analyses.noise.rms and result.save(tmp_path / "out")


def test_a_noise_deck_prints_a_number_for_a_model_with_transistors(tmp_path, each_ngspice):
    transistor = "M1 top plus bottom bottom m l=2u w=2u\n.model m nmos level=2 kp=1u\n.ends"
    (tmp_path / "a.lib").write_text(CLIPPING.replace(".ends", transistor))
    made = design(1, topology="opamp", capacitance="1n", opamp={"model": tmp_path / "a.lib"})
    gammahw.netlist(made, analysis="noise", output=tmp_path / "noise.cir")
    assert run_plain(tmp_path / "noise.cir")["onoise_total"] == pytest.approx(2.04e-6, rel=0.02)


@given(st.integers(0, 100), st.integers(1, 100_000))
@settings(max_examples=8, derandomize=True, deadline=None)
def test_extremes_in_pieces_are_those_of_the_whole(seed, samples):
    model, u = circuit_model(circuit(weights=WEIGHTS)), noise(samples, seed)
    found, whole = extremes(model, Waveform(u, 1 / 48000)), respond(model, u, 1 / 48000)
    assert np.array_equal(found.values, [whole.max(axis=1), whole.min(axis=1)])
    assert np.array_equal(found.samples, [whole.argmax(axis=1), whole.argmin(axis=1)])
