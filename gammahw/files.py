"""Reading text, and writing files atomically and never over an input."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from gammahw.errors import InputError
from gammahw.unfinished import indivisible, scratch_folder

PathLike = str | os.PathLike[str]
Content = str | bytes | Callable[[Path], object]
"""Text, bytes, or a function that writes the file at the path that it is given."""

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")


def open_text(path: PathLike, *, sample: int = 1 << 20) -> TextIO:
    """A file in UTF-8, UTF-16 or Windows-1252, opened for reading as text.

    Args:
        path: The file.
        sample: How many bytes from its start decide the encoding. A later byte that does not fit
            reads as U+FFFD.

    Raises:
        InputError: If the file is not text.
        OSError: If it cannot be read.
    """
    import chardet

    file = io.BufferedReader(io.FileIO(path), sample)
    found = chardet.detect(file.peek(), max_bytes=sample, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        file.close()
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return io.TextIOWrapper(file, found["encoding"], errors="replace")


def read_text(path: PathLike, *, limit: int = 1 << 24) -> str:
    """The whole text of a file in UTF-8, UTF-16 or Windows-1252.

    Args:
        path: The file.
        limit: The most characters that it may have.

    Raises:
        InputError: If the file cannot be read, is not text, or is too long.
    """
    try:
        size = min(Path(path).stat().st_size, limit)
        with open_text(path, sample=max(size, 1 << 16)) as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > limit:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes")
    return text


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise if an output is one of the inputs, under any spelling or link."""
    sources = [source for source in map(Path, inputs) if source.exists()]
    for output in map(Path, outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input of this run: choose another output")


def require_writable(folder: PathLike) -> None:
    """Raise unless `folder` can be written, or made. Long work asks this before it starts."""
    nearest = next(p for p in (Path(folder), *Path(folder).absolute().parents) if p.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write into {folder}: {nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write into {folder}: {nearest} is not writable")


def write_files(
    folder: PathLike, files: Mapping[str, Content], *, inputs: Iterable[PathLike] = ()
) -> list[Path]:
    """Write `files`, by relative name, into `folder`. None appears until all are complete."""
    targets = [Path(folder, name) for name in files]
    refuse_overwrite(targets, inputs)
    for target in targets:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {target}: it is not a regular file")
    with _staging(Path(folder)) as stage:
        for name, content in files.items():
            path = stage / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if callable(content):
                content(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        for parent in {target.parent for target in targets}:
            require_writable(parent)
            parent.mkdir(parents=True, exist_ok=True)
        _publish({stage / name: target for name, target in zip(files, targets, strict=True)})
    return targets


def write_file(path: PathLike, content: Content, *, inputs: Iterable[PathLike] = ()) -> Path:
    """Write one file, which appears whole or not at all."""
    target = Path(path)
    return write_files(target.parent, {target.name: content}, inputs=inputs)[0]


def _publish(targets: Mapping[Path, Path]) -> None:
    """Move each staged file to its target. An interrupt waits, lest old and new files be mixed."""
    with indivisible:
        try:
            for staged, target in targets.items():
                staged.replace(target)
        except (KeyboardInterrupt, SystemExit):
            for staged in filter(Path.exists, targets):
                staged.replace(targets[staged])
            raise


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, so that moving a file out of it is atomic."""
    try:
        require_writable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(".partial-", inside=folder) as stage:
            yield stage
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror or error}") from None
