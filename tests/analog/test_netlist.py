"""Decks as users get and run them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gammahw
from gammahw.analog.spice.raw import read_raw
from gammahw.analog.spice.text import comment
from tests.analog.helpers import TOPOLOGIES, WEIGHTS, design, noise, run_plain
from tests.cli.helpers import run_cli

RATE = 0.3 * 48000


@pytest.mark.parametrize("topology", ["buffered", "opamp", "gm-c"])
def test_a_step_deck_prints_each_taps_delay(topology, tmp_path):
    gammahw.netlist(design(topology=topology), output=tmp_path / "deck.cir")
    printed = run_plain(tmp_path / "deck.cir")
    for tap in range(1, 5):
        assert printed[f"delay_x{tap}"] == pytest.approx(stats.gamma.median(tap) / RATE, rel=0.04)
    assert printed["final_y"] == pytest.approx(printed["final_x1"], rel=1e-3)


def test_an_ac_deck_has_unit_input_and_prints_gains_delays_and_bandwidths(tmp_path):
    gammahw.netlist(design(weights=WEIGHTS), analysis="ac", output=tmp_path / "deck.cir")
    printed = run_plain(tmp_path / "deck.cir", "-r", tmp_path / "Out.raw")
    assert printed["delay_x3"] == pytest.approx(3 / RATE, rel=1e-3)
    assert printed["bandwidth_x1"] == pytest.approx(RATE / (2 * np.pi), rel=1e-3)
    (plot,) = read_raw(tmp_path / "Out.raw")
    taps = (1 + 2j * np.pi * plot["frequency"] / RATE) ** -np.arange(5)[:, None]
    assert plot["x0"] == pytest.approx(1)
    assert plot["y"] == pytest.approx(np.dot(WEIGHTS, taps), rel=1e-9)


def test_a_noise_deck_prints_kt_over_c(tmp_path):
    gammahw.netlist(design(1, capacitance="1n"), analysis="noise", output=tmp_path / "deck.cir")
    for options in ([], ["-r", tmp_path / "out.raw"]):
        printed = run_plain(tmp_path / "deck.cir", *options)
        assert printed["onoise_total"] == pytest.approx(np.sqrt(4.144e-21 / 1e-9), rel=1e-3)
    assert len(read_raw(tmp_path / "out.raw")) == 2


def test_a_switched_step_deck_prints_the_discrete_delay(tmp_path):
    gammahw.netlist(design(1, 0.1, topology="switched-cap"), output=tmp_path / "deck.cir")
    # 1 − 0.9ⁿ passes a half at n = 7, and that row is made in the second half of the clock before.
    assert 6.5 < run_plain(tmp_path / "deck.cir")["delay_x1"] * 48000 < 7


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_an_impulse_deck_runs(topology, tmp_path):
    made = design(2, topology=topology)
    gammahw.netlist(made, stimulus="impulse", output=tmp_path / "deck.cir")
    printed = run_plain(tmp_path / "deck.cir")
    assert printed["swing_x0"] > printed["swing_x1"] > printed["swing_x2"] > 0


def test_a_recording_runs_from_any_folder_and_any_name(tmp_path):
    u = 0.1 * noise(2500)
    np.save(source := tmp_path / "in\n.control\\\\.npy", u)
    (tmp_path / "a.toml").write_text(
        "[filter]\norder = 1\nmu = 0.1\n[signal]\nsample_rate = 8000\n"
    )
    deck = tmp_path / "Mes Décks" / "Été.CIR"
    assert run_cli("netlist", tmp_path / "a.toml", "--input", source, "-o", deck).status == 0
    assert deck.read_text().splitlines().count(".control") == 1
    printed = run_plain(deck.relative_to(tmp_path), "-r", "out.raw", folder=tmp_path)
    (plot,) = read_raw(tmp_path / "out.raw")
    assert np.interp(np.arange(2500) / 8000, plot["time"], plot["x0"]) == pytest.approx(u, abs=1e-9)
    assert printed["swing_x0"] == pytest.approx(np.ptp(u), rel=1e-5)
    assert "give -o deck.cir" in run_cli("netlist", tmp_path / "a.toml", "--input", source).stderr


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_subcircuit_can_be_lifted_and_used_twice(topology, tmp_path):
    (tmp_path / "mine.cir").write_text(
        f"mine\n{gammahw.netlist(design(1, weights=[1, 1], topology=topology)).subcircuit}"
        "V1 a 0 1.0\nXa a b c gamma_memory\nXb c d e gamma_memory\n"
        ".control\nop\nlet total = v(e)\nprint total\nquit\n.endc\n.end\n"
    )
    assert run_plain(tmp_path / "mine.cir")["total"] == pytest.approx(4, rel=1e-3)


@pytest.mark.parametrize("depth", [1e-8, 0.01, 100.0])
def test_a_depth_in_seconds_needs_no_sample_rate(depth, tmp_path):
    gammahw.netlist({"filter": {"order": 4, "depth": depth}}, analysis="ac", output=tmp_path / "a")
    assert run_plain(tmp_path / "a")["delay_x4"] == pytest.approx(depth, rel=1e-3)


def test_an_order_alone_is_enough(tmp_path):
    (tmp_path / "a.toml").write_text("[filter]\norder = 3\n")
    (tmp_path / "a.cir").write_text(run_cli("netlist", tmp_path / "a.toml").stdout)
    assert run_plain(tmp_path / "a.cir")["final_x3"] == pytest.approx(1, abs=1e-3)


def test_an_adaptive_design_gets_what_it_learns():
    plant = {"mu": 0.3, "weights": [0.2, -0.5, 0.8]}
    deck = gammahw.netlist({"filter": {"order": 2}, "adapt": {}, "signal": {"plant": plant}})
    assert deck.design.filter.weights == pytest.approx(plant["weights"], abs=0.02)
    assert deck.circuit.rate == pytest.approx(-np.log(1 - 0.3) * 48000, rel=0.01)
    assert deck.circuit.weights.sum() == pytest.approx(sum(plant["weights"]), abs=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"analysis": "trans"}, "did you mean 'tran'"),
        ({"analysis": "ac"}, "does not see the clock"),
        ({"analysis": "ac", "stimulus": "step"}, "for the tran analysis"),
        ({"samples": 0}, "at least 2 samples"),
    ],
)
def test_bad_requests_are_refused(keys, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.netlist(design(topology="switched-cap"), **keys)


def test_a_deck_never_replaces_its_design(tmp_path):
    (path := tmp_path / "a.toml").write_text("[filter]\norder = 3\n")
    assert run_cli("netlist", path, "-o", path).status == 2
    assert path.read_text() == "[filter]\norder = 3\n"


@given(st.text())
def test_any_text_stays_one_comment(text):
    line = comment(text)
    assert line.startswith("* ")
    assert line.isascii()
    assert len(line.splitlines()) == 1
    assert "\\" not in line
