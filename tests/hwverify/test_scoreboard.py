"""The step-by-step model, the cocotb example that uses it, and the `rtl` command."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gammahw import InputError
from gammahw.testing import Scoreboard
from tests.cli.helpers import run_cli
from tests.engines.helpers import expected_trace
from tests.hwverify.helpers import DEFAULT, ROOT, changed, generated


def test_steps_follow_the_shipped_trace_and_start_again_on_a_reset():
    board, table = Scoreboard(DEFAULT), expected_trace("default")[:60]
    for _ in range(2):
        for row in table:
            u, d = (int(np.clip(np.rint(row[name] * 2**15), -32768, 32767)) for name in "ud")
            weights = [int(row[f"w{k}"] * 2**21) for k in range(4)]
            assert board.step(in_u=u % 2**16, in_d=d)["out_w"] == weights
            packed = sum(code % 2**24 << 24 * k for k, code in enumerate(weights))
            board.check(out_y=int(row["output"] * 2**15), out_w=packed)
        board.finish()
        board.reset()


def test_the_scoreboard_objects():
    board = Scoreboard(DEFAULT)
    with pytest.raises(AssertionError, match="gave 0 rows"):
        board.finish()
    with pytest.raises(AssertionError, match="none due"):
        board.check(out_y=0)
    for wrong in (4, "XXXX"):
        board.step(in_d=5)
        with pytest.raises(AssertionError, match=f"out_e is {wrong}, but the model has 5"):
            board.check(out_e=wrong)
    with pytest.raises(InputError, match="raw codes"):
        board.step(in_u=0.5)
    with pytest.raises(InputError, match="does not fit in_u"):
        board.step(in_u=1 << 16)


@pytest.mark.parametrize("faulty", [pytest.param(False, marks=pytest.mark.long), True])
def test_the_cocotb_example(faulty, tmp_path):
    shutil.copy(ROOT / "examples" / "cocotb" / "test_gamma_filter.py", tmp_path)
    source = generated().source
    (tmp_path / "mine.sv").write_text(changed(source, "'sd511", "'sd0") if faulty else source)
    command = [sys.executable, "test_gamma_filter.py", DEFAULT, "mine.sv"]
    environment = {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == faulty, done.stdout[-2000:] + done.stderr[-2000:]
    assert ("but the model has" if faulty else "PASS=1") in done.stdout


def test_the_command_writes_a_memory_and_tries_it(tmp_path):
    done = run_cli("rtl", DEFAULT, "--memory", "--export", "mif", "-o", tmp_path, "--json")
    report = json.loads(done.stdout)
    assert done.status == 0 and report["passed"] and report["complete"]
    assert list(report["ports"]) == ["in_u", "out_taps"] and report["synthesis"]["luts"] > 0
    assert {"gamma_memory.sv", "gamma_memory_tb.sv", "vectors/in_u.mif"} <= set(report["files"])
    assert "vectors/in_u.coe" not in report["files"]


def test_without_the_tools_the_files_are_still_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = run_cli("rtl", DEFAULT, "--memory", "-o", tmp_path)
    assert done.status == 3 and "iverilog is not installed" in done.stdout
    assert (tmp_path / "gamma_memory.sv").exists()
    assert run_cli("check", DEFAULT, "--memory", "--rtl", tmp_path / "gamma_memory.sv").status == 2
