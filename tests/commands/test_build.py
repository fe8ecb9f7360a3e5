"""`gammahw build`: the hardware that it hands over, its verdict, and its folder."""

import ctypes
import json
import shlex
import signal
import subprocess
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw import InputError, progress
from gammahw.commands import build as building
from gammahw.hwverify import place_route
from gammahw.report.html import html
from gammahw.report.markdown import markdown
from gammahw.report.page import Heading
from gammahw.report.write import build_page
from tests.cli.helpers import run_cli
from tests.commands.robustness.helpers import (
    CIRCUITS,
    contents,
    finish,
    programs_in,
    start,
    wait_for,
)

long = pytest.mark.long
QUICK = {"memories": ["fir"], "max_delay": 0, "levels": [1], "tools": False}
QUICK_LINE = ["--memory", "fir", "--max-delay", 0, "--level", 1, "--no-tools"]


def recording(response=((0.5, -0.3), (1,)), samples=6000, seed=0, noise_db=-40):
    random = np.random.default_rng(seed)
    u = random.normal(0, 0.2, samples)
    d = lfilter(*response, u)
    return u, d + random.normal(0, d.std() * 10 ** (noise_db / 20), samples)


def table(folder, name="plant.csv", **options):
    np.savetxt(folder / name, np.c_[recording(**options)], delimiter=",", header="u,y", comments="")
    return ["--input", folder / name, "--input-column", "u", "--desired-column", "y"]


def statuses(result):
    return {check.name: check.status for check in result.checks}


@cache
def built():
    return gammahw.build(None, *recording(), target_db=-30, **QUICK)


