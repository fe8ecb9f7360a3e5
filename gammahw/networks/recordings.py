"""A folder of WAVs as a data set: `LABEL/*.wav`, or `train/LABEL/*.wav` beside `test/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.design.network import Network
from gammahw.design.training import FrontEnd
from gammahw.errors import InputError
from gammahw.networks import examples
from gammahw.networks.examples import PARTS, Dataset, Examples
from gammahw.networks.front_end import log_mel
from gammahw.networks.packed import Packed
from gammahw.signals.signal import Recording
from gammahw.signals.wav import open_wav

MAX_SAMPLES = 1 << 26
"""In one recording, over all of its channels."""

_LAYOUT = "arrange them as LABEL/*.wav, or as train/LABEL/*.wav beside test/LABEL/*.wav"


def load_recordings(
    network: Network, folder: Path, known: tuple[str, ...] | None = None
) -> Dataset:
    """The log-mel frames of every recording. Labels are the folders' names, in sorted order.

    With a trained model's `known` labels, the data is only to be scored: any amount will do.
    """
    parts = _parts(folder)
    labels = known or tuple(parts["train"])
    if len(labels) < 2:
        raise InputError(f"{folder} has WAVs for {len(labels)} label, not two or more: {_LAYOUT}")
    for part, files in parts.items():
        if unknown := [label for label in files if label not in labels]:
            where, owner = (folder, "the model") if known else (f"the {part} folder", "train")
            raise InputError(f"{where} has the label {unknown[0]!r}, but {owner} has not")
    settings = network.front_end or FrontEnd()
    every = [path for files in parts.values() for paths in files.values() for path in paths]
    examples.require_size(len(every) * settings.frames * settings.bands, folder)
    opened = {}
    with progress.task("Opening the recordings", len(every)) as advance:
        for path in every:
            opened[path] = _opened(path)
            advance(1)
    if settings.sample_rate is None:
        rates = (opened[p][0].sample_rate or 0.0 for ps in parts["train"].values() for p in ps)
        settings = settings.model_copy(update={"sample_rate": float(min(rates))})
    network = examples.sized(network, settings.bands, len(labels), data=folder, front_end=settings)

    sets = {}
    with progress.task("Reading the recordings", len(every)) as advance:
        for part, files in parts.items():
            frames, indices = [], []
            for label, paths in files.items():
                frames += [_frames(path, opened[path], settings) for path in paths]
                indices += [labels.index(label)] * len(paths)
                advance(len(paths))
            packed = Packed.of_rows(np.stack(frames))
            sets[part] = Examples.of(packed, network.stride, np.array(indices))
    notes = examples.length_notes(network, np.array([settings.frames]), labelled=True)
    return examples.split(network, sets, labels, notes, draw=known is None)


def read_frames(path: Path, settings: FrontEnd) -> Floats:
    """One recording through the front end."""
    return _frames(path, _opened(path), settings)


def _opened(path: Path) -> list[Recording]:
    with _named(path):
        channels = open_wav(path)
        if not 0 < (count := channels[0].samples * len(channels)) <= MAX_SAMPLES:
            raise InputError(f"it has {count:,} samples, not 1 to {MAX_SAMPLES:,}")
    return channels


def _frames(path: Path, channels: list[Recording], settings: FrontEnd) -> Floats:
    with _named(path):
        samples = np.stack([channel.fetch(0, channel.samples) for channel in channels], axis=1)
        if not (np.abs(samples) < 1e100).all():
            raise InputError("it holds samples that are not finite")
        return log_mel(samples, channels[0].sample_rate or 0.0, settings)


@contextmanager
def _named(path: Path) -> Iterator[None]:
    """Labels often hold files of the same name, so an error gives the whole path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(path.name).lstrip()}") from None


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, less the hidden files that file managers and archivers leave."""
    try:
        return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def _wavs(folder: Path, depth: int = 8) -> list[Path]:
    """The WAVs in a folder and in those below it."""
    found = []
    for path in _entries(folder):
        if path.suffix.lower() in (".wav", ".wave") and not path.is_dir():
            found.append(path)
        elif depth and path.is_dir():
            found += _wavs(path, depth - 1)
    return found


def _labelled(folder: Path) -> dict[str, list[Path]]:
    if loose := _wavs(folder, depth=0):
        raise InputError(f"{loose[0]} is in no label's folder: {_LAYOUT}")
    files = {path.name: _wavs(path) for path in _entries(folder) if path.is_dir()}
    if not any(files.values()):
        raise InputError(f"{folder} holds no WAV files: {_LAYOUT}")
    return {label: paths for label, paths in files.items() if paths}


def _parts(folder: Path) -> dict[str, dict[str, list[Path]]]:
    """The files of each part by label. A label may itself be called `train` or `test`."""
    found = _labelled(folder)
    named = [name for name in found if name.lower() in PARTS]
    if all(path.parent == folder / name for name in named for path in found[name]) and (
        len(named) < len(found)
    ):
        return {"train": found}
    parts = {PARTS[name.lower()]: name for name in named}
    if "train" not in parts or len(parts) < len(found):
        raise InputError(f"{folder} holds the folders {', '.join(found)}: {_LAYOUT}")
    return {part: _labelled(folder / name) for part, name in parts.items()}
