"""`check --netlist`, on subcircuits written apart from the product's own."""

import numpy as np
import pytest

import gammahw
from gammahw import InputError
from gammahw.testing import assert_netlist_matches
from tests.analog.helpers import CLIPPING, hump
from tests.cli.helpers import run_cli
from tests.hwverify.helpers import ROOT, changed

DESIGN = {
    "filter": {"order": 2, "mu": 0.125},
    "signal": {"source": "white", "rms": 0.02, "samples": 300, "sample_rate": 8000},
}
LADDER = """* Two buffered stages of 1 ms
.subckt stage a b
R1 a c 10k
C1 c 0 100n
E1 b 0 c 0 1
.ends
.subckt ladder in x1 x2
Xa in x1 stage
Xb x1 x2 stage
.ends
"""
TRANSISTORS = """* The same with a five-transistor amplifier as each buffer, on one supply
.model n nmos level=1 vto=0.6 kp=200u lambda=0.002
.model p pmos level=1 vto=-0.6 kp=80u lambda=0.002
.subckt stage a b vdd
R1 a c 10k
C1 c 0 100n
M1 m c t t n w=200u l=2u
M2 b b t t n w=200u l=2u
M3 m m vdd vdd p w=40u l=2u
M4 b m vdd vdd p w=40u l=2u
I1 t 0 2m
.ends
.subckt ladder inp first second vdd
Xa inp first vdd stage
Xb first second vdd stage
.ends
""".replace("10k", "1meg").replace("100n", "1n")
PINS = {"x0": "inp", "x1": "first", "x2": "second"}


def saved(folder, text):
    (folder / "mine.cir").write_text(text)
    return folder / "mine.cir"


def test_an_ideal_ladder_passes(tmp_path):
    result = assert_netlist_matches(DESIGN, saved(tmp_path, LADDER))
    assert result.checks[0].value < 1e-3 and list(result.data()["errors"]) == ["x1", "x2"]


@pytest.mark.parametrize(("inputs", "stable"), [("c b", True), ("b c", False)])
def test_long_time_steps_hide_no_positive_feedback(inputs, stable, tmp_path):
    follower = f"G1 0 p {inputs} 1m\nRp p 0 1e8\nCp p 0 159p\nD1 p 0 d\nD2 0 p d\nE1 b 0 p 0 1"
    slow = LADDER.replace("100n", "100u").replace("E1 b 0 c 0 1", follower + "\n.model d D")
    design = DESIGN | {"signal": DESIGN["signal"] | {"sample_rate": 8}}
    check = gammahw.check(design, netlist=saved(tmp_path, slow)).check("netlist")
    assert (check.status == "pass") == stable and ("latches" in check.detail) != stable


def test_transistors_pass_on_their_bias_and_fail_without_a_supply(tmp_path):
    path, design = saved(tmp_path, TRANSISTORS), DESIGN | {"analog": {"scale": 10}}
    assert_netlist_matches(design, path, ports=PINS, ties={"VDD": 5}, bias=2.5)
    assert not gammahw.check(design, netlist=path, ports=PINS, ties={"vdd": 0}, bias=2.5).passed


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("10k", "12.5k", r"rate 1/RC up to x1 is 0\.8 times"),
        ("c 0 1\n", "c 0 -1\n", "x1 has a gain of -1 "),
    ],
)
def test_one_fault_is_named(old, new, cause, tmp_path):
    ladder = changed(changed(LADDER, old, new), "Xb x1", "Eb m 0 x1 0 1\nXb m")
    with pytest.raises(AssertionError, match=rf"(?s)s, x1 is .* V, but should be .*{cause}"):
        assert_netlist_matches(DESIGN, saved(tmp_path, ladder))


def test_one_slow_stage_is_told_from_a_slow_ladder(tmp_path):
    ladder = changed(LADDER, "Xb x1 x2 stage", "Rb x1 x2 20k\nCb x2 0 100n")
    with pytest.raises(AssertionError, match=r"1/RC of stage 2 alone is 0\.5 times"):
        assert_netlist_matches(DESIGN, saved(tmp_path, ladder))


def test_a_wrong_sum_is_not_blamed_on_the_stages(tmp_path):
    ladder = changed(LADDER, "ladder in x1 x2", "ladder in x1 x2 y\nEy y 0 x1 0 1")
    with pytest.raises(AssertionError, match="the taps are right, but y is not their sum"):
        assert_netlist_matches(DESIGN, saved(tmp_path, ladder))


