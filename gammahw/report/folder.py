"""A report's folder: whether it may be written, and what an earlier report left there."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from gammahw.errors import InputError
from gammahw.files import PathLike, read_text, refuse_overwrite, require_writable

REPORT_FILES = ("report.html", "report.md", "report.json", "design.toml")
STALE = ".stale"


def check_folder(folder: PathLike, inputs: Iterable[PathLike], extra: Iterable[str] = ()) -> None:
    """Raise unless a report, and the `extra` files, can go into `folder` with nothing lost."""
    folder = Path(folder)
    require_writable(folder)
    refuse_overwrite([folder / name for name in (*REPORT_FILES, *extra)], inputs)
    if (folder / "design.toml").exists() and not (folder / "report.json").exists():
        raise InputError(
            f"{folder / 'design.toml'} belongs to no earlier report and would be replaced: "
            "choose another output folder"
        )


def earlier_files(folder: Path) -> list[Path]:
    """The files inside `folder` that the report now there lists as its own."""
    try:
        names = json.loads(read_text(folder / "report.json", limit=1 << 28))["files"]
        paths = [folder / name for name in names]
        return [p for p in paths if p.is_file() and p.resolve().is_relative_to(folder.resolve())]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def retire(earlier: Iterable[Path], keep: Sequence[Path]) -> None:
    """Delete an earlier report's figures, and mark its other files, which may hold edits, stale."""
    present = [path for path in keep if path.exists()]
    for path in earlier:
        if not path.exists() or any(path.samefile(other) for other in present):
            continue
        if path.suffix == ".png":
            path.unlink()
        else:
            path.replace(path.with_name(path.name + STALE))
