"""`fit` from the command line, report included."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import Row, best_times, command, scratch

JOBS = (
    ("200,000 samples, for −30 dB", 200_000, 0.0, ("--target-db", -30)),
    ("200,000 samples, with no target", 200_000, 0.0, ()),
    ("400 coloured samples", 400, 0.9, ()),
)


def thermal(samples: int, colour: float) -> dict[str, np.ndarray]:
    """Noise with a pole at `colour` through three lags, with more noise 40 dB down."""
    random = np.random.default_rng(0)
    u = lfilter([np.sqrt(1 - colour**2)], [1, -colour], random.normal(0, 0.2, samples))
    d = sum(lfilter([1 - pole], [1, -pole], u) for pole in np.exp(-1 / np.array([4, 40, 300])))
    return {"u": u, "d": d + random.normal(0, 0.01 * np.std(d), samples)}


def measure() -> Iterator[Row]:
    with scratch() as folder:
        for label, samples, colour, options in JOBS:
            recording, out = folder / "recording.npz", folder / "out"
            np.savez(recording, sample_rate=8000.0, **thermal(samples, colour))
            signals = ("--input", recording, "--input-column", "u", "--desired-column", "d")
            job = command("fit", *signals, *options, "-o", out)
            yield Row(f"`gammahw fit`, {label}", *best_times(job, repeats=2))
