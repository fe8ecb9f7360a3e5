"""The data set of a network's design, from wherever it comes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.networks.examples import Dataset
from gammahw.networks.recordings import load_recordings
from gammahw.networks.sequences import dataset_of, load_sequences, storable
from gammahw.networks.series import dataset_of_signal
from gammahw.networks.units import Array
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import load_stimulus

DataLike = SignalLike | Mapping[str, Any]
ARRAYS_FILE = "data.npz"


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`design` names the data, once `attachments` (data given as arrays) lie beside it."""

    design: Design
    dataset: Dataset
    attachments: Mapping[str, Content] = field(default_factory=dict)
    record: tuple[Array, Array] | None = None
    """The whole input and desired signal, if the data is one signal."""


def picks_signals(*desired_and_columns: object) -> bool:
    """Whether a desired signal or a column is given, which a data set of sequences has not."""
    return any(option is not None for option in desired_and_columns)


def holds_sequences(source: DataLike | None, *, npz_is_signal: bool) -> bool:
    """Whether data is a set of sequences, and not one signal. An NPZ can hold either."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Mapping)
    path = Path(source)
    return path.is_dir() or (path.suffix.lower() == ".npz" and not npz_is_signal)


def load_data(
    design: Design,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    known: tuple[str, ...] | None = None,
) -> TrainingData:
    """The design's data, or `input`: a folder of WAVs, an NPZ or its arrays, or a signal.

    With a trained model's `known` labels, or `()` if it has none, sequences are not split.
    """
    network = design.network
    if network is None:
        raise InputError(
            "train needs a design with [network]; `gammahw verify` adapts a [filter]'s weights"
        )
    source = network.data if input is None else input
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and not path.exists():
        raise InputError(f"cannot read {path}: there is no such file or folder")
    if path is None or not path.is_dir():
        if network.front_end is not None and not (path and path.suffix.lower() == ".npz"):
            raise InputError(
                "this network has a front end, for recordings: give --input a folder with "
                "LABEL/*.wav, or with train/LABEL/*.wav beside test/LABEL/*.wav"
            )
        network = network.changed(data=None, front_end=None)

    attachments: Mapping[str, Content] = {}
    record = None
    picked = picks_signals(desired, input_column, desired_column)
    if holds_sequences(source, npz_is_signal=picked):
        if picked:
            raise InputError("a desired signal and columns go with a signal file only")
        if isinstance(source, Mapping):
            dataset = dataset_of(network, source, known)
            arrays: dict[str, Any] = storable(source)
            attachments = {ARRAYS_FILE: lambda file: np.savez(file, **arrays)}
        elif path:
            dataset = (load_recordings if path.is_dir() else load_sequences)(network, path, known)
    elif source is None and not (design.signal.source or design.signal.plant or design.target):
        raise InputError(
            "there is nothing to train on: give --input, or network.data, signal.source or "
            "signal.plant in the design"
        )
    else:
        assert not isinstance(source, Mapping)
        # Training adapts, so with no other desired signal the net predicts, as a filter would.
        adapting = design.updated({"adapt": {}}) if design.adapt is None else design
        stimulus = load_stimulus(
            adapting, source, desired, input_column=input_column, desired_column=desired_column
        )
        assert stimulus.d is not None
        filled = {"signal": stimulus.design.signal, "target": stimulus.design.target}
        design = design.model_copy(update=filled)
        attachments, record = stimulus.attachments(), (stimulus.u, stimulus.d)
        horizon = design.signal.horizon or 0
        dataset = dataset_of_signal(network, stimulus.u, stimulus.d, horizon=horizon)
    design = design.updated({"network": dataset.network.model_dump(exclude_none=True)})
    return TrainingData(design, dataset, attachments, record)
