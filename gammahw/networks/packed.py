"""Sequences of any lengths, from each form in which they are given to frames laid end to end."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gammahw.arrays import Bools, Floats, Ints
from gammahw.errors import InputError
from gammahw.networks.units import Array
from gammahw.signals.signal import as_samples

Given = Array | list[Array]
"""One array, or a list of arrays that differ in shape."""


@dataclass(frozen=True, eq=False)
class Packed:
    """Sequences laid end to end: `frames` is shaped (sum of `lengths`, channels).

    `width` is the number of frames in a row of the padded array that they came in, or else the
    longest length.
    """

    frames: Floats
    lengths: Ints
    width: int

    @classmethod
    def of_rows(cls, rows: Floats) -> "Packed":
        """From an array shaped (sequences, frames, channels) that has no padding."""
        count, width, channels = rows.shape
        return cls(rows.reshape(-1, channels), np.full(count, width), width)

    @property
    def channels(self) -> int:
        return int(self.frames.shape[1])


def as_given(values: Any, name: str) -> Given:
    """The values as one array if they make one, or else as an array for each sequence."""
    if getattr(values, "dtype", None) == np.dtype(object):
        values = values.tolist()
    try:
        return np.asarray(values)
    except ValueError:
        pass
    try:
        return [np.atleast_1d(sequence) for sequence in values]
    except ValueError:
        raise InputError(f"a sequence in {name} has frames of different sizes") from None


def packed_inputs(values: Given, lengths: Given | None) -> Packed:
    """The input sequences without their padding.

    `values` is a list of sequences, an array with a row for each, or with `lengths` the sequences
    end to end. A row is padded at its end: past its entry in `lengths`, or else with NaN.
    """
    counts = None if lengths is None else _checked_lengths(lengths)
    if isinstance(values, list):
        packed = _concatenated(values, "inputs")
        if counts is not None and not np.array_equal(counts, packed.lengths):
            raise InputError("lengths differs from the lengths of the inputs: leave it out")
    elif counts is not None and values.ndim in (1, 2) and len(values) == counts.sum():
        packed = Packed(as_samples(values, "inputs").reshape(len(values), -1), counts, counts.max())
    else:
        packed = _without_padding(values, counts)
    if not packed.lengths.all() or not packed.channels:
        raise InputError(f"inputs[{packed.lengths.argmin()}] holds no values")
    if (gaps := np.isnan(packed.frames).any(axis=1)).any():
        sequence = np.searchsorted(packed.lengths.cumsum(), gaps.argmax(), side="right")
        raise InputError(f"inputs[{sequence}] holds NaN")
    return _in_range(packed, "inputs")


def packed_targets(values: Given, inputs: Packed, stride: int, name: str) -> Packed:
    """The targets of each sequence's last frames, at a layer that gives one frame for `stride`.

    `values` has one target for each input frame, for each of the layer's frames or for each
    sequence, in any of the forms of `packed_inputs`.
    """
    lengths, decimated = inputs.lengths, -(-inputs.lengths // stride)
    if isinstance(values, list):
        packed = _concatenated(values, name)
        if not any(np.array_equal(packed.lengths, each) for each in (lengths, decimated)):
            raise _mismatch(packed.lengths, lengths, decimated, name)
    elif values.shape[:1] == lengths.shape:
        packed = _targets_in_rows(as_samples(values, name), inputs, stride, name)
    elif values.ndim in (1, 2) and len(values) in (lengths.sum(), decimated.sum()):
        counts = lengths if len(values) == lengths.sum() else decimated
        packed = Packed(as_samples(values, name).reshape(len(values), -1), counts, counts.max())
    else:
        raise InputError(
            f"{name} has the shape {values.shape}, but there are {len(lengths)} sequences"
        )
    if stride > 1 and np.array_equal(packed.lengths, lengths):
        frames_to_end = np.repeat(lengths.cumsum(), lengths) - np.arange(lengths.sum()) - 1
        packed = Packed(packed.frames[frames_to_end % stride == 0], decimated, decimated.max())
    return _in_range(packed, name)


def first_frames(lengths: Ints, width: int) -> Bools:
    """A mask shaped (sequences, `width`) of the first `lengths` frames in each row."""
    return np.arange(width) < lengths[:, None]


def _checked_lengths(lengths: Given) -> Ints:
    if not isinstance(lengths, list) and lengths.dtype.kind in "iuf":
        in_range = lengths.size and ((lengths >= 1) & (lengths < 2**31)).all()
        if in_range and lengths.size == max(lengths.shape, default=0) and not (lengths % 1).any():
            return lengths.ravel().astype(np.int64)
    raise InputError("lengths should hold a whole number of frames, 1 or more, for each sequence")


def _concatenated(sequences: list[Array], name: str) -> Packed:
    rows = [each[:, None] if each.ndim == 1 else each for each in sequences]
    for index, each in enumerate(rows):
        if each.ndim != 2 or (len(each) and each.shape[1] != rows[0].shape[1]):
            raise InputError(
                f"{name}[{index}] has the shape {sequences[index].shape} and {name}[0] has "
                f"{sequences[0].shape}: each should be (frames, channels), with the same channels"
            )
        if not len(each):
            raise InputError(f"{name}[{index}] holds no values")
    lengths = np.array([len(each) for each in rows])
    return Packed(np.concatenate([as_samples(each, name) for each in rows]), lengths, lengths.max())


def _without_padding(values: Array, lengths: Ints | None) -> Packed:
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(
            f"inputs should be shaped (sequences, frames, channels), not {values.shape}"
        )
    rows = np.atleast_3d(as_samples(values, "inputs"))
    width = rows.shape[1]
    if lengths is None:
        lengths = width - np.isnan(rows[:, ::-1]).all(axis=2).argmin(axis=1)
    elif len(lengths) != len(rows) or lengths.max() > width:
        raise InputError(
            f"lengths names {len(lengths):,} sequences of up to {lengths.max():,} frames, "
            f"{lengths.sum():,} in all, but inputs has the shape {values.shape}"
        )
    if lengths.min() == width:
        return Packed.of_rows(rows)
    kept = first_frames(lengths, width)
    if _is_one_value(rows[~kept[:, ::-1]]) and not _is_one_value(rows[~kept]):
        raise InputError("inputs is padded at the start of each sequence: pad it at the end")
    return Packed(rows[kept], lengths, width)


def _is_one_value(values: Floats) -> bool:
    return bool(np.isnan(values).all() or (values == values.flat[0]).all())


def _targets_in_rows(values: Floats, inputs: Packed, stride: int, name: str) -> Packed:
    width, decimated = inputs.width, -(-inputs.width // stride)
    if values.ndim == 1 or (values.ndim == 2 and values.shape[1] not in (width, decimated)):
        values = values.reshape(len(values), 1, -1)
    values = np.atleast_3d(values)
    if values.ndim > 3 or values.shape[1] not in (1, width, decimated) or not values.size:
        raise InputError(
            f"{name} should have 1, {decimated} or {width} frames, not the shape {values.shape}"
        )
    if values.shape[1] == 1:
        return Packed.of_rows(values)
    lengths = inputs.lengths if values.shape[1] == width else -(-inputs.lengths // stride)
    return Packed(values[first_frames(lengths, values.shape[1])], lengths, values.shape[1])


def _mismatch(found: Ints, lengths: Ints, decimated: Ints, name: str) -> InputError:
    if len(found) != len(lengths):
        return InputError(f"{name} has {len(found)} sequences, but inputs has {len(lengths)}")
    expected = max((lengths, decimated), key=lambda each: np.count_nonzero(each == found))
    index = (found != expected).argmax()
    return InputError(f"{name}[{index}] has {found[index]} frames, not {expected[index]}")


def _in_range(packed: Packed, name: str) -> Packed:
    if (np.abs(packed.frames) > 1e150).any():
        raise InputError(f"{name} holds a value that is infinite or beyond 1e150")
    return packed
