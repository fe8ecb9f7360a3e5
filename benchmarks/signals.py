"""Reading and writing signal files, making stimuli, and what `simulate` adds to an engine."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

import gammahw
from benchmarks.harness import ROOT, Row, best_times, command, scratch
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run
from gammahw.signals.signal import CHUNK
from gammahw.signals.stimulus import load_stimulus
from gammahw.signals.write import Extent, write_blocks

DESIGN = ROOT / "tests/vectors/benchmark.toml"
PLANT = {"mu": 0.3, "weights": [0.1, 0.5, -0.6, 0.4, 0.7]}


def measure() -> Iterator[Row]:
    yield from _csv(10**3, repeats=5)
    yield from _csv(10**7, repeats=1)
    yield _stimulus(1_200_000)
    yield from _simulate()


def _csv(rows: int, repeats: int) -> Iterator[Row]:
    table = np.column_stack([np.arange(rows) / 1e5, np.random.default_rng(0).normal(size=rows)])
    pieces = np.split(table, range(CHUNK, rows, CHUNK))
    blocks = [{"time": piece[:, 0], "v": piece[:, 1]} for piece in pieces]
    with scratch() as folder:
        ours, theirs = best_times(
            lambda: write_blocks(folder / "a.csv", blocks, Extent(rows, 1e5)),
            lambda: np.savetxt(folder / "b.csv", table, "%.17g", ","),
            repeats=repeats,
        )
        yield Row(f"Write a CSV of {rows:,} rows, exactly", ours, "numpy.savetxt", theirs)
        ours, theirs = best_times(
            lambda: gammahw.read_signal(folder / "a.csv"),
            lambda: np.loadtxt(folder / "a.csv", delimiter=",", skiprows=1),
            repeats=max(repeats, 2),
        )
        yield Row(f"Read that CSV of {rows:,} rows, with its rate", ours, "numpy.loadtxt", theirs)


def _stimulus(samples: int) -> Row:
    signal = {"plant": PLANT, "snr_db": 40, "samples": samples}
    design = gammahw.load_design({"filter": {"order": 4}, "signal": signal})

    def by_hand() -> None:
        random = np.random.default_rng(1)
        tap = 0.2 * random.standard_normal(samples)
        desired = PLANT["weights"][0] * tap
        for weight in PLANT["weights"][1:]:
            tap = lfilter([0, PLANT["mu"]], [1, PLANT["mu"] - 1], tap)
            desired += weight * tap
        desired += 0.01 * desired.std() * random.standard_normal(samples)

    ours, theirs = best_times(lambda: load_stimulus(design), by_hand)
    return Row(f"White noise through a plant, {samples:,} samples", ours, "NumPy, lfilter", theirs)


def _simulate() -> Iterator[Row]:
    design = gammahw.load_design(DESIGN)
    u, d = 0.2 * np.random.default_rng(0).standard_normal((2, 100))
    graph = gamma_filter(gammahw.simulate(design, u, d).design)
    ours, theirs = best_times(
        lambda: gammahw.simulate(design, u, d, record=["output"]),
        lambda: run(graph, {"u": u, "d": d}, record=["output"]),
        repeats=200,
    )
    yield Row("`simulate` on 100 samples", ours, "the engine alone", theirs)
    with scratch() as folder:
        for samples in (100, 10**7):
            options = ["--samples", samples, "--record", "output", "-o", folder / "trace.npz"]
            (seconds,) = best_times(command("simulate", DESIGN, *options), repeats=2)
            yield Row(f"`gammahw simulate` on {samples:,} samples", seconds)
