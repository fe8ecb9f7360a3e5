"""Designs as TOML files."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from gammahw.arguments import checked
from gammahw.design.design import Design
from gammahw.errors import InputError
from gammahw.files import PathLike, read_text, write_file

Tables = Mapping[str, Any]
DesignLike = Design | PathLike | Tables


@checked
def load_design(source: DesignLike) -> Design:
    """A design from a TOML file or from nested dictionaries. A `Design` is returned as it is."""
    return design_from(source, lambda tables: tables)


def design_from(source: DesignLike, prepare: Callable[[Tables], Tables]) -> Design:
    """`load_design`, with the tables of a file or of dictionaries put through `prepare` first."""
    if isinstance(source, Design):
        return source
    if isinstance(source, Mapping):
        return Design.from_dict(prepare(source))
    text = read_text(source)
    try:
        return Design.from_dict(prepare(tomllib.loads(text)), origin=Path(source).absolute())
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}{_quoted(text, error)}") from None
    except RecursionError:
        raise InputError(f"{source} nests its tables too deeply") from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def _quoted(text: str, error: Exception) -> str:
    """The line at fault, with the two typing mistakes that most often cause one."""
    match = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(match[1]) - 1].strip() if match else ""
    hint = ' (words go in straight quotes, as "Q1.15", and decimals take a point)'
    return f": {line!r:.80}{hint if '=' in line else ''}" if line else ""


def design_text(design: Design, folder: PathLike) -> str:
    """The design as TOML, for a file in `folder`.

    A path is made relative to that, so that the two can move together, unless they share no folder.
    """
    home = Path(folder).resolve()

    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            near = value.is_relative_to(Path(*home.parts[:2]))
            return (Path(os.path.relpath(value, home)) if near else value).as_posix()
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return value

    return tomli_w.dumps(plain(design.to_dict()))


@checked
def save_design(design: Design, path: PathLike) -> Path:
    """Write a design as TOML, all or nothing, and return the file's path.

    Args:
        design: The design.
        path: The file. One that exists is replaced.

    Raises:
        InputError: The file cannot be written, or is a signal or a model that the design names.
    """
    return write_file(path, design_text(design, Path(path).parent), inputs=design.paths())
