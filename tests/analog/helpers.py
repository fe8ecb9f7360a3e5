"""Circuits and ngspice runs that the analog tests share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

import gammahw
from gammahw.analog.analysis.compare import relative_errors
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.solver.transient import Waveform, solve
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.sizing import size_circuit

ROOT = Path(__file__).parents[2]
RATE = 48000.0
TOPOLOGIES = ["buffered", "passive", "opamp", "gm-c", "switched-cap"]
WEIGHTS = [0.1, 0.5, -0.6, 0.4, 0.7]

# Pins: out, in-, in+, v+, v-. One pole at a gain-bandwidth of 1 MHz, and 50 Ω of output.
VENDOR = """* An op-amp, © nobody
.SUBCKT Helper a b
R1 a b 50
.ENDS
.SUBCKT Amp/X out minus plus
+ top bottom
Rtop top 0 1Meg
Rbottom bottom 0 1Meg
G1 0 pole plus minus 1m
R1 pole 0 1e8
C1 pole 0 159.155p
E1 inner 0 pole 0 1
X1 inner out Helper
.ENDS
.END
"""
VENDOR_PINS = ["out", "in-", "in+", "v+", "v-"]


# Pins in the usual order. Its output stops 1.5 V short of the upper supply.
CLIPPING = """
.subckt clipping plus minus top bottom out
G1 0 pole plus minus 1m
R1 pole 0 1e8
C1 pole 0 159.155p
B1 pole 0 i=uramp(v(pole)-v(top)+1.5)-uramp(v(bottom)-v(pole))
E1 out 0 pole 0 1
.ends
"""


def hump():
    """Noise, which is the most active part, and long after it a slow rise to 2.4 V."""
    time = np.arange(12_000)
    return 2.4 * np.exp(-(((time - 9000) / 800) ** 2)) + 0.15 * noise(12_000) * (time < 4000)


def design(order=4, mu=0.3, weights=None, sample_rate=RATE, **analog):
    memory = {"order": order, "mu": mu, "weights": weights}
    return gammahw.load_design(
        {"filter": memory, "signal": {"sample_rate": sample_rate}, "analog": analog}
    )


def circuit(*args, **keys):
    return size_circuit(design(*args, **keys))


def noise(samples=300, seed=0):
    return np.random.default_rng(seed).normal(size=samples)


def disagreement(made, u, finer=1):
    """ngspice against the built-in solver on a design's circuit, as a fraction of the swing."""
    built = fitted_circuit(made, u)
    return solvers_differ(built, Waveform(u * built.scale, 1 / built.sample_rate), finer)


def solvers_differ(built, wave, finer=1):
    simulated = run_transient(circuit_netlist(built), wave, finer=finer)
    return relative_errors(simulated, solve(circuit_model(built), wave), built.weights).max()


def use_ngspice(version, monkeypatch):
    """Put an ngspice first on PATH: the system's, or version 41 as `make test-long` installs it."""
    if version == "41":
        folder = ROOT / ".tools" / "newest-ngspice" / "bin"
        assert (folder / "ngspice").exists(), (
            "run `make test-long`, which installs conda-forge's ngspice"
        )
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def run_plain(deck, *options, folder=None):
    """`ngspice -b deck` as a user types it. Returns the measurements that it prints."""
    line = [shutil.which("ngspice"), "-b", "-n", *map(str, options), str(deck)]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace")
    said = done.stdout + done.stderr
    assert done.returncode == 0, said
    assert not re.search(r"(?im)^\s*(error|warning)|failed", said), said
    pairs = re.findall(r"(?m)^(\w+)\s*=\s*([-+.\de]+)", done.stdout)
    return {name: float(value) for name, value in pairs}
