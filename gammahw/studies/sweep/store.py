"""The folder in which a sweep keeps each finished task, so that it can resume."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design, load_design
from gammahw.errors import InputError
from gammahw.files import read_text, write_file
from gammahw.studies.sweep.grid import Changes
from gammahw.studies.sweep.plan import Plan, hardware_keys

VERSION = 1
MANIFEST = "sweep.json"
_WAY_ON = "choose another folder, or give --force"
_PARTS = "parts/" + "[0-9]" * 6 + ".npz"


class Store:
    """The finished tasks in a folder, with digests of all that they depend on.

    `sweep.json` also keeps the values that were derived, so that a later release, which may derive
    others, goes on with the same. `given` is the digest of the design before any were.

    Attributes:
        adopted: It is a finished sweep of release 0.1.0, of designs that are no longer known.
    """

    def __init__(self, folder: Path, given: str, *, force: bool = False) -> None:
        self._folder, self._given, self._stamp = folder, given, ""
        self._inputs: Sequence[Path] = ()
        self.adopted = False
        manifest = folder / MANIFEST
        self._kept = _manifest(manifest) if manifest.exists() and not force else None
        if self._kept is None and not force and (part := next(folder.glob(_PARTS), None)):
            raise InputError(f"{part} belongs to no sweep, and may be replaced: {_WAY_ON}")

    @property
    def derived(self) -> Mapping[str, Changes]:
        """What was derived for this design when the sweep began."""
        kept = self._kept or {}
        found = kept.get("derived") if kept.get("given") == self._given else None
        return found if isinstance(found, dict) else {}

    def open(self, plan: Plan, grid: str, incomplete: Design, inputs: Sequence[Path]) -> None:
        """Take up the work of this plan, or begin it. `grid` is the digest of its points."""
        identity = {"grid": grid, "signal": plan.signal_digest, "design": plan.design_digest}
        kept, self._inputs, self._stamp = self._kept, inputs, "".join(identity.values())
        other = kept and next((name for name in identity if kept.get(name) != identity[name]), None)
        if kept and other == "design" and "given" not in kept and any(plan.derived.values()):
            if self._adopted(plan, incomplete, "".join(str(kept.get(name)) for name in identity)):
                self.adopted = True
                return
            kept = other = None
        if other:
            raise InputError(f"{self._folder} holds a sweep with another {other}: {_WAY_ON}")
        if kept is None:
            manifest = {
                "version": VERSION,
                **identity,
                "given": self._given,
                "derived": plan.derived,
            }
            write_file(
                self._folder / MANIFEST, json.dumps(manifest, indent=2) + "\n", inputs=inputs
            )

    def _adopted(self, plan: Plan, incomplete: Design, stamp: str) -> bool:
        """Take over a finished sweep of release 0.1.0, which derived other values and kept only a
        digest of them. An unfinished one cannot go on, so its parts are set aside."""
        ours, self._stamp, saved = self._stamp, stamp, self._folder / "design.toml"
        if saved.is_file():
            stored, given = load_design(saved), hardware_keys(incomplete)
            theirs = hardware_keys(stored)
            if not _contains(theirs, given, besides=("depth",)):
                raise InputError(f"{self._folder} holds a sweep with another design: {_WAY_ON}")
            if all(
                self.load(number, part.shape) is not None for number, part in enumerate(plan.parts)
            ):
                plan.original = plan.original.updated(
                    {k: v for k, v in theirs.items() if k != "signal"}
                )
                return True
        self._stamp = ours
        for part in self._folder.glob(_PARTS):
            part.rename(part.with_suffix(".npz.stale"))
        return False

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


def _manifest(path: Path) -> dict[str, Any]:
    try:
        kept = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError):
        kept = None
    if not isinstance(kept, dict) or "version" not in kept:
        raise InputError(f"{path} is not the record of a sweep: {_WAY_ON}")
    if kept["version"] != VERSION:
        raise InputError(
            f"{path} has version {kept['version']!r:.20}, and this gammahw reads {VERSION}: "
            f"{_WAY_ON}"
        )
    return kept


def _contains(whole: Any, part: Any, besides: Sequence[str]) -> bool:
    """Whether nested tables have every key of `part`, with its value."""
    if not isinstance(part, dict):
        return bool(part == (whole.get("format") if isinstance(whole, dict) else whole))
    return isinstance(whole, dict) and all(
        key in besides or _contains(whole.get(key), value, besides) for key, value in part.items()
    )
