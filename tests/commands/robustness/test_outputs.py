"""Outputs that cannot, or must not, be written."""

import os
import sys
from pathlib import Path

import pytest

import gammahw
from gammahw import progress
from gammahw.analog.spice import ngspice
from gammahw.files import write_files
from tests.cli.helpers import run_cli
from tests.commands.robustness.helpers import (
    FILTER,
    MEMORY,
    NETWORK,
    contents,
    finish,
    saved,
    start,
)

REPORTING = [
    "verify",
    "build",
    "fit",
    "circuit",
    "tolerance",
    "study",
    "optimize",
    "train",
    "rtl",
    "check",
]
SWEEP = ["sweep", "--set", "filter.mu=0.4,0.5"]


@pytest.mark.parametrize("command", [*([name] for name in REPORTING), SWEEP, ["simulate"]], ids=str)
@pytest.mark.parametrize("fault", ["is a file, not a folder", "is not writable"])
def test_a_folder_that_cannot_be_written_is_refused_first(command, fault, tmp_path, monkeypatch):
    design, place = saved(tmp_path, NETWORK if command == ["train"] else FILTER), tmp_path / "place"
    if "file" in fault:
        place.touch()
    else:
        place.mkdir()
        monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)
    monkeypatch.setattr(progress, "task", lambda label, *_: pytest.fail(f"{label} started"))
    status, _, stderr = run_cli(*command, design, "-o", place / "out.csv")
    assert status == 2 and f"{place} {fault}" in stderr


@pytest.mark.parametrize("command", [*([name] for name in REPORTING), SWEEP], ids=str)
@pytest.mark.parametrize("given", ["design.toml", "mine.toml"])
def test_a_users_design_in_the_output_folder_is_kept(command, given, tmp_path):
    (tmp_path / "design.toml").write_bytes(saved(tmp_path).read_bytes())
    before = contents(tmp_path)
    status, _, stderr = run_cli(*command, tmp_path / given, "-o", tmp_path)
    assert status == 2 and "design.toml" in stderr and contents(tmp_path) == before


def test_a_subfolder_that_is_a_file_stops_the_whole_write(tmp_path):
    write_files(tmp_path, {"a": "old", "figures": "mine"})
    with pytest.raises(gammahw.InputError, match="figures is a file"):
        write_files(tmp_path, {"a": "new", "figures/b": "new"})
    assert contents(tmp_path) == {"a": b"old", "figures": b"mine"}


@pytest.mark.parametrize("name", ["trace.csv", "trace.wav"])
def test_a_full_disk_leaves_the_earlier_trace(name, tmp_path):
    write_files(tmp_path, {name: "earlier"})
    arguments = "simulate", MEMORY, "--samples", 50_000, "-o", tmp_path / name
    stderr, status = finish(start(*arguments, caps={"RLIMIT_FSIZE": 20_000}))
    assert status == 2 and stderr.startswith("error: cannot write") and stderr.count("\n") == 1
    assert contents(tmp_path) == {name: b"earlier"}


def test_ngspice_on_a_full_disk_names_the_cause_and_keeps_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("gammahw.tools._FULL_DISK", float("inf"))
    with pytest.raises(gammahw.ToolError, match="filled the disk"):
        ngspice.run_deck(ngspice.Deck("* nothing\n.end\n"), list)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("arguments", [["--help"], ["netlist", MEMORY]], ids=["help", "netlist"])
def test_a_closed_pipe_is_not_taken_for_a_failed_check(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(*arguments, stdout=writer)
    os.close(writer)
    assert finish(process) == ("", 141)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_is_one_line():
    with Path("/dev/full").open("w") as full:
        stderr, status = finish(start("--version", stdout=full))
    assert status == 2 and stderr.endswith("No space left on device\n") and stderr.count("\n") == 1


def test_closed_streams_are_no_fault():
    script = "import sys; sys.stdout = sys.stderr = None"
    assert finish(start("netlist", MEMORY, script=script)) == ("", 0)
