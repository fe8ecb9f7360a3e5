"""Output folders, in which a run replaces only what gammahw wrote and nobody has changed since.

A folder's `report.json` is the record of that. Its `files` are those of the last run. Its `digests`
have the SHA-256 of each of them, and of those that earlier runs left. Its `seal` is the digest of
the rest of itself. A subfolder may have a record too, so that another run can write there.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from gammahw.errors import InputError
from gammahw.files import (
    Content,
    PathLike,
    read_text,
    refuse_overwrite,
    require_writable,
    write_files,
)
from gammahw.unfinished import indivisible

RECORD = "report.json"
FIGURES = "figures"
STALE = ".stale"
_MOST_NAMED = 4


@dataclass(frozen=True)
class _Record:
    """What `report.json` says of its folder. Release 0.1.0 gave no digests: those are None."""

    kind: str = ""
    files: Collection[str] = ()
    digests: Mapping[str, str | None] = field(default_factory=dict)
    edited: bool = False


class OutputFolder:
    """A folder that a run writes into.

    Args:
        path: The folder, which need not exist.
        inputs: Files that the run reads. None is replaced or moved, even with `force`.
        force: Replace any other file in the way.
        adopted: Names that count as gammahw's own if the folder has no record.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        inputs: Iterable[PathLike] = (),
        force: bool = False,
        adopted: Iterable[str] = (),
    ) -> None:
        self.path, self._force = Path(path), force
        self._inputs = [Path(source) for source in inputs if Path(source).exists()]
        self._record = _read_record(self.path) or _Record(digests=dict.fromkeys(adopted))

    def require_free(self, names: Iterable[str], patterns: Iterable[str] = ()) -> None:
        """Refuse the folder before the work starts, if writing there would lose a file.

        Args:
            names: Files that the run will write, beside its record.
            patterns: Glob patterns for further files that it may write.

        Raises:
            InputError: The folder cannot be written, or a file is in the way.
        """
        require_writable(self.path)
        certain = [*names, RECORD]
        self._read_subfolders(certain)
        refuse_overwrite([self.path / name for name in certain], self._inputs)
        possible = [path for pattern in patterns for path in sorted(self.path.glob(pattern))]
        possible += [self.path / name for name in self._record.digests if _is_figure(name)]
        others = [
            path.relative_to(self.path).as_posix()
            for path in possible
            if not _is_among(path, self._inputs)
        ]
        self._refuse_losing([*certain, *others])

    def write(self, files: Mapping[str, Content], report: Mapping[str, Any]) -> list[Path]:
        """Write `files`, and `report` as their record: all or nothing.

        Raises:
            InputError: The folder cannot be written, or a file is in the way.
        """
        self._read_subfolders(files)
        removed, renamed, kept = self._leftovers([*files, RECORD], report["kind"])

        def write_record(staged: Path) -> None:
            # The other files lie beside it by now, and none has been moved into place.
            digests = {name: _digest(staged.parent / name) for name in files}
            differing = [name for name in files if _digest(self.path / name) != digests[name]]
            self._refuse_losing([*differing, RECORD])
            digests |= {new: _digest(self.path / old) for old, new in (kept | renamed).items()}
            _write_record(staged, report, files, digests)

        written = write_files(self.path, {**files, RECORD: write_record}, inputs=self._inputs)
        with indivisible:
            for name in removed:
                (self.path / name).unlink(missing_ok=True)
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):  # it has other files
                        (self.path / parent).rmdir()
            for name, new in renamed.items():
                (self.path / name).replace(self.path / new)
        return written

    def _read_subfolders(self, names: Iterable[str]) -> None:
        """Count as gammahw's own what a subfolder's record vouches for, if this run or the last
        has a record there. A run into that subfolder may have come in between."""
        digests = dict(self._record.digests)
        for name in dict.fromkeys([*names, *digests]):
            inner = name.removesuffix(f"/{RECORD}")
            if inner != name and (record := _read_record(self.path / inner)):
                digests |= {f"{inner}/{file}": digest for file, digest in record.digests.items()}
                if not record.edited:
                    digests[name] = _digest(self.path / name)
        self._record = replace(self._record, digests=digests)

    def _leftovers(
        self, names: Sequence[str], kind: str
    ) -> tuple[list[str], dict[str, str], dict[str, str]]:
        """Unchanged files of earlier runs that this one lacks: to remove, to rename and to keep.

        A run supersedes the last of its own kind. Another kind's files, such as a trained model,
        must neither be lost nor pass as current, so they are marked stale.
        """
        removed: list[str] = []
        renamed: dict[str, str] = {}
        kept: dict[str, str] = {}
        replaced = [self.path / name for name in names if (self.path / name).exists()]
        for name, digest in self._record.digests.items():
            path = self.path / name
            if name in names or not self._is_ours(name) or _is_among(path, replaced):
                continue
            superseded = kind == self._record.kind and name in self._record.files
            if STALE in path.suffixes or any(
                _is_among(each, self._inputs) for each in (path, path.parent)
            ):
                kept[name] = name
            elif _is_figure(name) or (superseded and digest is not None):
                removed.append(name)
            else:
                renamed[name] = self._stale_name(name)
        return removed, renamed, kept

    def _stale_name(self, name: str) -> str:
        """A name that is free, or that of an earlier copy with the same content."""
        names = (f"{name}{STALE}" if n == 1 else f"{name}.{n}{STALE}" for n in count(1))
        return next(
            new
            for new in names
            if not os.path.lexists(self.path / new)
            or _digest(self.path / new) == _digest(self.path / name)
        )

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        if name == RECORD:
            return bool(self._record.kind) and not self._record.edited
        if name not in self._record.digests or not path.is_file():
            return False
        return self._record.digests[name] in (None, _digest(path))

    def _refuse_losing(self, names: Iterable[str]) -> None:
        if self._force:
            return
        present = (name for name in dict.fromkeys(names) if os.path.lexists(self.path / name))
        lost = [name for name in present if not self._is_ours(name)]
        if not lost:
            return
        recorded = {*self._record.digests, *self._record.files}
        described = [
            f"{name} ({'changed since' if name in recorded else 'no record that'} gammahw wrote it)"
            for name in lost[:_MOST_NAMED]
        ]
        if len(lost) > _MOST_NAMED:
            described.append(f"and {len(lost) - _MOST_NAMED} more")
        raise InputError(
            f"writing into {self.path} would replace {', '.join(described)}: "
            "choose another folder, or give --force"
        )


