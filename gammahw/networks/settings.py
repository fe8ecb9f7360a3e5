"""The training settings that a design leaves out, chosen from its data."""

import math
from typing import Any

from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks.examples import Dataset

_ADAM_STEPS = 12_000
_MOST_EPOCHS = 300


def settled(data: Dataset) -> Network:
    """The data's network with every key of `training` that its method uses filled in."""
    network, given = data.network, data.network.training
    labelled = bool(data.labels)
    method = given.method or ("adam" if labelled or given.smoothing else "lbfgs")
    chosen: dict[str, Any] = {"method": method, "epochs": 100, "decay": 0.0, "stop_after": 4}
    if method == "adam":
        sequences = data.train.inputs.shape[1] // 64 if data.signal else len(data.train)
        batches = math.ceil(max(sequences, 1) / given.batch)
        # The falling rate does the settling, and batches make the validation loss rise by chance.
        chosen |= {"epochs": min(max(_ADAM_STEPS // batches, 5), _MOST_EPOCHS), "stop_after": 0}
        chosen |= {"rate": 0.01, "decay": 0.15 if labelled else 0.0}
    elif method != "lbfgs":
        chosen["rate"] = 0.1 if method == "sgd" else 2.0**-6
    # The error has local minima in μ, and the nets that L-BFGS trains are cheap to train twice.
    chosen["starts"] = 2 if method == "lbfgs" and network.kind != "msdnn" else 1
    in_batches = method in ("adam", "sgd")
    chosen["augment"] = in_batches and network.front_end is not None
    training = given.model_copy(update=chosen | given.model_dump(exclude_none=True))

    if training.augment and (data.train.targets or not in_batches):
        raise InputError('augment is for labels without targets, and method "adam" or "sgd"')
    if method == "online" and (network.kind != "focused" or labelled or training.decay):
        raise InputError('method = "online" is for a focused net with targets, and has no decay')
    if training.smoothing and network.kind != "msdnn":
        raise InputError("smoothing belongs to an MSDNN")
    has_mu = any(name.endswith(".mu") for name in network.shapes())
    if has_mu and training.learn_mu and not training.mu_min <= network.mu <= training.mu_max:
        raise InputError(
            f"network.mu = {network.mu} starts outside network.training.mu_min = "
            f"{training.mu_min} and mu_max = {training.mu_max}"
        )
    return network.changed(training=training)
