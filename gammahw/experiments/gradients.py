"""Chapter 4: the gradients of a net with feedback, as printed and as corrected."""

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.network import Network
from gammahw.experiments.findings import Claim, Finding, by_majority, judged
from gammahw.networks.forward import forward, initial_arrays
from gammahw.networks.general import RealTimeLearner
from gammahw.results import Check

_NETWORK = Network(kind="general", inputs=1, hidden=(2,), outputs=1, order=2)
_FRAMES = 30


def run(seeds: int) -> Finding:
    printed, rtrl, bptt = np.array([_errors(seed) for seed in range(seeds)]).T
    return Finding(
        "The gradients",
        f"{seeds} random general gamma nets (one input, two hidden neurons, one output, order 2) "
        f"run on {_FRAMES} random frames. Each method's gradient of the weights is compared with "
        "central differences, as the norm of the difference over the norm of the gradient.",
        [
            Claim(
                "Thesis, Eq. 100",
                "RTRL as printed gives the gradient of the weights",
                f"Off by {np.median(printed):.0%} (median), and by {printed.min():.0%} at least",
                by_majority(printed < 1e-6),
            ),
            Claim(
                "Thesis, 4.3",
                "RTRL and backpropagation through time give the exact gradient, once corrected",
                f"Within {rtrl.max():.0e} and {bptt.max():.0e}",
                judged(max(rtrl.max(), bptt.max()) < 1e-6),
            ),
        ],
        checks=[
            Check.at_most(
                "gradients",
                max(rtrl.max(), bptt.max()),
                1e-6,
                detail="RTRL and BPTT against finite differences",
            )
        ],
    )


def _errors(seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    arrays = initial_arrays(_NETWORK, rng)
    weight = arrays["neurons.weight"] = rng.normal(0, 0.4, arrays["neurons.weight"].shape)
    x, targets = rng.normal(size=(2, 1, _FRAMES, 1))

    def loss(values: Floats) -> float:
        outputs = forward(_NETWORK, {**arrays, "neurons.weight": values}, x).signals["output"]
        return float(((outputs - targets) ** 2).sum() / 2)

    def real_time(truncated: bool) -> Floats:
        learner, total = RealTimeLearner(_NETWORK, arrays), np.zeros_like(weight)
        for gradients in learner.gradients(x[0], targets[0]):
            total += gradients["neurons.weight"]
            if truncated:
                learner.truncate()
        return total

    nudges = 1e-6 * np.eye(weight.size).reshape(-1, *weight.shape)
    true = np.array([loss(weight + nudge) - loss(weight - nudge) for nudge in nudges]) / 2e-6
    run = forward(_NETWORK, arrays, x)
    bptt = run.backward({"output": run.signals["output"] - targets})["neurons.weight"]
    found = (real_time(truncated=True), real_time(truncated=False), bptt)
    return [float(np.linalg.norm(g.ravel() - true) / np.linalg.norm(true)) for g in found]
