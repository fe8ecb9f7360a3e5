"""`simulate`, its command and its trace files."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import lfilter, lsim
from vcd.reader import TokenKind, tokenize

from gammahw import InputError, load_design, read_signal, read_table, save_design, simulate
from gammahw.signals.signal import CHUNK
from gammahw.signals.write import Extent, write_blocks
from gammahw.studies.records import feed
from tests.cli.helpers import run_cli

VECTORS = Path(__file__).parent.parent / "vectors"
PLANT = {"mu": 0.3, "weights": [0.1, 0.5, -0.6]}
COMPLETE = load_design(VECTORS / "default.toml")
STILL = {"filter": {"order": 2, "mu": 0.25}}
NOISE = np.random.default_rng(0).standard_normal((3, 4000))


def columns(path):
    return np.genfromtxt(path, delimiter=",", names=True)


@pytest.mark.parametrize("name", ["default", "edge-wide", "tap-delay"])
def test_the_command_writes_the_expected_vectors(tmp_path, name):
    vector = VECTORS / f"{name}.csv"
    done = run_cli(
        "simulate", VECTORS / f"{name}.toml", "--input", vector, "--input-column", "u",
        "--desired-column", "d", "-o", tmp_path / "trace.csv",
    )  # fmt: skip
    assert done.status == 0, done.stderr
    assert np.array_equal(columns(tmp_path / "trace.csv"), columns(vector))
    assert ("Overflows:" in done.stdout) or name != "edge-wide"


@pytest.mark.parametrize("engine", ["fixed", "float"])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npz"])
def test_a_streamed_run_has_the_bits_of_a_whole_one(tmp_path, engine, suffix):
    keys = {"plant": PLANT, "snr_db": 30, "rms": 0.4, "samples": 2 * CHUNK + 5}
    design, path = COMPLETE.updated({"signal": keys}), tmp_path / f"trace{suffix}"
    record = ["time", "output", "d", "w1"]
    whole = simulate(design, engine=engine, record=record)
    streamed = simulate(design, engine=engine, record=record, output=path)
    table = read_table(path)
    assert table.names == ("output", "d", "w1") and table.sample_rate is None
    assert all(np.array_equal(table[name], whole[name]) for name in table)
    assert (streamed.peaks, streamed.overflows) == (whole.peaks, whole.overflows)
    assert bool(whole.overflows["input"]) == (engine == "fixed")


def test_float_is_the_textbook_filter_and_fixed_follows_it():
    expected = lfilter([0, 0, 0.0625], np.convolve([1, -0.75], [1, -0.75]), NOISE[0])
    assert np.allclose(simulate(STILL, list(NOISE[0]), engine="float")["output"], expected)
    fixed = simulate(STILL, NOISE[0])
    assert np.std(fixed["output"] - expected) < 0.01 * expected.std()
    assert "formats.tap.format" in fixed.derived
    assert np.array_equal(simulate(fixed.design, NOISE[0])["x"], fixed["x"])


def test_a_state_continues_a_run_on_another_engine():
    u, d = 0.2 * NOISE[0, :60], 0.1 * NOISE[1, :60]
    first = simulate(COMPLETE, u[:40], d[:40])
    rest = simulate(COMPLETE, u[40:], d[40:], engine="fxpmath", state=first.state)
    assert np.array_equal(rest["w"], simulate(COMPLETE, u, d)["w"][40:])
    with pytest.raises(InputError, match="give d to continue"):
        simulate(COMPLETE, u, state=first.state)
    with pytest.raises(InputError, match=r"earlier trace's \.design"):
        simulate(STILL, u, state={"tap": np.zeros(2)})


def test_complete_designs_neither_copy_nor_import_scipy():
    script = (
        "import sys, tracemalloc, numpy, gammahw; u = numpy.zeros(10**6);"
        f"design = gammahw.load_design({str(VECTORS / 'benchmark.toml')!r});"
        "go = lambda: gammahw.simulate(design, u, u, record=['output']);"
        "go(); tracemalloc.start(); go();"
        "sys.exit('scipy' in sys.modules or tracemalloc.get_traced_memory()[1] > 8.5e6)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_rows_of_a_batch_run_as_they_would_alone():
    u = 0.1 * NOISE
    batch = simulate(COMPLETE, u, record="output")
    assert list(batch) == ["output"] and batch["output"].shape == u.shape
    assert np.array_equal(batch["output"][2], simulate(COMPLETE, u[2])["output"])


def test_one_derived_design_suits_loud_quiet_and_spiky_rows():
    u = NOISE * [[0.003], [1], [0.1]]
    u[2, 1000] = 30
    fixed, ideal = simulate(STILL, u), simulate(STILL, u, engine="float")
    assert not any(count.any() for count in fixed.overflows.values())
    errors = (fixed["output"] - ideal["output"]).std(axis=1) / ideal["output"].std(axis=1)
    assert errors.max() < 0.01


def test_a_long_record_is_derived_from_a_part_with_the_peaks_of_all(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "DERIVED_CHUNKS", 1)
    u = np.random.default_rng(1).standard_normal(4 * CHUNK) * np.repeat([0, 1, 0.1, 0.1], CHUNK)
    u[-100] = 40
    np.save(tmp_path / "u.npy", u)
    design = {"filter": {"order": 2}, "adapt": {}, "signal": {"plant": PLANT, "snr_db": 30}}
    streamed = simulate(design, tmp_path / "u.npy", record=["error"], output=tmp_path / "e.npz")
    assert not any(streamed.overflows.values())
    assert "all the samples" in streamed.derived["formats.input.format"]
    error = np.load(tmp_path / "e.npz")["error"]
    assert np.array_equal(error, simulate(design, u, record=["error"])["error"])
    assert error[-CHUNK:-200].std() < 0.01


@pytest.mark.parametrize("engine", ["analog", "ngspice"])
def test_circuits_follow_the_continuous_memory(tmp_path, engine):
    design = save_design(load_design(STILL | {"signal": {"source": "step"}}), tmp_path / "a.toml")
    done = run_cli("simulate", design, "--engine", engine, "-o", tmp_path / "a.csv")
    assert done.status == 0, done.stderr
    trace = columns(tmp_path / "a.csv")
    assert trace.dtype.names == ("u", "output", "x0", "x1", "x2")
    expected = lsim(([0.0625], [1, 0.5, 0.0625]), trace["u"], np.arange(len(trace)))[1]
    assert np.abs(trace["output"] - expected).max() < 1e-4


def test_an_adaptive_design_builds_the_circuit_that_it_learns():
    design = {"filter": {"order": 2}, "adapt": {}, "signal": {"plant": PLANT, "samples": 20000}}
    learned = simulate(design, engine="analog").design
    assert learned.adapt is None
    assert learned.filter.weights == pytest.approx(PLANT["weights"], abs=0.05)


@pytest.mark.filterwarnings("ignore:Chunk")
def test_wav_traces_are_never_clipped_or_rounded(tmp_path):
    design = STILL | {"formats": {"output": "Q8.24", "tap": "Q8.24"}}
    design = save_design(load_design(design), tmp_path / "a.toml")
    wavfile.write(tmp_path / "u.wav", 8000, 20 * NOISE[0])
    done = run_cli(
        "simulate", design, "--input", tmp_path / "u.wav", "-o", tmp_path / "y.wav",
        "--save-design", tmp_path / "b.toml",
    )  # fmt: skip
    assert "a player clips" in done.stdout and "formats.input = Q" in done.stdout
    rate, samples = wavfile.read(tmp_path / "y.wav")
    assert rate == 8000 and np.array_equal(samples, simulate(tmp_path / "b.toml")["output"])


def test_vcd_holds_every_change_at_its_time(tmp_path):
    blocks = [{"a": np.array([1.0, 1.0]), "b": np.array([0.0, 2.0])}] * 2
    write_blocks(tmp_path / "a.vcd", blocks, Extent(4, 8000))
    now, changes = 0, []
    with (tmp_path / "a.vcd").open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.TIMESCALE:
                assert str(token.timescale) == "1 us"
            elif token.kind is TokenKind.CHANGE_TIME:
                now = token.time_change
            elif token.kind is TokenKind.CHANGE_REAL:
                changes.append((now, token.real_change.value))
    assert changes == [(0, 1), (0, 0), (125, 2), (250, 0), (375, 2)]


def test_csv_round_trips_any_float(tmp_path):
    values = np.random.default_rng(2).integers(0, 0x7FF0 << 48, 20000).view(np.float64)
    write_blocks(tmp_path / "a.csv", [{"v": values}], Extent(len(values), 1))
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", skiprows=1), values)
    assert np.array_equal(read_signal(tmp_path / "a.csv").samples, values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "t.xlsx"], "use .csv, .tsv, .npz, .wav, .vcd"),
        (["-o", "t.csv", "--record", "outptu"], "did you mean 'output'"),
        (["-o", "t.csv", "--engine", "fxpmath"], "--samples 2000"),
        (["-o", "u.csv", "--input", "u.csv"], "is an input of this run"),
        (["-o", "t.csv", "--input", "u.csv", "--samples", "9"], "has only 3"),
        (["-o", "t.csv", "--input", "late.npy"], "nan at sample 70000"),
    ],
)
def test_refusals_leave_files_as_they_were(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    for name in ("u.csv", "t.csv"):
        Path(name).write_text("1\n5\n2\n")
    np.save("late.npy", np.r_[np.zeros(70000), np.nan])
    done = run_cli("simulate", VECTORS / "default.toml", *options)
    assert done.status == 2 and message in " ".join(done.stderr.split())
    assert {path.name for path in Path().iterdir()} == {"u.csv", "t.csv", "late.npy"}
    assert Path("u.csv").read_text() == Path("t.csv").read_text() == "1\n5\n2\n"


@pytest.mark.parametrize(
    ("u", "d", "message"),
    [
        ([[1, 2], [3, np.nan]], None, "nan at sample 1 of run 1"),
        (np.ones((2, 5)), np.ones((3, 5)), "a batch has the shape"),
        ([1j, 2], None, "real numbers"),
        ([], None, "no samples"),
    ],
)
def test_bad_arrays(u, d, message):
    with pytest.raises(InputError, match=message):
        simulate(STILL, u, d)


@pytest.mark.long
@pytest.mark.parametrize("source", ["white", "u.npy", "u.wav"])
def test_1e8_samples_fit_in_500_mb(tmp_path, source):
    signal = {"plant": PLANT, "snr_db": 40, "samples": 10**8, "source": source}
    if source != "white":
        block = np.random.default_rng(0).integers(-9000, 9000, 10**6, dtype=np.int16)
        signal["source"] = tmp_path / source
        write = np.save if source == "u.npy" else lambda path, x: wavfile.write(path, 48000, x)
        write(tmp_path / source, np.tile(block, 100))
    design = load_design({"filter": {"order": 4}, "adapt": {}, "signal": signal})
    save_design(design, tmp_path / "a.toml")
    # A small process in between, since a child starts with its parent's peak.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-m", "gammahw", "simulate", "a.toml", "--record", "output"]
    line = [sys.executable, "-c", script, *line, "-o", "y.wav"]
    printed = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    peak = int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    print(f"peak memory: {peak / 1e6:.0f} MB")
    assert peak < 500e6 and "No overflows" in printed
    assert read_table(tmp_path / "y.wav").recording().samples == 10**8
    for path in tmp_path.iterdir():
        path.unlink()


def test_a_column_vector_is_not_run_as_a_batch_of_single_samples():
    with pytest.raises(InputError, match=r"4,000 runs of one sample each.*ravel"):
        simulate(COMPLETE, NOISE[0][:, None], NOISE[1][:, None])
    assert simulate(COMPLETE, NOISE[:, :1], NOISE[:, :1])["output"].shape == (3, 1)


def test_derived_words_and_switches_are_printed_as_a_design_spells_them(tmp_path):
    u = NOISE[0] * np.repeat([0.01, 0.01, 0.01, 0.01, 1], 800)
    np.save(tmp_path / "u.npy", u)
    design = load_design({"filter": {"memory": "laguerre", "order": 2, "mu": 0.5}, "adapt": {}})
    path = save_design(design, tmp_path / "design.toml")
    options = ["--input", tmp_path / "u.npy", "--engine", "float", "-o", tmp_path / "t.npz"]
    done = run_cli("simulate", path, *options)
    assert done.status == 0, done.stderr
    assert "adapt.gradient = last-tap" in done.stdout and "adapt.normalize = true" in done.stdout
