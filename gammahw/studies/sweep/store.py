"""The folder in which a sweep keeps each finished task, so that it can resume."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.files import read_text, write_file

VERSION = 1
MANIFEST = "sweep.json"
_WAY_ON = "choose another folder, or give --force"
_PARTS = "parts/" + "[0-9]" * 6 + ".npz"


class Store:
    """`identity` has a digest for each thing that the results depend on, by its name."""

    def __init__(
        self,
        folder: Path,
        identity: Mapping[str, str],
        inputs: Sequence[Path],
        *,
        force: bool = False,
    ) -> None:
        self._folder, self._inputs = folder, inputs
        self._stamp = "".join(identity.values())
        manifest = folder / MANIFEST
        if manifest.exists() and not force:
            self._require_same(manifest, identity)
        else:
            if not force and (part := next(folder.glob(_PARTS), None)):
                raise InputError(f"{part} belongs to no sweep, and may be replaced: {_WAY_ON}")
            text = json.dumps({"version": VERSION, **identity}, indent=2) + "\n"
            write_file(manifest, text, inputs=inputs)

    def load(self, number: int, shape: tuple[int, ...]) -> Floats | None:
        """A task's results, or None if they are missing or damaged, and must be made again."""
        try:
            with self._path(number).open("rb") as file, np.load(file) as part:
                values, stamp = part["values"], str(part["stamp"])
        except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile):
            return None
        return values if values.shape == shape and stamp == self._stamp else None

    def save(self, number: int, values: Floats) -> None:
        content = partial(np.savez, values=values, stamp=self._stamp)
        write_file(self._path(number), content, inputs=self._inputs)

    def _path(self, number: int) -> Path:
        return self._folder / "parts" / f"{number:06d}.npz"

    @staticmethod
    def _require_same(manifest: Path, identity: Mapping[str, str]) -> None:
        try:
            kept = json.loads(read_text(manifest))
        except (json.JSONDecodeError, RecursionError):
            kept = None
        if not isinstance(kept, dict) or "version" not in kept:
            raise InputError(f"{manifest} is not the record of a sweep: {_WAY_ON}")
        if kept["version"] != VERSION:
            raise InputError(
                f"{manifest} has version {kept['version']!r:.20}, and this gammahw reads "
                f"{VERSION}: {_WAY_ON}"
            )
        for name, digest in identity.items():
            if kept.get(name) != digest:
                raise InputError(f"{manifest.parent} holds a sweep with another {name}: {_WAY_ON}")
