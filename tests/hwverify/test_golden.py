"""The golden vectors and their bench: what they catch, and what they claim to cover."""

import itertools
import re
import subprocess

import numpy as np
import pytest

from gammahw.engines.run import run
from gammahw.files import write_files
from gammahw.hwverify.cover_points import Probe
from gammahw.hwverify.golden import Search
from gammahw.hwverify.testbench import render_testbench, vector_files
from gammahw.hwverify.vectors import Vectors, batch, respond
from tests.hwverify.helpers import (
    changed,
    generated,
    random_hardware,
    random_vectors,
    run_bench,
    without_comments,
)


def bench_folder(folder, name="default"):
    write_files(folder, generated(name).attachments(folder))
    return folder


def step(amount):
    return lambda found: f"{found[1]}{int(found[2]) + amount}"


FAULTS = {
    "rounding bias up": (r"(\+ \d+'s?d)(\d+)", step(1)),
    "rounding bias down": (r"(\+ \d+'s?d)(\d+)", step(-1)),
    "no rounding": (r"(\+ \d+'s?d)(\d+)", r"\g<1>0"),
    "parity of another bit": (r"(\d'\(\w+(?:\[k\])?\[)(\d+)(?=\])", step(1)),
    "shift longer": (r"((?:>>>?|<<<?) )(\d+)", step(1)),
    "shift shorter": (r"((?:>>>?|<<<?) )(\d+)", step(-1)),
    "no limit": (r"\w+ [<>] [^?:;]+ \? (?=[A-Z_]+ :)", "1'b0 ? "),
    "limit off by one": (r"(\? [A-Z_]+) :", r"\1 ^ 1'b1 :"),
    "sign of a sum": (r"(?<=\)) - (?=\d+'\()", " + "),
    "sign of an increment": (r" \+ (?=(\d+'\()?\w+_rounded)", " - "),
    "unsigned product": (r"\* (\w+(?:\[k\])?);", r"* $unsigned(\1);"),
    "no enable": (r"else if \(take\)", "else"),
    "no reset": (r"if \(rst\)( (?:tap|weight|sensitivity|mu)\b)", r"if (rst && $time < 30)\1"),
    "row after the update": (r"out_mu <= mu;", "out_mu <= mu_next;"),
    "neighbouring tap": (r"(?<=\* )(\w+)\[k\];", r"\1[(k+1)%ORDER];"),
    "register taken early": (r"(?<=posedge clk\) out_valid <= )take", "in_ready"),
}


def mutants(source):
    """The module with one fault in it, and the line that holds the fault."""
    head, mark, body = without_comments(source).partition("assign in_ready")
    body = body.partition("`ifdef FORMAL")[0]
    for kind, (pattern, new) in FAULTS.items():
        for found in re.finditer(pattern, body):
            text = new(found) if callable(new) else found.expand(new)
            faulty = body[: found.start()] + text + body[found.end() :]
            statement = (
                body[: found.end()].rpartition(";\n")[2] + body[found.end() :].partition(";")[0]
            )
            yield f"{head}{mark}{faulty}endmodule\n", f"{kind}: {' '.join(statement.split())}"


def escaped(folder, name):
    found = list(mutants(generated(name).source))
    assert len(found) >= 30
    return [(source, what) for source, what in found if not run_bench(folder, source).returncode]


def test_every_fault_that_changes_behaviour_is_caught(tmp_path):
    left = [what for _, what in escaped(bench_folder(tmp_path), "default")]
    # With μ at most 1 a tap is a weighted mean of values that fit, so its saturation never acts.
    # An output register's enable matters only while out_valid is low.
    harmless = "limit.* tap_next =|no enable.* out_[yw]"
    assert len(left) == 6 and all(re.search(harmless, what) for what in left), left


@pytest.mark.long
@pytest.mark.parametrize("name", ["floor-wrap", "sign-last-tap", "tap-delay", "wide"])
def test_a_fault_that_escapes_also_passes_far_more_samples(name, tmp_path):
    left = escaped(bench_folder(tmp_path, name), name)
    hardware = generated(name).target.hardware
    vectors = random_vectors(hardware, 99, sequences=150, samples=150)
    words = vector_files(hardware, vectors, respond(hardware, vectors))
    write_files(tmp_path / "vectors", words)
    (tmp_path / "gamma_filter_tb.sv").write_text(render_testbench(hardware, vectors))
    assert [what for source, what in left if run_bench(tmp_path, source).returncode] == []