@pytest.mark.parametrize(("farads", "status"), [("1p", "pass"), ("5n", "fail")])
def test_fast_changes_are_tested_though_a_deep_memory_has_its_samples_averaged(
    farads, status, tmp_path
):
    """y has the input 5 µs late, which is 4% of a step of white noise at 8 kHz."""
    memory = {"order": 2, "mu": 0.001, "weights": [1, 0.5, 0.5]}
    design = {"filter": memory, "signal": DESIGN["signal"] | {"samples": 6000}}
    total = f"Rf in f 1k\nCf f 0 {farads}\nBy y 0 v=v(f)+0.5*v(x1)+0.5*v(x2)"
    ladder = changed(changed(LADDER, "100n", "12.5u"), "in x1 x2", f"in x1 x2 y\n{total}")
    check = gammahw.check(design, netlist=saved(tmp_path, ladder)).check("netlist")
    assert check.status == status and "averaged" in check.detail
    if status == "fail":
        assert check.value == pytest.approx(0.035, abs=0.01) and "fast changes" in check.advice


def test_a_plant_that_changed_is_on_the_verdicts_line(tmp_path):
    u = np.random.default_rng(0).normal(size=3000)
    d = np.convolve(u, np.r_[0, 0.9 ** np.arange(100)])[:3000] * np.repeat([0.2, 0.1], 1500)
    design = DESIGN | {"signal": {"sample_rate": 8000}}
    path = saved(tmp_path, gammahw.netlist(design, u, d).subcircuit)
    (note,) = gammahw.check(design, input=u, desired=d, netlist=path).verdict_notes
    assert "worse on the earlier samples" in note


def test_a_sharp_resonance_gets_time_steps_and_sweeps_that_suit_it(tmp_path):
    memory = {"memory": "gamma2", "order": 2, "mu": 0.2, "nu": 0.58}
    design = {"filter": memory, "signal": DESIGN["signal"] | {"samples": 2000}}
    path = saved(tmp_path, gammahw.netlist(design).subcircuit)
    assert assert_netlist_matches(design, path).check("netlist").value < 0.005


def test_a_ladder_with_too_few_stages_does_not_pass(tmp_path):
    design, path = DESIGN | {"filter": {"order": 3, "mu": 0.125}}, saved(tmp_path, LADDER)
    with pytest.raises(InputError, match="neither x3 nor y"):
        gammahw.check(design, netlist=path)
    assert_netlist_matches(design, path, ports={"y": ""})


def test_a_pin_with_no_meaning_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"pin vdd of ladder .* --tie vdd=VOLTS"):
        gammahw.check(DESIGN, netlist=saved(tmp_path, TRANSISTORS), ports=PINS)


@pytest.mark.parametrize(
    ("name", "status"),
    [("memory", 0), pytest.param("switched-cap", 0, marks=pytest.mark.long), ("passive", 1)],
)
def test_a_whole_deck_is_judged_by_its_subcircuit(name, status, tmp_path):
    design, deck = ROOT / "circuits" / f"{name}.toml", tmp_path / "deck.cir"
    assert run_cli("netlist", design, "-o", deck).status == 0
    done = run_cli("check", design, "--netlist", deck, *(["-o", tmp_path / "out"] * status))
    assert done.status == status, done.stdout + done.stderr


def failed(result):
    return {check.name: check.detail for check in result.checks if check.status != "pass"}


def test_an_offset_is_its_own_figure(tmp_path, each_ngspice):
    path = saved(tmp_path, changed(LADDER, "E1 b 0 c 0 1", "E1 m 0 c 0 1\nV1 b m 0.05"))
    result = gammahw.check(DESIGN, netlist=path)
    assert list(failed(result)) == ["offset"]
    assert result.data()["offsets"] == pytest.approx({"x0": 0, "x1": 0.05, "x2": 0.1})


def test_noise_is_that_of_the_resistors_within_the_band(tmp_path):
    result = gammahw.check(DESIGN, netlist=saved(tmp_path, LADDER))
    hertz = np.linspace(*result.analog.noise.band, 100_000)
    stage = 1 / (1 + (2e-3 * np.pi * hertz) ** 2)
    power = np.trapezoid(4 * 1.380649e-23 * 300.15 * 10e3 * (stage + stage**2), hertz)
    assert result.analog.noise.noise == pytest.approx(np.sqrt(power), rel=0.01)
    tiny = saved(tmp_path, LADDER.replace("10k", "10g").replace("100n", "100f"))
    assert list(failed(gammahw.check(DESIGN, netlist=tiny))) == ["noise"]


def test_clipping_outside_the_most_active_segment_is_named(tmp_path, each_ngspice):
    text = changed(LADDER, "E1 b 0 c 0 1", "X1 c b p n b clipping\nVp p 0 3\nVn n 0 -3")
    design = {"filter": DESIGN["filter"], "signal": {"sample_rate": 8000, "offset": 0}}
    found = failed(gammahw.check(design, hump(), netlist=saved(tmp_path, text + CLIPPING)))
    assert list(found) == ["distortion", "headroom"] and "x1 clips at 1.5 V" in found["headroom"]


@pytest.mark.long
def test_a_signal_beyond_a_supply_fails_though_the_model_follows_it(tmp_path):
    path = saved(tmp_path, changed(LADDER, "ladder in x1 x2", "ladder in x1 x2 vdd vb"))
    assert_netlist_matches(DESIGN, path, ties={"vdd": 1, "vb": 0.01})
    assert list(failed(gammahw.check(DESIGN, netlist=path, ties={"vdd": "10mV", "vb": 1}))) == [
        "headroom"
    ]


