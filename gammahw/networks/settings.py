"""The training settings that a design leaves out, chosen from its data."""

import math
from typing import Any

from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks.examples import Dataset
from gammahw.networks.memory import starting_values
from gammahw.networks.series import window_frames

_LBFGS_UP_TO = 50_000
"""Training frames beyond which steps on the whole set cost more than they gain."""
_MOST_EPOCHS = 300


def settled(data: Dataset) -> Network:
    """The data's network with every key of `training` that its method uses filled in."""
    network, given = data.network, data.network.training
    runs, frames, _ = data.train.inputs.shape
    labelled = bool(data.labels)
    large = data.train.lengths.sum() > _LBFGS_UP_TO
    method = given.method or ("adam" if labelled or large or given.smoothing else "lbfgs")
    chosen: dict[str, Any] = {"method": method, "epochs": 100, "decay": 0.0, "stop_after": 4}
    if method == "adam":
        # Enough epochs for a set number of steps, so that a large set does not take much longer.
        steps = 2000 if data.signal else 12_000
        sequences = frames / network.stride / window_frames(network) if data.signal else runs
        epochs = min(max(steps // math.ceil(sequences / given.batch), 3), _MOST_EPOCHS)
        # The falling rate does the settling, and batches make the validation loss rise by chance.
        chosen |= {"epochs": epochs, "stop_after": 0}
        chosen |= {"rate": 0.01, "decay": 0.08 if labelled else 0.0}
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
    if network.kind == "focused":
        starting_values(network)
    if (
        network.poles()
        and training.learn_mu
        and not training.mu_min <= network.mu <= training.mu_max
    ):
        raise InputError(
            f"network.mu = {network.mu} starts outside network.training.mu_min = "
            f"{training.mu_min} and mu_max = {training.mu_max}"
        )
    return network.changed(training=training)
