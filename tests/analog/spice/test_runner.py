"""Running ngspice, and reading what it writes."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gammahw import InputError, ToolError
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice import runs
from gammahw.analog.spice.decks import transient_deck
from gammahw.analog.spice.ngspice import Deck, run_deck
from gammahw.analog.spice.raw import parse_raw
from gammahw.analog.spice.runs import run_transient, sample_transient
from gammahw.analog.topologies.assembly import circuit_netlist
from tests.analog.helpers import circuit, noise, run_plain

DIVIDER = "divider\nV1 a 0 DC 2 AC 1\nR1 a b 1k\nR2 b 0 1k\nC1 b 0 1u\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "Tëmp Folder").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_run_ignores_the_users_start_up_file_and_leaves_nothing(scratch, tmp_path, monkeypatch):
    (tmp_path / ".spiceinit").write_text("quit\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run_deck(Deck(DIVIDER + ".op\n.end\n"), lambda plots: plots[0]["b"][0]) == 1
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "simulated nothing"),
        ("X1 a b nowhere\n.tran 1m 2m\n", "ngspice: Error: unknown subckt"),
        ("V2 a 0 1\n.tran 1m 2m\n", "ngspice: .*singular"),
        (".op\n", "it ran no transient analysis"),
        (".save v(a)\n.tran 1m 2m\n", "holds no vector 'b'"),
        (".tran 0.1m 1m\n", "it stopped at 0.001 s of 0.002 s"),
    ],
)
def test_a_failed_run_gives_the_reason_and_keeps_the_deck(lines, message):
    deck = Deck(DIVIDER + lines + ".end\n")
    with pytest.raises(ToolError, match=message) as caught:
        run_deck(deck, lambda plots: sample_transient(plots, ["b"], np.array([0, 2e-3])))
    assert Path(re.search("kept at (.*)", str(caught.value))[1]).read_text() == deck.text


def test_a_run_that_hangs_is_stopped():
    with pytest.raises(ToolError, match=r"(?s)did not finish in 0\.2 s.*kept at"):
        run_deck(Deck(DIVIDER + ".tran 1n 10 9.9999 1n\n.end\n"), list, timeout=0.2)


def test_an_input_that_does_not_arrive_is_noticed(monkeypatch):
    def with_half_its_file(*args, **keys):
        deck = transient_deck(*args, **keys)
        return replace(
            deck, files={name: text[: len(text) // 2] for name, text in deck.files.items()}
        )

    monkeypatch.setattr(runs, "transient_deck", with_half_its_file)
    with pytest.raises(ToolError, match="the input did not arrive"):
        run_transient(circuit_netlist(circuit(1, 0.1)), Waveform(noise(2100), 1 / 48000))


def test_a_run_past_the_limit_is_refused_at_once():
    with pytest.raises(InputError, match="past the limit"):
        run_transient(circuit_netlist(circuit(64, 1.9)), Waveform(np.zeros(10**6), 1 / 48000))


@pytest.fixture
def raw_files(tmp_path):
    files = {}
    for kind in ("binary", "ascii"):
        text = f"{DIVIDER}.options filetype={kind}\n.ac dec 2 1 1k\n.tran 1m 2m\n.end\n"
        (tmp_path / "deck.cir").write_text(text)
        run_plain(tmp_path / "deck.cir", "-r", tmp_path / "out.raw")
        files[kind] = (tmp_path / "out.raw").read_bytes()
    return files


def test_binary_and_ascii_files_give_the_circuits_values(raw_files):
    assert b"Values:" in raw_files["ascii"]
    for data in raw_files.values():
        plots = {plot.name: plot for plot in parse_raw(data)}
        sweep = plots["AC Analysis"]
        assert sweep["frequency"] == pytest.approx(np.geomspace(1, 1000, 7))
        assert sweep["b"] == pytest.approx(0.5 / (1 + 2j * np.pi * sweep["frequency"] * 5e-4))
        assert plots["Transient Analysis"]["b"] == pytest.approx(1)


def test_a_damaged_file_gives_whole_plots_or_an_error(raw_files):
    rng, refused = np.random.default_rng(0), 0
    inserts = [b"", b"\n", b"-", b"9" * 25, b"\t", b"\0", b"Binary:\n", b"Values:\n", b"nan"]
    for data in raw_files.values():
        for _ in range(1500):
            start = rng.integers(rng.choice([400, len(data)]))
            stop = start + rng.choice([0, 1, 8, 100, len(data)])
            try:
                plots = parse_raw(data[:start] + inserts[rng.integers(len(inserts))] + data[stop:])
            except ToolError:
                refused += 1
                continue
            assert all(len({len(v) for v in plot.vectors.values()}) == 1 for plot in plots)
    assert 1000 < refused < 3000