@pytest.mark.long
def test_a_subcircuit_is_run_against_the_desired_signal(tmp_path):
    plant = {"plant": {"mu": 0.125, "weights": [0, 0, 1]}, "snr_db": 50, "samples": 3000}
    design = DESIGN | {"signal": DESIGN["signal"] | plant}
    text = gammahw.netlist(design).subcircuit
    assert assert_netlist_matches(design, saved(tmp_path, text)).check("response").value < 0.1
    loud = saved(tmp_path, changed(text, "Ey y 0 sum 0 1", "Ey y 0 sum 0 1.015"))
    assert list(failed(gammahw.check(design, netlist=loud))) == ["response"]


WHOLE = LADDER + "X1 in a b ladder\nV1 in 0 1\n.tran 1u 1m\n{}\n.end\n"


@pytest.mark.parametrize(
    "text",
    [
        WHOLE.replace("R1 a c 10k", "R1 a c 10k $ the limit (see notes)").replace("c 0", "c gnd"),
        WHOLE.replace("10k", "{{r}}").replace(
            ".subckt",
            ".param f=0\n.if (f==1)\n.param r=5k\n.else\n.param r=10k\n.endif\n.subckt",
            1,
        ),
        LADDER.replace("* Two buffered", "Two buffered"),
        WHOLE.format(".step param r 1 2 1\n.pz in 0 b 0 vol pz\n.sens v(b)"),
    ],
    ids=["dollar comment", "dot if", "title line", "other analyses"],
)
def test_a_deck_is_read_as_ngspice_reads_it(text, tmp_path, each_ngspice):
    assert_netlist_matches(DESIGN, saved(tmp_path, text.format("")))


@pytest.mark.long
@pytest.mark.parametrize("card", [".temp 27", ".options temp=27"])
def test_a_decks_own_temperature_gives_way_to_the_designs(card, tmp_path, each_ngspice):
    path = saved(tmp_path, WHOLE.format(card).replace("10k", "10k tc1=0.003"))
    hot = gammahw.check(DESIGN | {"analog": {"temperature": 85}}, netlist=path)
    assert "is 0.85" in hot.check("netlist").advice


def test_an_error_of_ngspice_quotes_the_line(tmp_path, each_ngspice):
    with pytest.raises(gammahw.ToolError, match=r"(?i)q7 .*nothing"):
        gammahw.check(
            DESIGN, netlist=saved(tmp_path, changed(LADDER, "C1", "Q7 a b c nothing\nC1"))
        )


@pytest.mark.long
def test_a_dialect_can_be_given(tmp_path, each_ngspice):
    path = saved(tmp_path, changed(LADDER, "E1 b 0 c 0 1", "E1 b 0 value={limit(v(c), -1, 1)}"))
    assert_netlist_matches(DESIGN, path, dialect="pspice")
    assert not gammahw.check(DESIGN, netlist=path, dialect="spice").passed


@pytest.mark.long
def test_a_bias_current_sets_the_rate(tmp_path, each_ngspice):
    stage = "B{0} 0 x{0} i=i(Vb)*v(x{1},x{0})/0.1\nC{0} x{0} 0 10n\n"
    text = f".subckt mine x0 x1 x2 ib\nVb ib 0 0\n{stage.format(1, 0)}{stage.format(2, 1)}.ends\n"
    path, design = saved(tmp_path, text), tmp_path / "design.toml"
    gammahw.save_design(gammahw.load_design(DESIGN), design)
    assert run_cli("check", design, "--netlist", path, "--tie", "ib=1uA").status == 0
    assert "is 2 times" in gammahw.check(DESIGN, netlist=path, ties={"ib": "2 µA"}).checks[0].advice


@pytest.mark.long
def test_mismatch_is_seeded_and_stated(tmp_path, each_ngspice):
    path = saved(tmp_path, LADDER.replace("10k", "{agauss(10k, 100, 1)}"))
    first, again = (gammahw.check(DESIGN, netlist=path) for _ in range(2))
    assert first.checks == again.checks and first.check("netlist").value > 5e-4
    assert first.check("distortion").value < 3e-4 and "seed 1" in first.verdict_notes[0]


def test_a_slowly_growing_oscillation_fails_without_the_long_run(tmp_path, each_ngspice):
    tank = "Gt 0 t a 0 1u\nLt t 0 10u\nCt t 0 1n\nRt t 0 -20k\nE1 m 0 c 0 1\nE2 b m t 0 1"
    result = gammahw.check(DESIGN, netlist=saved(tmp_path, changed(LADDER, "E1 b 0 c 0 1", tank)))
    assert "oscillates" in failed(result)["netlist"] and result.analog.deviations is None
    assert result.save(tmp_path / "out")
