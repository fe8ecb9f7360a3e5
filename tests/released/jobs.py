"""Small jobs whose files were stored by release 0.1.0, and that can be run again today.

With that release's gammahw on the path, `python -m tests.released.jobs` writes `stored/`.
"""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

import gammahw
from gammahw.design.model import load_model
from gammahw.networks.forward import outputs
from tests.corpus.cases import GAMMA_PLANT, SIXTEEN_BITS
from tests.corpus.signals import labelled_tones, recording, through_gamma_plant, white

STORED = Path(__file__).parent / "stored"

FILTER = {
    "filter": {"order": 2, "mu": 0.5},
    "adapt": {},
    "signal": {"plant": {"mu": 0.4, "weights": [0.1, 0.5, -0.6]}, "snr_db": 30, "samples": 20_000},
}
COMPLETE_FILTER = {
    "filter": {"order": 4, "mu": 0.5, "weights": [0.0] * 5},
    "adapt": {"weight_step": 1.0, "mu_step": 0.0625, "mu_min": 0.0625, "mu_max": 1.0},
    "formats": SIXTEEN_BITS,
    "signal": {"plant": GAMMA_PLANT, "rms": 0.15, "snr_db": 40, "samples": 20_000},
}
MEMORY = {
    "filter": {"order": 3, "depth": "10m"},
    "signal": {"source": "step", "samples": 300, "sample_rate": 8000},
}
CLASSIFIER = {
    "network": {"hidden": [4], "smoother": "gamma", "bits": 8, "training": {"epochs": 60}}
}
PREDICTOR = {
    "network": {"kind": "focused", "order": 2, "hidden": [3], "training": {"epochs": 5}},
    "signal": {"source": "mackey-glass", "samples": 1500, "horizon": 1},
}
ONLINE = PREDICTOR | {"adapt": {}}
GRID = {"formats.mu": ["UQ1.9", "UQ1.13", "UQ1.23"], "signal.samples": [10_000, 20_000]}
"""Each length of the signal is a part of its own in the store."""


def tones():
    return labelled_tones(seed=1, sequences=90, frames=8)["input"]


def _verify_a_recording():
    first, second = (recording(white, through_gamma_plant, seed=n, samples=20_000) for n in (1, 2))
    return gammahw.verify(
        {"filter": {"order": 4}, "adapt": {}},
        **first,
        validate=second["input"],
        validate_desired=second["desired"],
    )


JOBS = {
    "verify": lambda: gammahw.verify(FILTER),
    "verify-recording": _verify_a_recording,
    "verify-memory": lambda: gammahw.verify(MEMORY),
    "study": lambda: gammahw.study(FILTER, signals=["mu"], seeds=2, rank=False),
    "optimize": lambda: gammahw.optimize(FILTER, seeds=8, levels=[1]),
    "rtl": lambda: gammahw.rtl(STORED / "verify" / "design.toml"),
    "circuit": lambda: gammahw.circuit(MEMORY),
    "tolerance": lambda: gammahw.tolerance(MEMORY, trials=100),
    "train-classifier": lambda: gammahw.train(CLASSIFIER, tones()),
    "train-predictor": lambda: gammahw.train(PREDICTOR),
    "verify-classifier": lambda: gammahw.verify(
        STORED / "train-classifier" / "learned.toml", validate=STORED / "train-classifier/data.npz"
    ),
    "verify-predictor": lambda: gammahw.verify(STORED / "train-predictor" / "learned.toml"),
    "verify-online": lambda: gammahw.verify(ONLINE),
    "optimize-predictor": lambda: gammahw.optimize(STORED / "train-predictor" / "learned.toml"),
}
KEPT = {
    "verify": ["design.toml", "learned.toml", "report.json"],
    "optimize": ["design.toml"],
    "train-classifier": ["design.toml", "learned.toml", "model.npz", "data.npz"],
    "train-predictor": ["learned.toml", "model.npz"],
    "verify-online": ["design.toml", "start.npz", "learned.toml", "learned.npz"],
}
"""The files in `stored/`, by the job that wrote them."""
SWEEPS = {"sweep": COMPLETE_FILTER, "sweep-derived": FILTER}


def kept_files(suffix):
    names = (f"{job}/{name}" for job, files in KEPT.items() for name in files)
    return [name for name in names if name.endswith(suffix) and not name.endswith("data.npz")]


def report_keys(value, prefix=""):
    """The path of every key in a report, with `[]` for the items of a list.

    The keys below `derived` are left out, since they are the notes on one design.
    """
    if isinstance(value, list):
        return {path for item in value for path in report_keys(item, f"{prefix}[]")}
    if not isinstance(value, dict) or prefix.endswith("/derived"):
        return set()
    paths = {f"{prefix}/{key}": item for key, item in value.items()}
    return set(paths).union(*(report_keys(item, path) for path, item in paths.items()))


def probe(*shape):
    """Values from −1/4 to 1/4 that are the same on every machine and with any NumPy."""
    steps = np.arange(np.prod(shape), dtype=np.int64)
    return ((steps**2 * 7919 + steps * 104_729) % 4099 / 8192 - 0.25).reshape(shape)


def trace_digests(path):
    """A digest of each column of the design's fixed-point trace on the probe."""
    design = gammahw.load_design(path)
    u = probe(2000)
    if design.network and design.network.inputs > 1:
        u = 4 * probe(2000, design.network.inputs)
    elif design.network:
        u = 2 * u + 0.9  # where the Mackey-Glass series lies
    trace = gammahw.simulate(design, u, np.roll(u, 1) if design.adapt else None)
    return {
        name: hashlib.sha256((column + 0.0).astype("<f8").tobytes()).hexdigest()[:16]
        for name, column in trace.items()
    }


def model_outputs(path):
    """The float outputs of a model on the probe, in real units."""
    model = load_model(path)
    inputs = model.input.apply(probe(2, 8, model.network.inputs))
    return model.target.undo(outputs(model.network, model.arrays, inputs))


def _write_json(name, value):
    (STORED / name).write_text(json.dumps(value, indent=0) + "\n", "utf-8")


def main():
    assert not STORED.exists(), "what a release stored is never written again"
    keys = {}
    for job, run in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            run().save(folder)
            keys[job] = sorted(report_keys(json.loads(Path(folder, "report.json").read_bytes())))
            for name in KEPT.get(job, ()):
                (STORED / job).mkdir(parents=True, exist_ok=True)
                shutil.copy(Path(folder, name), STORED / job)
    for name, design in SWEEPS.items():
        gammahw.sweep(design, GRID, output=STORED / name)
    _write_json("report-keys.json", keys)
    _write_json("traces.json", {name: trace_digests(STORED / name) for name in kept_files(".toml")})
    found = {name: model_outputs(STORED / name).tolist() for name in kept_files(".npz")}
    _write_json("outputs.json", found)


if __name__ == "__main__":
    main()
