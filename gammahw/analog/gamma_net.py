"""The continuous gamma net as a deck: buffered RC ladders, and a behavioural source a neuron."""

import numpy as np
from numpy.typing import ArrayLike

from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.decks import OPTIONS, source_lines
from gammahw.analog.spice.ngspice import Deck, run_deck
from gammahw.analog.spice.runs import sample_transient
from gammahw.analog.spice.text import comment, number
from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.reference.continuous_net import ContinuousNet

_CAPACITANCE = 1e-8
_STEP = 0.02
"""The longest time step, in the net's shortest time constant."""
_MAX_VALUES = 10**8

_UNITS = {
    "tanh": "tanh({})",
    "logistic": "(0.5+0.5*tanh(0.5*{}))",
    "relu": "uramp({})",
    "linear": "{}",
}


def net_deck(
    net: ContinuousNet, inputs: ArrayLike, period: float, *, time_unit: float = 1e-3
) -> Deck:
    """A deck that runs the net from rest. Node `xI_K` is tap K of neuron I, counted from 1.

    One unit of the net's values is a volt.

    Args:
        net: The net.
        inputs: Its inputs, shaped (samples, neurons).
        period: The time between their samples.
        time_unit: The seconds in one unit of the net's time.

    Raises:
        InputError: If the inputs do not suit the net.
    """
    samples = net.checked(inputs, period)
    neurons, taps, _ = net.weight.shape
    farads, siemens = number(_CAPACITANCE), _CAPACITANCE / time_unit
    pins = " ".join([*(f"in{i + 1}" for i in range(neurons)), *_nodes(net)])
    text = comment("Continuous gamma net") + f".subckt gamma_net {pins}\n"
    for i, (weight, mu, decay) in enumerate(zip(net.weight, net.mu, net.decay, strict=True), 1):
        terms = [f"+ +({number(w)})*v(x{j + 1}_{k})\n" for (k, j), w in np.ndenumerate(weight) if w]
        drive = _UNITS[net.activation].format(f"v(sum{i})")
        text += (
            comment(f"Neuron {i} and its memory")
            + f"Bsum{i} sum{i} 0 V=0\n{''.join(terms)}"
            + f"Bdrive{i} 0 x{i}_0 I={number(siemens)}*({drive}+v(in{i}))\n"
            + f"R{i}_0 x{i}_0 0 {number(1 / (siemens * decay))}\nC{i}_0 x{i}_0 0 {farads} ic=0\n"
        )
        for k in range(1, taps):
            text += (
                f"E{i}_{k} b{i}_{k} 0 x{i}_{k - 1} 0 1\n"
                f"R{i}_{k} b{i}_{k} x{i}_{k} {number(1 / (siemens * mu))}\n"
                f"C{i}_{k} x{i}_{k} 0 {farads} ic=0\n"
            )
    text += f".ends gamma_net\nXnet {pins} gamma_net\n"
    files: dict[str, str] = {}
    for i, column in enumerate(samples.T, 1):
        lines, needed = source_lines(Waveform(column, period * time_unit), f"in{i}")
        text, files = text + lines, files | needed
    step, end = _step(net, period) * time_unit, (len(samples) - 1) * period * time_unit
    text += (
        f".options {OPTIONS}\n.save {' '.join(f'v({node})' for node in _nodes(net))}\n"
        f".tran {number(step)} {number(end)} 0 {number(step)} uic\n"
        f".meas tran peak max v(x{neurons}_0)\n.end\n"
    )
    return Deck(text, files)


def run_net(net: ContinuousNet, inputs: ArrayLike, period: float) -> Floats:
    """What `continuous_net.integrate` gives, from ngspice.

    Args:
        net: The net.
        inputs: Its inputs, shaped (samples, neurons).
        period: The time between their samples.

    Raises:
        InputError: If the inputs do not suit the net, or the run would be too long.
        ToolError: If ngspice is missing or fails.
    """
    samples = net.checked(inputs, period)
    values = len(samples) * period / _step(net, period) * len(_nodes(net))
    if values > _MAX_VALUES:
        raise InputError(
            f"this run would take ngspice {values:.1e} values, past the limit of "
            f"{_MAX_VALUES:.0e}: use fewer samples"
        )
    time_unit = 1e-3 / period
    instants = np.arange(len(samples)) * period * time_unit
    signals = run_deck(
        net_deck(net, samples, period, time_unit=time_unit),
        lambda plots: sample_transient(plots, _nodes(net), instants),
        timeout=60 + values * 1e-4,
    )
    return signals.T.reshape(-1, *net.weight.shape[1:])


def _nodes(net: ContinuousNet) -> list[str]:
    return [f"x{i + 1}_{k}" for k, i in np.ndindex(net.weight.shape[1:])]


def _step(net: ContinuousNet, period: float) -> float:
    """No unit is steeper than 1, so the weights bound how fast feedback can act."""
    fastest = max(net.mu.max(), (net.decay + np.abs(net.weight).sum(axis=(1, 2))).max())
    return float(min(_STEP / fastest, period / 20))