def test_the_bench_passes_the_module(tmp_path):
    done = run_bench(bench_folder(tmp_path))
    assert done.returncode == 0 and f"PASS: {len(generated().vectors)} samples" in done.stdout


def test_the_bench_fails_a_module_that_ends_the_simulation(tmp_path):
    source = generated().source.replace("wire take", "initial #500 $finish;\n wire take", 1)
    done = run_bench(bench_folder(tmp_path), source)
    assert done.returncode and "FAIL: the design ended" in done.stdout


@pytest.mark.long
def test_the_commands_at_the_top_of_the_bench_work(tmp_path):
    commands = re.findall(r"(?m)^// +\$ (.*)", generated().testbench)
    bench_folder(tmp_path)
    for faulty, command in itertools.product((False, True), commands):
        source = generated().source
        (tmp_path / "gamma_filter.sv").write_text(
            source.replace("'sd511", "'sd0") if faulty else source
        )
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert bool(done.returncode) == faulty and ("FAIL" if faulty else "PASS") in done.stdout, (
            done
        )
    assert len(commands) == 2


@pytest.mark.parametrize("port", ["out_y", "out_e", "out_mu", "out_w"])
def test_one_changed_word_fails(port, tmp_path):
    path = bench_folder(tmp_path) / "vectors" / f"{port}.hex"
    words = path.read_text().split()
    words[200] = f"{int(words[200], 16) ^ 1:0{len(words[200])}x}"
    path.write_text("\n".join(words))
    done = run_bench(tmp_path)
    assert done.returncode and f"200 rows: {port} is wrong" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("out_e <= error", "out_e <= 'x", "out_e is wrong"),
        ("out_e <= error", "out_e <= 'z", "out_e is wrong"),
        ("out_valid <= take", "out_valid <= 1'bx", "X or Z"),
        ("out_valid <= take", "out_valid <= 1'b0", "silent"),
        ("out_valid <= take", "out_valid <= take || out_valid && !rst", "no row due"),
        ("in_ready = !rst", "in_ready = 1'b0", "takes no sample"),
    ],
)
def test_a_broken_handshake_or_an_unknown_fails(old, new, message, tmp_path):
    done = run_bench(bench_folder(tmp_path), changed(generated().source, old, new))
    assert done.returncode and message in done.stdout and "PASS" not in done.stdout


@pytest.mark.parametrize("file", ["control", "in_u", "out_y"])
def test_a_short_or_missing_file_fails(file, tmp_path):
    path = bench_folder(tmp_path) / "vectors" / f"{file}.hex"
    path.write_text("\n".join(path.read_text().split()[:50]))
    assert "too soon" in run_bench(tmp_path).stdout
    path.unlink()
    assert run_bench(tmp_path).returncode


def test_the_default_design_has_every_cover_point_hit_or_excluded():
    status = {(row.signal, row.corner): row.status for row in generated().coverage}
    assert "not reached" not in status.values()
    for hit in [
        ("in_u", "most negative code"),
        ("mu", "clamp at the top"),
        ("mu", "clamp at the bottom"),
        ("mu", "dead band"),
        ("weight", "saturate at the bottom"),
        ("gradient", "tie, negative, odd"),
        ("rst", "reset in mid-run"),
        ("in_valid", "gap"),
    ]:
        assert status[hit] == "hit"
    assert status["tap", "saturate at the top"] == "cannot be hit"


def test_quiet_vectors_are_reported_as_missing_the_cover_points():
    hardware = generated().target.hardware
    zeros = {port.name: np.zeros((50, 1), dtype=np.int64) for port in hardware.inputs}
    assert not any(row.hits for row in Search(hardware).coverage(Vectors.joined([zeros])))


@pytest.mark.parametrize("seed", range(12))
def test_saturation_cover_points_agree_with_the_engines_counters(seed):
    hardware = random_hardware(seed)
    probe, sequences = Probe(hardware), random_vectors(hardware, seed, sequences=30).sequences()
    hits = sum(each.sum(axis=1) for each in probe.hits(sequences))
    counted = run(hardware.graph, batch(hardware, sequences)).overflows
    for signal in {point.signal for point in (*probe.points, *probe.excluded)} & set(counted):
        flagged = [
            count
            for point, count in zip(probe.points, hits, strict=True)
            if point.signal == signal and point.name.startswith(("saturate", "wrap"))
        ]
        if signal not in ("weight", "mu", "level"):  # these also count loads, or a second cast
            assert any(flagged) == counted[signal].any(), signal