def subfolder(
    name: str, files: Mapping[str, Content], report: Mapping[str, Any]
) -> dict[str, Content]:
    """`files` inside the folder `name`, with `report` as their record, for `OutputFolder.write`."""

    def write_record(staged: Path) -> None:
        _write_record(
            staged, report, files, {each: _digest(staged.parent / each) for each in files}
        )

    return {f"{name}/{each}": text for each, text in {**files, RECORD: write_record}.items()}


def _write_record(
    path: Path, report: Mapping[str, Any], names: Iterable[str], digests: Mapping[str, str]
) -> None:
    record = {**report, "files": sorted([*names, RECORD]), "digests": dict(sorted(digests.items()))}
    text = json.dumps(record | {"seal": _seal(record)}, indent=2, allow_nan=False)
    path.write_bytes(f"{text}\n".encode())


def _read_record(folder: Path) -> _Record | None:
    """None if there is no `report.json`, or if it is damaged or another program's."""
    if not (folder / RECORD).is_file():
        return None
    try:
        report = json.loads(read_text(folder / RECORD, limit=1 << 28))
        kind, files = str(report["kind"]), list(report["files"])
        digests = dict(report.get("digests", dict.fromkeys(files)))
        root = folder.resolve()
        inside = {
            name: digest
            for name, digest in digests.items()
            if name != RECORD and (folder / name).resolve().is_relative_to(root)
        }
        seal = report.pop("seal", None)
        edited = "digests" in report and seal != _seal(report)
    except (ValueError, KeyError, TypeError, RecursionError, OSError):
        return None
    return _Record(kind, files, inside, edited) if "version" in report else None


def _digest(path: Path) -> str:
    """The SHA-256 of a file, or nothing if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seal(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _is_figure(name: str) -> bool:
    return Path(name).parent.name == FIGURES and name.endswith(".png")


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(path.samefile(other) for other in others)
