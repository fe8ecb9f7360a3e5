"""Running any deck in ngspice, whose exit status of 0 proves nothing."""

import re
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from gammahw import progress
from gammahw.analog.spice.raw import RawPlot, read_raw
from gammahw.design.analog import Dialect
from gammahw.errors import ToolError
from gammahw.files import write_files
from gammahw.tools import find_tool, install_hint, require_room, run_tool
from gammahw.unfinished import scratch_folder

T = TypeVar("T")

_BEHAVIOURS = {"pspice": "ps", "ltspice": "ltps"}
_COMPLAINT = re.compile(
    r"error|too small|singular|cannot|can't|could not|unknown|unable|abort|fatal|no such|failed",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Deck:
    """A deck's text, with the files that it names. Those have lower-case, relative names."""

    text: str
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    dialect: Dialect = "spice"


def dialect_flags(dialect: Dialect) -> list[str]:
    """What ngspice's command line needs to read included files of that dialect."""
    return ["-D", f"ngbehavior={_BEHAVIOURS[dialect]}"] if dialect in _BEHAVIOURS else []


def missing_ngspice() -> str | None:
    """None if ngspice can run, and else a sentence with the command that installs it."""
    if find_tool("ngspice"):
        return None
    return f"ngspice is not installed; install it with: {install_hint('ngspice')}"


def run_deck(deck: Deck, read: Callable[[list[RawPlot]], T], *, timeout: float = 120.0) -> T:
    """Run a deck in a scratch folder, and return what `read` makes of its plots.

    Args:
        deck: The deck.
        read: Raises `ToolError` if the plots are not what it asked for.
        timeout: In seconds.

    Raises:
        ToolError: If ngspice is missing or fails. The folder is then kept, and the error gives
            ngspice's reason and the path of the deck.
    """
    if missing := missing_ngspice():
        raise ToolError(missing)
    log = ""
    with scratch_folder("gammahw-ngspice-") as folder:
        write_files(folder, {**deck.files, "deck.cir": deck.text})
        try:
            with progress.task("Running ngspice"):
                flags = dialect_flags(deck.dialect)
                command = ["ngspice", "-b", "-n", *flags, "-r", "out.raw", "deck.cir"]
                done = run_tool(command, folder=folder, timeout=timeout)
            log = done.stdout
            if done.returncode < 0:
                raise ToolError(f"it was stopped: {signal.strsignal(-done.returncode)}")
            if done.returncode != 0:
                raise ToolError(f"it ended with status {done.returncode}")
            plots = read_raw(folder / "out.raw")
            if not any(len(vector) for plot in plots for vector in plot.vectors.values()):
                raise ToolError("it simulated nothing")
            return read(plots)
        except ToolError as error:
            require_room(folder, "ngspice")
            (folder / "out.raw").unlink(missing_ok=True)
            (folder / "ngspice.log").write_text(log, encoding="utf-8")
            kept = folder.rename(f"{folder}-failed")
            raise ToolError(
                f"the ngspice run failed: {error}{_reason(log)}\n"
                f"The deck is kept at {kept}/deck.cir"
            ) from None


def find_plots(plots: list[RawPlot], name: str) -> list[RawPlot]:
    """The plots, at least one, whose name starts with `name`."""
    found = [plot for plot in plots if plot.name.lower().startswith(name.lower())]
    if not found:
        raise ToolError(f"it ran no {name} analysis")
    return found


def _reason(log: str) -> str:
    """ngspice's first complaints. One that ends in a colon goes on in the next two lines."""
    lines = [line.strip()[:200] for line in log.splitlines() if line.strip()]
    said: dict[str, None] = {}
    for index, line in enumerate(lines):
        if _COMPLAINT.search(line) and not line.startswith("Circuit:"):
            said |= dict.fromkeys(lines[index : index + (3 if line.endswith(":") else 1)])
    # Its many attempts at an operating point say least, so they come last.
    ranked = sorted(said, key=lambda line: "gmin" in line or "stepping" in line)
    return "".join(f"\n  ngspice: {line}" for line in ranked[:6])
