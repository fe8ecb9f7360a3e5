"""Random networks with random formats, and small data sets that train in a moment."""

from functools import cache

import numpy as np

import gammahw
from gammahw.datapaths.network import signal_names
from gammahw.design.model import Model, Scaling
from gammahw.graph.formats import ROUNDINGS, Format
from gammahw.memories import memory_type

ACTIVATIONS = ["tanh", "logistic", "relu", "linear"]


def random_model(network, rng):
    arrays = {
        name: rng.uniform(0.1, 0.9, shape) if name.endswith(".mu") else rng.normal(0, 0.5, shape)
        for name, shape in network.shapes().items()
    }
    if "memory.nu" in arrays:
        arrays["memory.mu"] = rng.uniform(0.3, 0.9, network.inputs)
        arrays["memory.nu"] = rng.uniform(0.2, 0.5, network.inputs)
    return Model(network, arrays, *map(Scaling.identity, (network.inputs, network.outputs)))


def random_net(seed, kind, *, adapt=None, remedies=False, memory="gamma"):
    """A design of any structure, with formats narrow enough to round and overflow, and a model."""
    rng = np.random.default_rng(seed)
    depth = int(rng.integers(1, 4))
    network = {
        "kind": kind,
        "inputs": int(rng.integers(1, 4)),
        "hidden": rng.integers(1, 5, depth - 1).tolist(),
        "outputs": int(rng.integers(1, 3)),
        "activation": rng.choice(ACTIVATIONS, max(depth - 1, 1)).tolist(),
        "output_activation": str(rng.choice(ACTIVATIONS)),
        "bias": bool(rng.random() < 0.7),
    }
    if kind == "msdnn":
        network["fan_in"], network["decimation"] = rng.integers(1, 4, (2, depth)).tolist()
        network["smoother"] = rng.choice(["none", "average", "gamma"], depth).tolist()
    else:
        network["order"] = int(rng.integers(1, 4)) * memory_type(memory).taps_per_stage
        network["memory"] = memory
    design = gammahw.load_design({"network": network} | ({"adapt": adapt} if adapt else {}))
    formats = {}
    for name in signal_names(design.network):
        integer, bits = int(rng.integers(1, 4)), int(rng.integers(5, 11))
        formats[f"formats.{name}"] = {
            "format": str(Format(integer, bits - integer)),
            "rounding": str(rng.choice(ROUNDINGS if remedies else ROUNDINGS[:-1])),
            "overflow": "wrap" if remedies and rng.random() < 0.2 else "saturate",
            "error_feedback": bool(remedies and rng.random() < 0.2),
        }
    return design.updated(formats), random_model(design.network, rng)


def tones(count=240, frames=16):
    """Three labels, each a noisy tone of its own pitch on two channels."""
    rng, labels = np.random.default_rng(3), np.arange(count) % 3
    phase = (0.4 + 0.7 * labels[:, None]) * np.arange(frames) + rng.uniform(0, 7, (count, 1))
    inputs = np.stack([np.sin(phase), np.cos(phase)], axis=2) * 3 + 10
    return {"inputs": inputs + rng.normal(0, 0.8, inputs.shape), "labels": labels}


CLASSIFIER = {"network": {"hidden": [6], "bits": 8, "training": {"epochs": 60, "batch": 32}}}
PREDICTOR = {
    "network": {
        "kind": "focused",
        "order": 3,
        "hidden": [4],
        "training": {"epochs": 8, "starts": 1},
    },
    "signal": {"source": "mackey-glass", "samples": 1500, "horizon": 1},
}
ONLINE = {
    "network": {"kind": "focused", "order": 3, "hidden": [4]},
    "adapt": {},
    "signal": {"source": "mackey-glass", "samples": 8000, "horizon": 1},
}


@cache
def trained(kind):
    return gammahw.train(CLASSIFIER, tones()) if kind == "msdnn" else gammahw.train(PREDICTOR)


def saved(kind, folder):
    """The frozen design of a trained network, with its files in `folder`."""
    for name, content in trained(kind).attachments(folder).items():
        if callable(content):
            content(folder / name)
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return gammahw.load_design(folder / "learned.toml")
