"""Prediction of Mackey-Glass and of an EEG: the focused gamma net against the delay-line net."""

from collections.abc import Sequence

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.experiments.findings import Claim, Finding, by_majority, tally
from gammahw.networks.fit import fit
from gammahw.networks.scores import TargetScore, score
from gammahw.networks.training_data import load_data

DESIGN = Design.from_dict(
    {
        "network": {"kind": "focused", "order": 4, "hidden": [8]},
        "signal": {"source": "mackey-glass", "samples": 3000, "horizon": 6},
    }
)


def run(seeds: int) -> Finding:
    seeds = -(-seeds // 3)
    tasks = {
        f"Mackey-Glass, {horizon} ahead": [
            (DESIGN.updated({"signal.horizon": horizon, "signal.seed": seed}), None)
            for seed in range(seeds)
        ]
        for horizon in (1, 6)
    }
    small = DESIGN.updated({"network.hidden": [3], "signal": {"horizon": 1}})
    for horizon in (1, 6):
        design = small.updated({"signal.horizon": horizon})
        tasks[f"EEG, {horizon} ahead"] = [(design, channel) for channel in _eeg().T] * -(
            -seeds // 4
        )
    rows, claims = [], []
    for name, runs in tasks.items():
        gamma, line, mu = _errors(runs).T
        gain = np.median(line - gamma)
        rows.append((name, *(float(np.median(v)) for v in (gamma, line, mu)), tally(gamma < line)))
        claims.append(
            Claim(
                "Thesis, abstract",
                f"The gamma net beats the time-delay net of the same weights: {name}",
                f"In {tally(gamma < line)} runs; the median gain is {gain:.2f} dB",
                by_majority(gamma < line),
            )
        )
    return Finding(
        "Prediction",
        "Both nets have order 4 and one tanh layer (8 units for Mackey-Glass, 3 for the EEG), and "
        "are trained by L-BFGS with early stopping, from two starts each. Errors are medians on "
        "the last fifth of the signal, in dB of its variance. Mackey-Glass has a delay of 17 and "
        "is sampled every 6 time units. The EEG is Matplotlib's sample: four channels of 800 "
        "samples, which the runs share. These settings are ours, not the thesis's.",
        claims,
        header=("Task", "Gamma net, dB", "Delay line, dB", "Learned μ", "Gamma better"),
        rows=rows,
    )


def _eeg() -> Floats:
    from matplotlib import cbook

    return np.fromfile(str(cbook.get_sample_data("eeg.dat", asfileobj=False)), "<f8").reshape(-1, 4)


def _errors(runs: Sequence[tuple[Design, Floats | None]]) -> Floats:
    rows = []
    for seed, (design, signal) in enumerate(runs):
        dataset = load_data(design.updated({"network.training.seed": seed}), signal).dataset
        gamma, line = (fit(d).model for d in (dataset, dataset.as_delay_line()))
        scores = [score(model, dataset.test) for model in (gamma, line)]
        errors = [found.error_db for found in scores if isinstance(found, TargetScore)]
        rows.append([*errors, gamma.arrays["memory.mu"][0]])
    return np.array(rows)
