"""What becomes of a design's `[signal]` table when files or arrays are given beside it."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from gammahw.design import Design
from gammahw.design.signal import Attached
from gammahw.errors import InputError
from gammahw.files import PathLike
from gammahw.signals.signal import Column, Signal

SignalLike = PathLike | Signal | ArrayLike

INPUT_FILE, DESIRED_FILE = Attached("input.npy"), Attached("desired.npy")


def is_path(given: object) -> bool:
    """Whether a signal was given as a file's name."""
    return isinstance(given, str | os.PathLike)


def replaced_keys(
    design: Design,
    input: SignalLike | None,
    desired: SignalLike | None,
    input_column: Column,
    desired_column: Column,
) -> dict[str, Any]:
    """The keys of `[signal]` once the arguments have replaced what they stand for.

    A new input drops what described the old one (rms, samples), and still drives the plant or is
    predicted. Headers name columns of the new file too, and a desired signal that came from the
    old input's file comes from the new one. A new desired signal drops the plant and its noise.
    """
    old = design.signal
    keys = dict(old)
    if input is not None:
        keys["source"] = _place(input, INPUT_FILE)
        if keys["source"] != old.source or not is_path(input):
            keys |= {"rms": None, "samples": None, "input_snr_db": None}
            if not is_path(input):
                keys["column"] = None
            if desired is None and desired_column is None:
                keys |= _following(design, keys["source"])
    if desired is not None or desired_column is not None:
        keys |= {"plant": None, "snr_db": None, "horizon": None}
        if desired is not None:
            keys["desired"] = _place(desired, DESIRED_FILE)
            if not is_path(desired):
                keys["desired_column"] = None
        elif input is not None:
            keys["desired"] = None
    if input_column is not None:
        keys["column"] = input_column
    if desired_column is not None:
        keys["desired_column"] = desired_column
    if keys["desired"] is None and keys["desired_column"] is not None:
        keys["desired"] = keys["source"]
    for role, file, column in (
        ("input", "source", "column"),
        ("desired", "desired", "desired_column"),
    ):
        if keys[column] is not None and not isinstance(keys[file], Path):
            raise InputError(f"the {role} column {keys[column]!r} needs a file: give --{role} FILE")
    if keys["desired"] is not None and keys["source"] is None:
        raise InputError("a desired signal needs the input that caused it: give --input too")
    return keys


def _place(given: Any, attached: Attached) -> Path | Attached:
    return Path(given).expanduser().resolve() if is_path(given) else attached


def _following(design: Design, source: Path | Attached) -> dict[str, Any]:
    """The desired signal of a design whose input alone is replaced."""
    old = design.signal
    if old.desired is None and old.desired_column is None:
        return {}
    if isinstance(source, Path) and old.desired in (None, old.source):
        return {"desired": source}
    if design.adapt is None:
        return {"desired": None, "desired_column": None, "snr_db": None}
    raise InputError(
        f"the design's desired signal, {Path(old.desired or old.source or '').name}, belongs to "
        "its own input: give the one for the new input too (--desired)"
    )
