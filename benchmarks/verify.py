"""`verify` from the command line, report included, and the command line's start-up."""

from collections.abc import Iterator

import numpy as np
import soundfile
from scipy.signal import lfilter

from benchmarks.harness import Row, best_times, command, scratch

RATE = 48_000


def voiced(seconds: int) -> np.ndarray:
    """Speech-like audio: a pulse train with noise, through a resonance, in syllables."""
    times = np.arange(seconds * RATE) / RATE
    source = (np.arange(len(times)) % 400 == 0) + np.random.default_rng(0).normal(
        0, 0.03, len(times)
    )
    sound = lfilter([1.0], [1.0, -1.9, 0.92], source) * (1.1 + np.sin(2 * np.pi * 4 * times))
    return 0.5 * sound / np.abs(sound).max()


def measure() -> Iterator[Row]:
    yield Row("`gammahw --help`", *best_times(command("--help")))
    with scratch() as folder:
        for seconds in (1, 60):
            recording = folder / "recording.wav"
            soundfile.write(recording, voiced(seconds), RATE)
            label = f"`gammahw verify`, {seconds} s of 48 kHz audio, with its report"
            for state, cache in (("cold", None), ("warm", folder / "cache")):
                job = command("verify", "--input", recording, "-o", folder / "out", cache=cache)
                yield Row(f"{label}, cache {state}", *best_times(job, repeats=2))
