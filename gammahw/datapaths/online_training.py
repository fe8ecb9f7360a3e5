"""`method = "online"` in native code: the focused net's own graph, on the float engine."""

import numpy as np

from gammahw.datapaths.focused_net import focused_net
from gammahw.datapaths.network import as_port
from gammahw.design import Design
from gammahw.design.filter import FROZEN, Adapt
from gammahw.design.model import Model, Scaling
from gammahw.design.rtl import Rtl
from gammahw.engines.run import run
from gammahw.networks.descent import Job
from gammahw.networks.examples import Dataset
from gammahw.networks.fit import Method
from gammahw.networks.memory import online_limits


def native_method(dataset: Dataset) -> Method | None:
    """The method for `fit`, or None where its own serves.

    The graph can skip a frame but not a single output, and its steps are powers of two.
    """
    training, targets = dataset.network.training, dataset.train.targets
    if training.method != "online" or set(targets) != {"output"}:
        return None
    unscored = np.isnan(targets["output"])
    whole_frames = np.array_equal(unscored.any(axis=-1), unscored.all(axis=-1))
    shifts = training.rate is None or np.frexp(training.rate)[0] == 0.5
    return _learn if whole_frames and shifts else None


def _learn(job: Job) -> None:
    network, arrays, training = job.network, job.parameters.arrays, job.network.training
    keys: dict[str, object] = {"mu": "off", "weight_step": job.rate}
    if training.learn_mu:
        for name, (low, high) in online_limits(network, arrays, FROZEN).items():
            keys |= {name: "lms", f"{name}_step": job.rate, f"{name}_min": low, f"{name}_max": high}
    adapt = Adapt.model_validate(keys)
    inputs, targets = job.examples.inputs, job.examples.targets["output"]
    scalings = Scaling.identity(inputs.shape[2]), Scaling.identity(targets.shape[2])
    design = Design(network=network, adapt=adapt, rtl=Rtl(freeze=True))
    graph = focused_net(design, Model(network, arrays, *scalings))
    unscored, d = np.isnan(targets[..., 0]), as_port(np.nan_to_num(targets))
    state: dict[str, np.ndarray] = {}
    for _ in range(job.epochs):
        squares = 0.0
        for u, wanted, skip in zip(as_port(inputs), d, unscored, strict=True):
            ports = {"u": u, "d": wanted, "freeze": skip}
            trace = run(graph, ports, engine="float", record=["error"], state=state)
            state = {name: values for name, values in trace.state.items() if name in arrays}
            squares += float(np.sum(trace["error"][~skip] ** 2))
        for name, values in state.items():
            arrays[name][:] = values.reshape(arrays[name].shape)
        if job.report(squares / np.count_nonzero(~np.isnan(targets)) / 2):
            return
