"""The set-up says why it cannot install a tool, and every requirement has a bound to test."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from scripts.lower_bounds import lower_bounds

ROOT = Path(__file__).parent.parent
USER, ROOT_USER, FAILS, WORKS = "echo 1000", "echo 0", "exit 1", "exit 0"


def set_up(folder, programs):
    """Ask for Icarus on a system that has only these stand-ins, each one line of shell."""
    (folder / "bin").mkdir()
    for name in ("env", "true", "chmod"):
        (folder / "bin" / name).symlink_to(shutil.which(name))
    for name, line in programs.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / "bin" / name).chmod(0o755)
    command = ["/bin/sh", ROOT / "scripts" / "setup.sh", "tools", "iverilog"]
    environment = {"PATH": str(folder / "bin")}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("programs", "reason", "command"),
    [
        ({}, "has no apt", "sudo apt-get install iverilog"),
        ({"apt-get": WORKS, "id": USER}, "there is no sudo", "apt-get install iverilog"),
        ({"apt-get": WORKS, "id": USER, "sudo": FAILS}, "sudo did not give", "sudo apt-get"),
        ({"apt-get": FAILS, "id": ROOT_USER}, "apt failed", "apt-get install iverilog"),
        ({"brew": FAILS}, "Homebrew failed", "brew install icarus-verilog"),
        ({"mamba": FAILS}, "mamba failed", "mamba create --prefix"),
        ({}, "no micromamba", "micromamba create --prefix"),
    ],
)
def test_a_failure_gives_its_reason_and_the_command(programs, reason, command, tmp_path):
    done = set_up(tmp_path, programs)
    assert done.returncode == 1 and done.stderr.startswith("error: could not install iverilog.")
    assert done.stderr.partition(reason)[2].splitlines()[1].strip().startswith(command)


def test_a_tool_that_is_installed_out_of_sight_is_named(tmp_path):
    done = set_up(tmp_path, {"brew": WORKS})
    assert done.returncode == 1 and "iverilog is not on PATH, although brew" in done.stderr


def test_the_next_installer_is_tried(tmp_path):
    brew = ": > bin/iverilog; chmod +x bin/iverilog"
    done = set_up(tmp_path, {"apt-get": FAILS, "id": ROOT_USER, "brew": brew})
    assert (done.returncode, done.stderr) == (0, "")


def test_every_requirement_is_pinned_to_its_lower_bound():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    settings["project"]["dependencies"] += ["one[extra]>=1.2,<2", "two>=3; os_name == 'nt'"]
    assert {"one[extra]==1.2", "two==3; os_name == 'nt'"} < set(lower_bounds(settings))
    settings["project"]["dependencies"].append("three")
    with pytest.raises(ValueError, match="three has no lower bound"):
        lower_bounds(settings)
