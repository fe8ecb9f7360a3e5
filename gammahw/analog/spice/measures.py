"""The measurements that a deck prints when ngspice runs it by itself."""

from gammahw.analog.spice.text import Subcircuit

SPIKE = 1.0
"""A second difference in the logarithm of a noise density that only failed numerics give."""


def step_measures(memory: Subcircuit, height: float, start: float, end: float) -> list[str]:
    """When each tap reaches half of a step at `start`, and where it ends."""
    taps = [name for name in memory.signals[1:] if name != "y"]
    crossing = f"val={memory.output_level + height / 2:.12g} cross=1"
    return [
        *(f"meas tran delay_{x} trig at={start:.12g} targ v({x}) {crossing}" for x in taps),
        *(f"meas tran final_{x} find v({x}) at={end:.12g}" for x in memory.signals[1:]),
    ]


def signal_measures(memory: Subcircuit) -> list[str]:
    """Each signal's peak-to-peak swing and rms."""
    kinds = {"swing": "pp", "rms": "rms"}
    return [
        f"meas tran {title}_{node} {kind} v({node})"
        for title, kind in kinds.items()
        for node in memory.signals
    ]


def ac_measures(memory: Subcircuit, low: float, *, output: bool) -> list[str]:
    """Each tap's gain at `low` Hz, its mean delay and its −3 dB frequency; the peak gain of y."""
    lines = []
    for tap in (name for name in memory.signals[1:] if name != "y"):
        lines += [
            f"let gain_{tap} = mag(v({tap})[0])",
            f"let delay_{tap} = -ph(v({tap})[0]) / (2 * pi * {low:.12g})",
            f"let relative = mag(v({tap})) / gain_{tap}",
            f"print gain_{tap} delay_{tap}",
            f"meas ac bandwidth_{tap} when relative=0.70710678 fall=1",
        ]
    if output:
        lines += ["let gain = mag(v(y))", "meas ac peak_gain_y max gain"]
    return lines


def noise_measures() -> list[str]:
    """The rms volts over the whole sweep. ngspice's own total can be NaN for a sound spectrum."""
    return [
        "setplot noise1",
        "let last = length(onoise_spectrum) - 1",
        "let level = ln(onoise_spectrum + 1e-300)",
        "let bend = vecmax(abs(level[0, last - 2] - 2 * level[1, last - 1] + level[2, last]))",
        f"if bend < {SPIKE:g}",
        "  let power = integ(onoise_spectrum * onoise_spectrum)",
        "  let onoise_total = sqrt(power[last])",
        "  print onoise_total",
        "else",
        "  echo The noise is withheld: this ngspice gives its spectrum spikes.",
        "end",
    ]
