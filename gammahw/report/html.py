"""A report as one self-contained HTML file."""

from base64 import b64encode
from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from gammahw.report import wording
from gammahw.report.page import Page
from gammahw.results import Result, Shown


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gammahw.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        cell=wording.cell,
        check_row=wording.check_row,
        kind=lambda block: type(block).__name__,
        base64=lambda image: b64encode(image).decode(),
    )
    return environment.get_template("report.html")


def html(result: Shown, page: Page, images: Mapping[str, bytes], *, fragment: bool) -> str:
    """The page with its `images` inside. A `fragment` can sit in a notebook or another page."""
    tone, verdict = wording.verdict(result) if isinstance(result, Result) else ("", "")
    return _template().render(
        page=page,
        checks=result.checks if isinstance(result, Result) else (),
        tone=tone,
        verdict=verdict,
        images=images,
        fragment=fragment,
    )
