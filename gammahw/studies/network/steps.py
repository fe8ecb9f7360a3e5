"""The steps of a focused net that learns as it runs, by trial on the training data."""

from itertools import product

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.engines.run import run_variants
from gammahw.errors import InputError
from gammahw.studies.network.bench import Bench

_WEIGHT_STEPS = tuple(2.0**-shift for shift in range(2, 15))
_MU_STEPS = (2.0**-6, 2.0**-9, 2.0**-12)
_MOST_SAMPLES = 200_000
_BLOCKS = 16
_NEAR = 1.12
"""Half a decibel: the smallest step whose error is that near the best is taken."""


def with_steps(bench: Bench, design: Design) -> tuple[Design, dict[str, str]]:
    """The design with the steps and limits of `[adapt]` filled in, and why."""
    adapt, network = design.adapt, design.network
    assert adapt is not None and network is not None
    notes: dict[str, str] = {}
    if adapt.mu != "off":
        mu, training = bench.model.arrays["memory.mu"], network.training
        low = adapt.mu_min or min(training.mu_min, float(mu.min()))
        high = adapt.mu_max or max(training.mu_max, float(mu.max()))
        if not low <= mu.min() <= mu.max() <= high:
            raise InputError(
                f"μ starts at {mu[0]:g}, outside adapt.mu_min = {low:g} and mu_max = {high:g}"
            )
        design = design.updated({"adapt.mu_min": low, "adapt.mu_max": high})
        missing = (key for key in ("mu_min", "mu_max") if getattr(adapt, key) is None)
        notes = {f"adapt.{key}": "as in network.training" for key in missing}

    choices = {}
    if adapt.weights != "off" and adapt.weight_step is None:
        choices["adapt.weight_step"] = _WEIGHT_STEPS
    if adapt.mu != "off" and adapt.mu_step is None:
        choices["adapt.mu_step"] = _MU_STEPS
    if not choices:
        return design, notes
    trials = [dict(zip(choices, steps, strict=True)) for steps in product(*choices.values())]
    errors = _errors(bench, [design.updated(trial) for trial in trials])
    # A step is safe only if twice that step still learns.
    first = next(iter(choices))
    larger = [trial | {first: 2 * trial[first]} for trial in trials]
    doubled = errors[
        [trials.index(trial) if trial in trials else n for n, trial in enumerate(larger)]
    ]
    errors = np.where(doubled < 4 * errors, errors, np.inf)
    if not np.isfinite(best := errors.min()):
        raise InputError(f"the net diverges in floating point at every {first} that was tried")
    least = trials[int(np.flatnonzero(errors <= _NEAR * best)[-1])][first]
    chosen = trials[
        int(np.where([trial[first] == least for trial in trials], errors, np.inf).argmin())
    ]
    reason = "by trial on the training data: small, and within half a decibel of the best"
    return design.updated(chosen), notes | dict.fromkeys(chosen, reason)


def _errors(bench: Bench, designs: list[Design]) -> Floats:
    """Each design's error over the last quarter of the training data."""
    ports = {name: values[0, :_MOST_SAMPLES] for name, values in bench.ports("train").items()}
    every = max(len(ports["u"]) // _BLOCKS, 1)
    graphs = [bench.graph(design) for design in designs]
    traces = run_variants(graphs, ports, engine="float", record=[], every=every, score=True)
    scores = np.array([trace.score for trace in traces])[:, :_BLOCKS]
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(scores[:, -_BLOCKS // 4 :].mean(axis=1), nan=np.inf, posinf=np.inf)
