"""Outputs appear whole or not at all, and never over an input; no program outlives its caller."""

import errno
import sys
import time

import pytest

from gammahw.errors import InputError, ToolError
from gammahw.files import write_file, write_files
from gammahw.tools import run_tool


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_earlier_files(tmp_path, fault, raised):
    def fail(path):
        path.write_text("half")
        raise fault

    write_files(tmp_path, {"a": "old", "b": "old"})
    with pytest.raises(raised):
        write_files(tmp_path, {"a": "new", "b": fail})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}


def test_an_input_is_not_overwritten_through_a_link(tmp_path):
    source = write_file(tmp_path / "in" / "signal.csv", "1")
    (tmp_path / "link").symlink_to(source.parent)
    with pytest.raises(InputError, match="is an input of this run"):
        write_file(tmp_path / "link" / "signal.csv", "2", inputs=[source])
    assert source.read_text() == "1"


def test_a_missing_program_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match=r"ngspice is not installed; install it with: .* ngspice"):
        run_tool(["ngspice"], folder=tmp_path, timeout=1)


def test_a_program_that_fills_the_disk_has_judged_nothing(tmp_path, monkeypatch):
    def run(script):
        return run_tool(["sh", "-c", script], folder=tmp_path, timeout=10, name="yosys")

    assert run("echo wrong; exit 1").returncode == 1
    with pytest.raises(ToolError, match="yosys filled the disk"):
        run("echo as: No space left on device; exit 1")
    monkeypatch.setattr("gammahw.tools._FULL_DISK", float("inf"))
    with pytest.raises(ToolError, match="yosys filled the disk"):
        run("exit 0")


@pytest.mark.skipif(sys.platform == "win32", reason="process groups are POSIX")
def test_a_time_out_kills_the_children_too(tmp_path):
    with pytest.raises(ToolError, match=r"sh did not finish in 0\.2 s"):
        run_tool(["sh", "-c", "(sleep 0.6; touch alive) & wait"], folder=tmp_path, timeout=0.2)
    time.sleep(0.8)
    assert not (tmp_path / "alive").exists()
