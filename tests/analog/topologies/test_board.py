"""One supply, a source, a load and the op-amps' bias current and drive, in both solvers."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gammahw
from gammahw.analog.analysis.noise import noise_density, run_noise
from gammahw.analog.solver.linear import frequency_response, respond
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.draws import trial_circuit
from gammahw.analog.topologies.sizing import size_circuit
from tests.analog.helpers import ROOT, design, noise, run_plain, solvers_differ

WEIGHTS = [0.3, -0.5, 1.0]
FLAWED = {"gbw": "500k", "bias_current": "50n", "output_resistance": 300}
ENDS = {"source_resistance": 600, "load_resistance": "2k"}
TONE = 0.3 * np.sin(np.arange(400) / 9)

# It takes its ground from its supplies, and has noise, bias current and an output resistance.
MICROPOWER = """
.subckt micropower plus minus top bottom out
Emid mid 0 value={(v(top) + v(bottom)) / 2}
Rnoise plus sensed 30k
Iplus plus bottom 10p
Iminus minus bottom 10p
G1 mid pole sensed minus 10u
Gleak pole mid pole mid 10p
C1 pole mid 4.8p
B1 pole mid i=1m*(uramp(v(pole,top)+0.05)-uramp(v(bottom,pole)+0.05))
Gout mid out pole out 5m
.ends
"""


def board(offset=0.0, memory=None, **keys):
    keys = {"topology": "opamp", "summing": "opamp", "scale": 1, **keys}
    changes = {f"filter.{key}": value for key, value in (memory or {}).items()}
    return design(2, 0.2, WEIGHTS, 8000, **keys).updated({"signal.offset": offset, **changes})


def at_rest(made):
    """The volts on each signal, less its level."""
    return respond(circuit_model(size_circuit(made)), np.zeros(1), 1.0)[:, 0]


@pytest.mark.parametrize(
    "made",
    [
        board(3, supply=3.3, series="E24", opamp=FLAWED, **ENDS),
        board(-1, {"memory": "laguerre", "gain": 2}, supply=5, opamp=FLAWED),
        board(supply=3.3, summing="ideal"),
        board(source_resistance="100k", load_resistance=600, opamp=FLAWED),
    ],
    ids=["one supply", "laguerre", "ideal sum", "split supplies"],
)
def test_a_trial_agrees_with_ngspice(made):
    built = trial_circuit(size_circuit(made), 3)
    assert solvers_differ(built, Waveform(0.01 * noise(40), 1 / 8000)) < 1e-3


def test_its_noise_agrees_with_ngspice():
    built = size_circuit(board(3, supply=3.3, opamp=FLAWED, **ENDS))
    hertz = np.geomspace(0.01, 1e4, 600)
    ours = np.sqrt(np.trapezoid(noise_density(circuit_model(built), -1, hertz), hertz))
    assert ours == pytest.approx(run_noise(circuit_netlist(built), "y", 0.01, 1e4), rel=2e-3)


@given(st.floats(-10, 10), st.floats(0, 1e6), st.sampled_from([None, "E24", "E96"]))
@settings(max_examples=15)
def test_any_level_is_shifted_at_a_gain_of_one(level, source, series):
    made = board(level, supply=5, source_resistance=source, series=series, opamp={"offset": 0})
    gain = frequency_response(circuit_model(size_circuit(made)), np.array([1e-3]))[1, 0]
    assert abs(gain) == pytest.approx(1, abs=4e-3)
    assert abs(at_rest(made)[1]) < 5e-3 * (abs(level) + 2.5)


def test_a_deck_takes_the_input_at_its_own_level(tmp_path, each_ngspice):
    made = board(supply=3.3, series="E96", scale=None).updated({"signal.offset": None})
    deck = gammahw.netlist(made, 3 + TONE, output=tmp_path / "a.cir")
    assert "the input moves about 3 V, and the taps and y about 1.65 V" in deck.text.replace(
        f"{deck.circuit.input_level:.4g} V", "3 V"
    )
    assert "no level shift" not in deck.text and "vneg" not in deck.text
    printed = run_plain(tmp_path / "a.cir")
    assert printed["rms_x0"] == pytest.approx(3, rel=0.01)
    assert printed["rms_y"] == pytest.approx(1.65, rel=0.015)
    gain = np.polyval(WEIGHTS[::-1], 0.2 / (0.2 + 1j / 9))
    assert printed["swing_y"] == pytest.approx(0.6 * abs(gain), rel=0.03)


def test_bias_current_gives_an_offset_across_each_resistor():
    made = board(resistance="100k", opamp={"offset": 0, "bias_current": "50n"})
    assert at_rest(made)[1:3] == pytest.approx([-5e-3, -10e-3], rel=1e-3)


@pytest.mark.long
def test_bias_current_crosses_a_passive_ladder():
    made = board(topology="passive", resistance="100k", opamp={"offset": 0, "bias_current": "50n"})
    offsets = gammahw.circuit(made, TONE).circuit.deviations.offsets
    assert offsets[1:3] == pytest.approx([-10e-3, -15e-3], rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "used", "words"),
    [
        # y is 1.65 V above ground, and swings by 0.2 V more.
        ({"supply": 3.3, "load_resistance": 100}, 1.85, "Xy must give"),
        ({"load_capacitance": "100u"}, 1e-4 * 0.2 * 8000 / 9 / 0.01, "Xy must give"),
        (
            {"supply": 3.3, "load_resistance": 400, "opamp": {"output_resistance": 400}},
            (0.2 + 1.85) / 1.65,
            "Xy reaches",
        ),
    ],
)
def test_a_load_that_the_opamp_cannot_drive_fails(keys, used, words, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    made = board(**keys).updated({"filter.weights": [0, 0, -1]})
    ramp = np.minimum(np.arange(400) / 100, 1)
    check = gammahw.circuit(made, ramp * TONE * (0.2 / 0.3) * (1 + (5 / 9) ** 2)).check("headroom")
    assert check.value == pytest.approx(used, rel=0.02) and words in check.detail
    assert "load" in check.advice


@pytest.mark.long
def test_a_capacitive_load_behind_the_output_resistance_runs_in_ngspice():
    light, heavy = (
        gammahw.circuit(board(supply=3.3, opamp=FLAWED, load_capacitance=farads), TONE)
        for farads in ("100p", "100u")
    )
    assert light.passed and "ngspice" not in [check.name for check in light.checks]
    assert heavy.check("circuit").status == "fail" and "load" in heavy.check("circuit").advice


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"supply": 3.3, "opamp": {"rails": 12}}, "remove one"),
        ({"supply": 3.3, "topology": "buffered"}, 'supply is for topology = "opamp"'),
        ({"load_resistance": "1k", "summing": "ideal"}, 'set summing = "opamp"'),
        ({"ideal_weights": [1, 2, 3]}, "as many analog.weights"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, words):
    with pytest.raises(gammahw.InputError, match=words):
        size_circuit(board(**keys))


def test_a_saved_design_takes_another_supply():
    made = board(supply=3.3, opamp={"gbw": 1e6}).updated({"analog.supply": 5})
    assert size_circuit(made).opamp.rails == (-2.5, 2.5)


@pytest.mark.long
def test_its_own_deck_passes_as_a_users_subcircuit(tmp_path):
    made = board(3, supply=3.3, opamp=FLAWED, **ENDS)
    gammahw.netlist(made, 3 + TONE, output=tmp_path / "a.cir")
    result = gammahw.check(made, 3 + TONE, netlist=tmp_path / "a.cir")
    assert result.passed and result.check("headroom").value == pytest.approx(0.3 / 1.65, rel=0.02)
    unmatched = made.updated({"analog.source_resistance": "3k"})
    assert not gammahw.check(unmatched, 3 + TONE, netlist=tmp_path / "a.cir").passed


def separate_deck(folder, model, name):
    """The gains and the noise of the one-supply delay, wired here from its report's parts."""
    with (folder / "bom.csv").open(encoding="utf-8") as bill:
        rows = list(csv.DictReader(bill))
    value = {part: row["value"] for row in rows for part in row["designators"].split()}
    weights = gammahw.load_design(folder / "design.toml").analog.weights

    def resistor(part, start, end):
        trim = value.get(f"Rt{part.removeprefix('w')}", 0) if part[0] in "wi" else 0
        return f"R{part} {start} {end} {float(value[f'R{part}']) + float(trim)}"

    def opamp(plus, minus, out):
        return f"X{out} {plus} {minus} vdd 0 {out} {name}"

    lines = ["own", f".include {model}", "Vdd vdd 0 3.3", "Vs s 0 DC 0 AC 1", "Rs s a 600"]
    lines += [resistor("r1", "vdd", "h"), resistor("r2", "h", "0"), f"Ch h 0 {value['Cr']}"]
    lines += [opamp("h", "mid", "mid"), resistor("in", "a", "b"), resistor("sr", "mid", "b")]
    lines += [resistor("sg", "0", "c"), resistor("sf", "c", "t0"), opamp("b", "c", "t0")]
    for k in range(1, 7):
        lines += [resistor(str(k), f"t{k - 1}", f"n{k}"), f"C{k} n{k} 0 {value[f'C{k}']}"]
        lines.append(opamp(f"n{k}", f"t{k}", f"t{k}"))
    lines += [resistor(f"w{k}", f"t{k}", "e" if w > 0 else "f") for k, w in enumerate(weights) if w]
    lines += [resistor("fp", "e", "g"), opamp("mid", "e", "g"), resistor("link", "g", "f")]
    lines += [resistor("fy", "f", "out"), opamp("mid", "f", "out"), "Rl out 0 10k", ".control"]
    lines += ["ac lin 59 10 300", "wrdata gain.txt v(out)", "noise v(out) Vs lin 291 10 300"]
    lines += ["setplot noise1", "wrdata noise.txt onoise_spectrum", "quit", ".endc", ".end"]
    (folder / "own.cir").write_text("\n".join(lines))
    run_plain("own.cir", folder=folder)
    hertz, real, imaginary = np.loadtxt(folder / "gain.txt").T
    band, density = np.loadtxt(folder / "noise.txt").T
    return hertz, real + 1j * imaginary, np.sqrt(np.trapezoid(density**2, band))


