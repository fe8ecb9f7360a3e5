"""`check --netlist`, on subcircuits written apart from the product's own."""

import pytest

import gammahw
from gammahw import InputError
from gammahw.testing import assert_netlist_matches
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
    (check,) = gammahw.check(design, netlist=saved(tmp_path, slow)).checks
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
        ("E1 b 0 c 0 1", "V1 b c 0.05\nRb b 0 1e12", "x1 has an offset of 0.05 V"),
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
