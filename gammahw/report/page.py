"""A report as data. Every string here is plain text, which each renderer escapes.

The verdict and the table of checks come from the result, ahead of these blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Link:
    """A line that leads to another report, in the subfolder `folder` of this one's."""

    text: str
    folder: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Table:
    """Numbers are shown to four significant digits, and None as a dash."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Plot:
    """`draw` fills an empty figure of `size` inches. `name` is its file's name, less `.png`."""

    name: str
    caption: str
    draw: "Callable[[Figure], object]"
    size: tuple[float, float] = (9.0, 3.6)


Block = Heading | Text | Link | Code | Table | Plot


@dataclass(frozen=True)
class Page:
    """`summary` is a few lines of findings, shown under the checks and in the terminal."""

    title: str
    summary: Sequence[str]
    blocks: Sequence[Block]
