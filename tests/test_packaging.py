"""The package as users install it: from a wheel, and from a git URL."""

import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.long


def run(*command, folder):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_verify(requirement, folder):
    """Install into an empty environment, so that an undeclared dependency shows."""
    venv.create(folder / "env", with_pip=True)
    scripts = folder / "env" / "bin"
    run(scripts / "pip", "install", "--quiet", "--no-compile", requirement, folder=folder)
    home = run(scripts / "python", "-c", "import gammahw; print(gammahw.__file__)", folder=folder)
    assert Path(home.strip()).is_relative_to(folder)
    run(scripts / "gammahw", "init", "-o", "mine.toml", folder=folder)
    run(scripts / "gammahw", "verify", "--strict", "-o", "out", folder=folder)
    report = json.loads((folder / "out" / "report.json").read_text())
    assert report["passed"] and report["complete"]
    assert "data:image/png" in (folder / "out" / "report.html").read_text()


def test_a_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    tracked = run("git", "ls-files", "gammahw", folder=ROOT).splitlines()
    assert "gammahw/report/templates/report.html" in tracked
    assert set(tracked) <= set(zipfile.ZipFile(wheel).namelist())
    install_and_verify(wheel, tmp_path)


def test_an_install_from_a_git_url_runs_outside_the_checkout(tmp_path):
    install_and_verify(f"git+{ROOT.as_uri()}", tmp_path)