@pytest.mark.long
def test_the_delay_on_one_supply_with_a_vendors_opamp(tmp_path, each_ngspice):
    (tmp_path / "a.lib").write_text(MICROPOWER)
    made = gammahw.load_design(ROOT / "circuits" / "one-supply.toml").updated(
        {"adapt": None, "filter.mu": 0.5, "analog.opamp": {"model": tmp_path / "a.lib"}}
    )
    result = gammahw.circuit(made.updated({"signal.samples": 8000}))
    assert result.passed
    assert result.design.analog.opamp.gbw == pytest.approx(10e-6 / 4.8e-12 / (2 * np.pi), rel=0.02)
    result.save(tmp_path / "out")
    hertz, gains, volts = separate_deck(tmp_path / "out", tmp_path / "a.lib", "micropower")
    error = 10 * np.log10(np.mean(np.abs(gains - np.exp(-4e-3j * np.pi * hertz)) ** 2))
    print(f"one supply: {error:.1f} dB, {volts:.3g} V of noise")
    assert error < -41 and result.circuit.response.nominal_db == pytest.approx(error, abs=1)
    assert np.abs(gains) == pytest.approx(1, abs=0.025)
    assert -np.unwrap(np.angle(gains)) / (2 * np.pi * hertz) == pytest.approx(2e-3, rel=0.025)
    assert result.circuit.noise.noise == pytest.approx(volts, rel=0.01)
