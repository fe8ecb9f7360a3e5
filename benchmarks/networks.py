"""The networks' datapaths against APyTypes arrays and a loop in C, after compiling.

    python -m benchmarks.networks [DIR/learned.toml]

With a trained MSDNN the first row is of its test set. Otherwise it is of `digits.toml` with random
weights, on as many random frames as the spoken digits' test set has.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import gammahw
from benchmarks.harness import ROOT, Row, best_times
from benchmarks.networks_rival import ApyMsdnn, c_loop
from gammahw.engines.run import run
from gammahw.networks.training_data import load_data
from gammahw.studies.derive import complete
from gammahw.studies.networks.data import NetworkData
from gammahw.studies.networks.datapath import NetworkDatapath


def _untrained_digits() -> NetworkDatapath:
    rng, arrays = np.random.default_rng(1), {}
    for part in ("train", "test"):
        arrays[f"{part}_inputs"] = rng.normal(size=(300, 64, 16))
        arrays[f"{part}_labels"] = np.arange(300) % 10
    design = gammahw.load_design(ROOT / "circuits" / "digits.toml")
    source = load_data(design.updated({"network.front_end": None}), arrays)
    return NetworkDatapath(
        design=source.design, data=NetworkData.of(source, None, online=False)
    ).completed()


def _msdnn(datapath: NetworkDatapath) -> Row:
    u, stride = datapath.data.ports("test")["u"], datapath.model.network.stride
    ours = partial(run, datapath.graph, {"u": u}, record=["output"], every=stride)
    rival = partial(ApyMsdnn(datapath.design, datapath.model), u)
    np.testing.assert_array_equal(ours()["output"], rival())
    for _ in range(60):  # until it has been given its kernel for runs side by side
        ours()
    seconds, theirs = best_times(ours, rival, repeats=10)
    return Row(
        f"Bit-true MSDNN, {len(u)} sequences, run repeatedly", seconds, "APyTypes arrays", theirs
    )


def _online(order: int, hidden: int) -> Iterator[Row]:
    design = gammahw.load_design(ROOT / "circuits" / "mackey-glass-online.toml")
    sizes = {"network.order": order, "network.hidden": hidden, "signal.samples": 500_000}
    datapath = complete(design.updated(sizes))
    ports = datapath.stream()
    for engine in ("fixed", "float"):
        ours = partial(run, datapath.graph, ports, engine=engine, record=["output"])
        rival = partial(c_loop(datapath.design, datapath.model, engine), ports["u"], ports["d"])
        np.testing.assert_allclose(
            ours()["output"], rival(), rtol=0, atol=1e-6 * (engine == "float")
        )
        seconds, theirs = best_times(ours, rival)
        job = f"Focused net learning in {engine}, K = {order}, {hidden} units, 500,000 samples"
        yield Row(job, seconds, "the same loop in C", theirs)


def measure(trained: str | None = None) -> Iterator[Row]:
    yield _msdnn(complete(gammahw.load_design(trained)) if trained else _untrained_digits())
    for order, hidden in ((4, 8), (7, 20)):
        yield from _online(order, hidden)


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row)
