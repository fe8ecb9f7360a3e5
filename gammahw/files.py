"""Reading text, and writing files atomically and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gammahw.errors import InputError

PathLike = str | os.PathLike[str]
Content = str | bytes | Callable[[Path], object]
"""Text, bytes, or a function that writes the file at the path that it is given."""


def read_text(path: PathLike, *, limit: int = 1 << 24) -> str:
    """The UTF-8 text of a file of at most `limit` bytes."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    if len(text) > limit:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes")
    return text


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise if an output is one of the inputs, under any spelling or link."""
    sources = [source for source in map(Path, inputs) if source.exists()]
    for output in map(Path, outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input of this run: choose another output")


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
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        for name, target in zip(files, targets, strict=True):
            (stage / name).replace(target)
    return targets


def write_file(path: PathLike, content: Content, *, inputs: Iterable[PathLike] = ()) -> Path:
    """Write one file, which appears whole or not at all."""
    target = Path(path)
    return write_files(target.parent, {target.name: content}, inputs=inputs)[0]


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, so that moving a file out of it is atomic."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror or error}") from None
