"""A result's report: HTML, Markdown with figures, JSON, and the design that reproduces it."""

import dataclasses
import json
import math
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gammahw.arguments import checked
from gammahw.design import design_text
from gammahw.files import Content, PathLike
from gammahw.folders import OutputFolder, subfolder
from gammahw.forks import in_forks
from gammahw.graph.formats import Format
from gammahw.report.markdown import figure_path, markdown
from gammahw.report.page import Page, Plot
from gammahw.results import Result, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_VERSION = 1
REPORT_FILES = ("report.html", "report.md", "design.toml")
"""What every report has beside `report.json`."""


def build_page(result: Shown) -> Page:
    """The page of a result. Nothing is drawn yet."""
    page: Page = import_module(f"gammahw.report.pages.{result.kind}").build(result)
    if isinstance(result, Result) and result.headline:
        return dataclasses.replace(page, summary=[result.headline, *page.summary])
    return page


@checked
def figures(result: Shown) -> "dict[str, Figure]":
    """The report's Matplotlib figures, drawn anew, by name.

    Args:
        result: What a job returned.
    """
    from gammahw.report.drawing import draw

    return {plot.name: draw(plot) for plot in _plots(build_page(result))}


@checked
def render_html(result: Shown, fragment: bool = False) -> str:
    """The report as self-contained HTML.

    Args:
        result: What a job returned.
        fragment: Give only a part of a page, which can sit in a notebook or in another page.
    """
    from gammahw.report.html import html

    page = build_page(result)
    return html(result, page, _images(page), fragment=fragment)


def render_json(result: Result) -> str:
    """The text of `report.json` for a result that is not saved, and so lists no files."""
    return json.dumps(_report(result) | {"files": []}, indent=2, allow_nan=False) + "\n"


def _report(result: Result) -> dict[str, Any]:
    """The verdict and the data in strict JSON, in which a number that is not finite is null."""
    head: dict[str, Any] = {
        "version": JSON_VERSION,
        "kind": result.kind,
        "verdict": result.verdict,
        "passed": result.passed,
        "complete": result.complete,
        "headline": result.headline,
        "verdict_notes": result.verdict_notes,
        "checks": result.checks,
    }
    data = {key: value for key, value in result.data().items() if key not in head}
    return {key: _plain(value) for key, value in (head | data).items()}


@checked
def write_report(result: Result, folder: PathLike, *, force: bool = False) -> list[Path]:
    """Write the report and its attachments into `folder`, all or nothing, never over an input.

    Args:
        result: What a job returned.
        folder: Where to write. It is made if need be.
        force: Replace files that gammahw did not write, or that were changed since.

    Raises:
        InputError: The folder cannot be written, or a file is in the way.
    """
    folder = Path(folder)
    inputs = (*result.design.input_files(), *result.inputs)
    files = _files(result, folder)
    return OutputFolder(folder, inputs=inputs, force=force).write(files, _report(result))


def _files(result: Result, folder: Path) -> dict[str, Content]:
    """All that is saved beside `report.json`, by relative name."""
    from gammahw.report.html import html

    page = build_page(result)
    images = _images(page)
    files: dict[str, Content] = {
        "report.html": html(result, page, images, fragment=False),
        "report.md": markdown(result, page),
        "design.toml": design_text(result.design, folder),
        **{figure_path(name): image for name, image in images.items()},
        **result.attachments(folder),
    }
    for name, part in result.parts().items():
        files |= subfolder(name, _files(part, folder / name), _report(part))
    return files


def _plots(page: Page) -> list[Plot]:
    return [block for block in page.blocks if isinstance(block, Plot)]


def _images(page: Page) -> dict[str, bytes]:
    if not (plots := _plots(page)):
        return {}
    from gammahw.report.drawing import png

    images = in_forks("Drawing the report", [partial(png, plot) for plot in plots])
    return {plot.name: image for plot, image in zip(plots, images, strict=True)}


def _plain(value: Any) -> Any:
    """The value in JSON's own types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Format | Path):
        return str(value)
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
