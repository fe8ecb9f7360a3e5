"""A report's first screen, for the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gammahw.report import wording
from gammahw.report.write import build_page
from gammahw.results import Result

_COLOURS = {"pass": "green", "fail": "bold red", "not-run": "yellow"}
_PIPED_WIDTH = 1000
"""Lines stay whole in a pipe or a log, where they are searched rather than read."""


def print_summary(result: Result) -> None:
    """Print the findings, the checks with their advice, and last the verdict."""
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    page = build_page(result)
    table = Table.grid(padding=(0, 2))
    for _ in range(4):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in result.checks:
        name, status, value, limit = wording.check_row(check)
        bound = "" if check.limit is None else f"limit {limit}"
        status_text = _plain(status, _COLOURS[check.status])
        table.add_row(_plain(name), status_text, *map(_plain, (value, bound, check.detail)))
    tone, verdict = wording.verdict(result)
    parts: list[list[Text | Table]] = [
        [_plain(page.title, "bold"), *map(_plain, page.summary)],
        [table] if result.checks else [],
        [_plain(f"{check.name}: {check.advice}", "red") for check in result.checks if check.advice],
        [_plain(verdict, f"bold {_COLOURS[tone]}")],
    ]
    with console.capture() as capture:
        for part in filter(None, parts):
            for line in part:
                console.print(line)
            console.print()
    print("\n".join(line.rstrip() for line in capture.get().rstrip().splitlines()))


def _plain(text: str, style: str = "") -> Text:
    """Text that neither Rich nor the terminal takes for a command."""
    return Text("".join(char if char.isprintable() else " " for char in text), style)