def error_of_the_c_db(result, folder, u, d, *, sensor=True):
    """The firmware as a user runs it, scored in real units on the second half of a recording.

    Without a `sensor` it is given no desired signal.
    """
    result.steps.firmware.save(folder)
    (folder / "run.c").write_text(
        '#include "gamma_filter.c"\n'
        "void run(long count, const int32_t *u, const int32_t *d, int32_t *y) {\n"
        "  gamma_filter_state state;\n"
        "  gamma_filter_init(&state);\n"
        "  for (long n = 0; n < count; n++) y[n] = gamma_filter_step(&state, u[n], d[n]);\n"
        "}\n"
    )
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-o", "run.so", "run.c"], cwd=folder, check=True
    )
    design = gammahw.load_design(folder / "design.toml")
    lsb = {name: design.formats[name].format.lsb for name in ("input", "desired", "output")}
    u, d = u - design.signal.offset, d - design.signal.desired_offset
    codes = [np.rint(x).astype(np.int32) for x in (u / lsb["input"], d / lsb["desired"], 0 * u)]
    if not sensor:
        codes[1][:] = 0
    pointers = (ctypes.c_void_p(each.ctypes.data) for each in codes)
    ctypes.CDLL(str(folder / "run.so")).run(ctypes.c_long(len(u)), *pointers)
    error = (d - codes[2] * lsb["output"])[len(u) // 2 :]
    return 10 * np.log10(np.mean(error**2) / d.var())


def test_the_c_has_the_stated_error_on_fresh_data(tmp_path):
    result = built()
    assert statuses(result) == dict.fromkeys(("fit", "optimize", "verify", "target"), "pass")
    fresh_db = error_of_the_c_db(result, tmp_path, *recording(samples=60_000, seed=1))
    assert fresh_db < -30 and fresh_db == pytest.approx(result.check("target").value, abs=1)
    headings = [block.text for block in build_page(result).blocks if isinstance(block, Heading)]
    assert headings == [f"{step}: PASSED" for step in building.STEPS]
    assert result.design.analog.topology == "none" and result.steps.verify.circuits is None


def test_the_page_links_each_steps_report_and_states_the_levels():
    result, page = built(), build_page(built())
    text = html(result, page, defaultdict(bytes), fragment=False)
    assert all(f'href="{step}/report.html"' in text for step in building.STEPS)
    assert "](verify/report.md)" in markdown(result, page)
    assert "hold at 1 times their level" in page.summary[-1]


@long
def test_a_frozen_build_needs_no_desired_signal_and_is_judged_on_held_out_samples(tmp_path):
    u, d = recording()
    result = gammahw.build(None, u + 10, d + 48, target_db=-30, frozen=True, **QUICK)
    assert result.passed and "fit/learned.toml" in result.commands["optimize"]
    u, d = recording(samples=60_000, seed=1)
    fresh_db = error_of_the_c_db(result, tmp_path, u + 10, d + 48, sensor=False)
    assert fresh_db < -30 and fresh_db == pytest.approx(result.check("target").value, abs=1)
    assert result.check("target").value >= result.steps.fit.chosen.frozen_db

    fitting = result.steps.fit
    slow = replace(fitting.check("performance"), status="fail")
    steps = replace(result.steps, fit=replace(fitting, checks=(slow, fitting.check("frozen"))))
    assert next(building._checks(steps)).status == "pass"
    assert next(building._checks(replace(steps, frozen=False))).status == "fail"


@long
def test_a_target_response_is_built_with_fixed_weights(tmp_path):
    np.savetxt(tmp_path / "h.csv", [0.5, -0.3, 0.1])
    design = {"target": {"impulse": str(tmp_path / "h.csv")}, "signal": {"samples": 6000}}
    result = gammahw.build(design, target_db=-30, **QUICK)
    fresh = recording(((0.5, -0.3, 0.1), (1,)), seed=1, noise_db=-100)
    assert result.passed and error_of_the_c_db(result, tmp_path, *fresh, sensor=False) < -30


@long
def test_a_predictor_cannot_be_frozen():
    with pytest.raises(InputError, match="--frozen needs a desired signal"):
        gammahw.build(None, recording(((1,), (1, -0.9)))[1], frozen=True, **QUICK)


def test_a_pass_within_the_margin_and_a_step_that_is_not_judged_are_incomplete():
    steps = built().steps

    def with_check(result, name, **changes):
        checks = [replace(c, **changes) if c.name == name else c for c in result.checks]
        return replace(result, checks=tuple(checks))

    near = -30 - steps.fit.chosen.margin_db / 2
    doubtful = replace(
        steps,
        optimize=with_check(steps.optimize, "drift", status="not-run", detail="too short"),
        verify=with_check(steps.verify, "performance", value=near),
    )
    checks = {check.name: check for check in building._checks(doubtful)}
    assert (checks["optimize"].status, checks["optimize"].detail) == ("not-run", "drift: too short")
    assert (checks["verify"].status, checks["target"].status) == ("pass", "not-run")


@pytest.mark.parametrize(("room_db", "allowed_db"), [(3, 0.5), (0.305, 0.3), (-0.1, 0.1)])
def test_the_formats_may_lose_only_what_the_target_leaves(room_db, allowed_db):
    fitting = built().steps.fit
    limit = fitting.chosen.float_db + fitting.chosen.margin_db + room_db
    tight = replace(fitting, checks=(replace(fitting.check("performance"), limit=limit),))
    assert building._allowed_loss_db(building.Steps(tight)) == pytest.approx(allowed_db)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--device", "up5k"], "ice40-up5k"),
        (["--clock", "12MHz"], "--device"),
        (["--level", 0], "levels"),
        (["--validate", "missing.csv"], "missing.csv"),
        (["--validate-desired", "other.csv"], "--validate"),
        (["--target-db", 30], "between"),
    ],
)
def test_a_bad_option_is_refused_before_the_search(options, words, tmp_path, monkeypatch):
    monkeypatch.setattr("gammahw.commands.fit.fitted", lambda *_: pytest.fail("it started"))
    status, _, stderr = run_cli("build", *table(tmp_path), *options)
    assert status == 2 and words in stderr


@pytest.mark.parametrize(
    "name", ["rtl/gamma_filter.sv", "firmware/gamma_filter.c", "fit/design.toml", "junit.xml"]
)
def test_a_users_file_in_a_steps_folder_is_refused_first(name, tmp_path, monkeypatch):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    monkeypatch.setattr(progress, "task", lambda label, *_: pytest.fail(f"{label} started"))
    status, _, stderr = run_cli("build", CIRCUITS / "heat-sink.toml", "-o", tmp_path)
    assert status == 2 and name in stderr and (tmp_path / name).read_text() == "mine"


def test_a_network_is_refused():
    with pytest.raises(InputError, match=r"needs a design with \[filter\]"):
        gammahw.build(CIRCUITS / "mackey-glass.toml")


