"""Whole `gammahw train` commands, with start-up, front end and report."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import ROOT, Row, best_times, command, scratch


def _write_words(folder: Path) -> None:
    """As many WAVs as the spoken digits have, as long and at their rate: ten noisy tone glides."""
    rng = np.random.default_rng(1)
    for index in range(3000):
        label, along = index % 10, np.linspace(0, 1, rng.integers(2000, 5000))
        hertz = 300 * 1.25**label * rng.uniform(0.9, 1.1) * (1 + 0.3 * along)
        sound = 0.3 * np.sin(2 * np.pi * np.cumsum(hertz) / 8000) + rng.normal(0, 0.05, len(along))
        place = folder / ("test" if index < 300 else "train") / str(label)
        place.mkdir(parents=True, exist_ok=True)
        soundfile.write(place / f"{index}.wav", sound, 8000)


def measure() -> Iterator[Row]:
    with scratch() as folder:
        _write_words(folder / "words")
        digits, glass = (ROOT / "circuits" / name for name in ("digits.toml", "mackey-glass.toml"))
        jobs = {
            "`train digits.toml` on 3,000 WAVs": (digits, "--input", folder / "words"),
            "`train mackey-glass.toml`, with the delay-line net": (glass,),
        }
        for job, arguments in jobs.items():
            (seconds,) = best_times(command("train", *arguments, "-o", folder / "out"), repeats=2)
            yield Row(job, seconds)
