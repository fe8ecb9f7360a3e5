"""A report as Markdown, with its figures in files beside it."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from gammahw.folders import FIGURES
from gammahw.report import wording
from gammahw.report.page import Block, Code, Heading, Link, Page, Plot, Table, Text
from gammahw.results import Result

# An underscore inside a word starts no emphasis, so names such as mu_step stay readable.
_MARKUP = re.compile(r"[\\`*\[\]#|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|^[-+=>]|:(?=//)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def figure_path(name: str) -> str:
    """Where a plot's file lies in the report's folder."""
    return f"{FIGURES}/{name}.png"


def escape(text: str) -> str:
    """Text on one line that Markdown shows as it is."""
    plain = _MARKUP.sub(r"\\\g<0>", " ".join(text.split())).replace("<", "&lt;")
    return _LIST_NUMBER.sub(r"\1\\\2", plain)


def markdown(result: Result, page: Page) -> str:
    """The verdict, the checks with their advice, and then the page."""
    parts = [f"# {escape(page.title)}", f"**{escape(wording.verdict(result)[1])}**"]
    if result.checks:
        rows = ([*wording.check_row(check), check.detail] for check in result.checks)
        parts.append(_table(["Check", "Status", "Value", "Limit", "Finding"], rows))
    parts += [
        f"**What to change ({escape(check.name)}):** {escape(check.advice)}"
        for check in result.checks
        if check.advice
    ]
    parts.append("\n".join(f"- {escape(line)}" for line in page.summary))
    parts += map(_block, page.blocks)
    return "\n\n".join(filter(None, parts)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {escape(text)}"
        case Text(text):
            return escape(text)
        case Link(text, folder):
            return f"[{escape(text)}]({quote(folder)}/report.md)"
        case Code(text):
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
            return f"{fence}text\n{text.rstrip()}\n{fence}"
        case Table(header, rows):
            return _table(header, rows)
        case Plot(name, caption):
            return f"![{escape(name)}]({quote(figure_path(name))})\n\n{escape(caption)}"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(row: Sequence[object]) -> str:
        # A cell starts no list, so a leading minus sign needs no backslash.
        cells = (re.sub(r"^\\-", "-", escape(wording.cell(value))) for value in row)
        return f"| {' | '.join(cells)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
