"""A sample rate that nothing states is assumed, and is called so wherever it shows."""

import json
import re

import numpy as np
import pytest

import gammahw
from gammahw.report.terminal import print_summary
from gammahw.signals.stimulus import load_stimulus

DESIGN = {"filter": {"order": 2, "mu": 0.1}}
NOISE = 0.1 * np.random.default_rng(0).standard_normal(400)
AS_A_FACT = r"(?<!an assumed )48 kHz|sample_rate = 48|\"sample_rate\": 48"


@pytest.fixture
def unrated(tmp_path):
    np.savetxt(tmp_path / "u.csv", NOISE)
    return tmp_path / "u.csv"


@pytest.mark.parametrize("command", [gammahw.verify, gammahw.circuit, gammahw.tolerance])
def test_a_verdict_on_parts_names_the_assumed_rate(command, unrated, tmp_path, capsys):
    result = command(DESIGN | {"analog": {"tolerance": {"trials": 10}}}, unrated)
    print_summary(result)
    printed = capsys.readouterr().out
    assert re.match(r"(PASSED|FAILED).*sized for an assumed 48 kHz", printed.splitlines()[-1])
    saved = {path.name: path for path in result.save(tmp_path / "out")}
    for name in ("report.md", "report.json", "design.toml"):
        assert not re.search(AS_A_FACT, printed + saved[name].read_text())
    assert "assumed" in json.loads(saved["report.json"].read_text())["verdict_notes"][0]
    decks = [path.read_text() for name, path in saved.items() if name.endswith(".cir")]
    assert all("an assumed 48 kHz" in deck for deck in decks)
    assert gammahw.load_design(saved["design.toml"]).signal.sample_rate is None


def test_a_stated_rate_needs_no_note(unrated):
    given = gammahw.netlist(DESIGN | {"signal": {"sample_rate": 48000}}, unrated)
    own = gammahw.netlist(DESIGN, gammahw.Signal(NOISE, 1000))
    assert "assumed" not in given.text + own.text and "at 1 kHz" in own.text
    assert not gammahw.circuit(given.design).verdict_notes


@pytest.mark.parametrize("analysis", ["tran", "ac", "noise"])
def test_a_deck_names_the_assumed_rate(unrated, analysis):
    deck = gammahw.netlist(DESIGN, unrated, analysis=analysis)
    assert "sized for an assumed 48 kHz" in deck.text and not re.search(AS_A_FACT, deck.text)
    assert "sized for an assumed 48 kHz" in deck.subcircuit
    assert deck.circuit.rate == 4800 and deck.design.signal.sample_rate is None


def test_no_later_run_takes_the_assumed_rate_for_a_stated_one(unrated, tmp_path):
    built_in = load_stimulus(DESIGN | {"signal": {"samples": 100}})
    assert load_stimulus(built_in.design, unrated).design.signal.sample_rate is None
    assert gammahw.init(tmp_path / "new.toml", unrated).signal.sample_rate is None
    assert gammahw.simulate(DESIGN, unrated, output=tmp_path / "y.npz").sample_rate is None
    assert gammahw.read_table(tmp_path / "y.npz").sample_rate is None


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".wav", ".vcd"])
@pytest.mark.parametrize("rate", [None, 48000])
def test_a_trace_file_says_whether_its_rate_is_assumed(tmp_path, suffix, rate):
    path, signal = tmp_path / f"y{suffix}", gammahw.Signal(NOISE, rate)
    trace = gammahw.simulate(DESIGN, signal, record=["time", "output"])
    assert ("time" in trace.derived) == (rate is None) and trace["time"][48] == 1e-3
    assert (b"assumed" in trace.save(path).read_bytes()) == (rate is None)
    if suffix != ".vcd":
        table = gammahw.read_table(path)
        assert table.sample_rate == rate and np.array_equal(table[len(table)], trace["output"])


@pytest.mark.parametrize("command", ["rtl", "firmware"])
def test_the_verdict_on_generated_code_names_a_depth_at_the_assumed_rate(command):
    def notes(design, rate):
        result = getattr(gammahw, command)(design, gammahw.Signal(NOISE, rate), tools=False)
        return " ".join(result.verdict_notes)

    deep = {"filter": {"order": 1, "depth": "1ms"}}
    assert "filter.depth only at an assumed 48 kHz" in notes(deep, None)
    assert "assumed" not in notes(deep, 8000) + notes(DESIGN, None)


@pytest.mark.parametrize(
    ("header", "rate"), [("Time (days)", 0.1), ("Time (s)", 8640), ("Time", None)]
)
def test_a_spreadsheets_dates_are_not_taken_for_seconds(header, rate, tmp_path):
    rows = np.column_stack([45_300.5 + np.arange(400) / 8640, NOISE])
    np.savetxt(path := tmp_path / "log.csv", rows, "%.10f", ",", header=f"{header},T", comments="")
    if rate is None:
        with pytest.raises(gammahw.InputError, match="spreadsheet's dates, 10 s apart"):
            load_stimulus(gammahw.load_design(DESIGN), path)
    else:
        assert load_stimulus(gammahw.load_design(DESIGN), path).sample_rate == pytest.approx(rate)


@pytest.mark.parametrize("mark", [9.9e37, -9.9e37, 9.91e37])
def test_an_instruments_overload_mark_is_no_sample(mark, tmp_path):
    np.savetxt(path := tmp_path / "dmm.csv", np.where(np.arange(400) == 7, mark, NOISE))
    with pytest.raises(gammahw.InputError, match=r"sample 7.*overload"):
        load_stimulus(gammahw.load_design(DESIGN), path)