@long
def test_a_target_below_the_noise_fails_and_leaves_no_hardware_of_an_earlier_build(tmp_path):
    built().save(out := tmp_path / "out")
    report = json.loads((out / "report.json").read_text())
    assert list(report["steps"]) == list(building.STEPS)
    assert {"rtl/gamma_filter.sv", "firmware/report.json", "input.npy"} <= set(report["digests"])
    status, stdout, _ = run_cli(
        "build", *table(tmp_path), "--target-db", -50, *QUICK_LINE, "-o", out
    )
    assert status == 1 and "The target of -50 dB cannot be met" in stdout and "noise" in stdout
    assert {path.name for path in out.iterdir() if path.is_dir()} == {"fit", "figures"}


@long
def test_a_second_recording_of_another_plant_fails(tmp_path):
    other = recording(((0.5, 0.3), (1,)), seed=1)
    unseen = {"validate": other[0], "validate_desired": other[1]}
    result = gammahw.build(None, *recording(), target_db=-30, **unseen, **QUICK)
    assert result.verdict == "FAILED" and result.steps.rtl is result.steps.firmware is None
    assert "makes no RTL or C" in result.headline


@long
def test_each_step_alone_writes_the_same_files_and_the_folder_can_be_built_again(
    tmp_path, monkeypatch
):
    line = ["build", *table(tmp_path), "--target-db", -30, "--device", "ecp5", *QUICK_LINE]
    line += ["--validate", table(tmp_path, "it's more.csv", seed=1)[1]]
    assert run_cli(*line, "-o", tmp_path / "out").status == 0
    monkeypatch.chdir(tmp_path / "out")
    before = contents(tmp_path / "out")
    commands = json.loads(before["report.json"])["commands"]
    for step, command in commands.items():
        words = [step if word == "DIR" else word for word in shlex.split(command)[1:]]
        assert run_cli(*words).status == 0
    after = contents(tmp_path / "out")
    made = [name for name in before if name.endswith((".toml", ".sv", ".c", ".h", ".hex"))]
    assert len(commands) == 4 and all(after[name] == before[name] for name in made)
    assert run_cli(*line, "-o", tmp_path / "out").status == 0


@long
def test_without_the_devices_tools_it_is_incomplete_and_has_its_files(monkeypatch):
    monkeypatch.setattr(place_route, "find_spec", lambda name: None)
    options = {**QUICK, "tools": True, "device": "ice40-up5k"}
    result = gammahw.build(None, *recording(), target_db=-30, **options)
    assert result.verdict == "INCOMPLETE" and "pip install" in result.check("rtl").detail
    assert result.steps.firmware.passed


@long
def test_a_full_disk_and_an_interrupt_leave_the_earlier_build(tmp_path):
    built().save(out := tmp_path / "out")
    (scratch := tmp_path / "scratch").mkdir()
    before, line = contents(out), ["build", *table(tmp_path, seed=3), *QUICK_LINE[:-1], "-o", out]
    stderr, status = finish(start(*line, "--no-tools", caps={"RLIMIT_FSIZE": 50_000}))
    assert status == 2 and "cannot write" in stderr and contents(out) == before
    process = start(*line, "--device", "ice40-up5k", scratch=scratch)
    wait_for(lambda: "cc1plus" in programs_in(scratch))
    assert finish(process, signal.SIGINT)[1] == 128 + signal.SIGINT
    assert contents(out) == before and contents(scratch) == {}
    wait_for(lambda: not programs_in(scratch))


@long
def test_three_thermal_lags_go_to_an_up5k_and_meet_the_target_on_fresh_data(tmp_path):
    time = np.arange(6000)
    lags = sum((1 - np.exp(-1 / tau)) * np.exp(-time / tau) for tau in (4, 40, 300))
    signals = recording((lags, (1,)), 200_000)
    result = gammahw.build(
        {"signal": {"sample_rate": 8000}}, *signals, target_db=-30, device="ice40-up5k"
    )
    assert result.passed and result.steps.rtl.check("sample_rate").status == "pass"
    assert error_of_the_c_db(result, tmp_path, *recording((lags, (1,)), 1_000_000, seed=1)) < -30
