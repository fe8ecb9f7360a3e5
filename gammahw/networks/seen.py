"""Which sequences a model has learned from, so that none of them is later scored as a test.

A drawn test set moves when the data gains or loses a sequence, or when its fraction changes.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats
from gammahw.design.model import Model
from gammahw.errors import InputError
from gammahw.networks.examples import Dataset, Examples

_SAME = 1e-9
"""Marks are compared loosely, since another machine's front end rounds differently."""


def having_seen(model: Model, data: Dataset) -> Model:
    """The model with marks of the training and validation sequences, less any that `test` has."""
    if data.signal:
        return model
    marks = np.concatenate([_marks(model, data.train), _marks(model, data.validation)])
    marks = marks[~_among(marks, np.sort(_marks(model, data.test)))]
    return replace(model, seen=np.union1d(model.seen, marks))


def without_seen(data: Dataset, model: Model) -> Dataset:
    """The data, less those test sequences that the model has learned from."""
    if data.signal or not (seen := _among(_marks(model, data.test), model.seen)).any():
        return data
    if seen.all():
        raise InputError(
            f"the model was trained on all {len(seen):,} sequences of this test set: "
            "give the data that `train` had, or new data"
        )
    note = (
        f"{seen.sum():,} of the test set's {len(seen):,} sequences are left out, because the model "
        "was trained on them."
    )
    return replace(data, test=data.test[~seen], notes=(*data.notes, note))


def _marks(model: Model, examples: Examples) -> Floats:
    """One number for each sequence: its projection on a fixed direction."""
    frames = model.input.apply(examples.inputs)
    frames[~examples.mask(frames)] = 0
    _, width, channels = frames.shape
    direction = np.cos(np.arange(1.0, width * channels + 1) ** 1.5)
    return frames.reshape(len(frames), -1) @ direction / np.sqrt(examples.lengths * channels)


def _among(marks: Floats, ascending: Floats) -> NDArray[np.bool_]:
    return np.searchsorted(ascending, marks - _SAME) < np.searchsorted(ascending, marks + _SAME)
