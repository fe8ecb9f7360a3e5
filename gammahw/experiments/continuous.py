"""Section 3.4.1: the continuous net, by SciPy and in ngspice."""

import numpy as np

from gammahw.analog.gamma_net import run_net
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.experiments.findings import Finding, Panel
from gammahw.reference.continuous_net import ContinuousNet, integrate
from gammahw.results import Check

_PERIOD = 0.25


def run(seeds: int) -> Finding:
    weight = np.random.default_rng(3).normal(0, 0.6, (3, 4, 3))
    net = ContinuousNet(weight, mu=[0.7, 1.5, 0.4], decay=[1.0, 0.5, 2.0])
    times = np.arange(121) * _PERIOD
    inputs = np.stack([(times > 1) & (times < 4), np.sin(times) * (times > 12), 0 * times], axis=1)
    states = integrate(net, inputs, _PERIOD)
    panels = [
        Panel(
            "SciPy",
            "Time",
            "Activation",
            {f"neuron {i + 1}": (times, states[:, 0, i]) for i in range(3)},
        )
    ]
    if missing := missing_ngspice():
        check = Check("ngspice", "not-run", detail=missing)
    else:
        error = run_net(net, inputs, _PERIOD) - states
        worst = (np.abs(error).max(axis=0) / np.ptp(states, axis=0)).max()
        check = Check.at_most(
            "ngspice",
            worst,
            1e-3,
            detail="the continuous net's deck against SciPy, over each swing",
        )
        curves = {f"neuron {i + 1}": (times, error[:, 0, i]) for i in range(3)}
        panels.append(Panel("ngspice less SciPy", "Time", "Difference", curves))
    return Finding(
        "The continuous model",
        "Three tanh neurons with memories of order 3 and random feedback (Eq. 62-63) get a pulse "
        "and then a sine. The same net runs as a circuit of buffered RC ladders.",
        [],
        panels,
        checks=[check],
    )
