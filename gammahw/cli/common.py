"""The options that commands share, and the course of every command that reports.

Command modules import only Typer and this module at their top, so that `--help` is quick.
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from gammahw.results import Result

EXIT_STATUS = {"PASSED": 0, "FAILED": 1, "INCOMPLETE": 3}

DesignArgument = Annotated[Path, typer.Argument(metavar="DESIGN", help="A design file (TOML).")]
OptionalDesign = Annotated[
    Path | None, typer.Argument(metavar="[DESIGN]", help="A design file (TOML).")
]
InputOption = Annotated[
    Path | None,
    typer.Option("--input", metavar="FILE", help="The input signal: WAV, CSV, TSV or NPY."),
]
DesiredOption = Annotated[
    Path | None,
    typer.Option("--desired", metavar="FILE", help="The signal that the output should follow."),
]
InputColumn = Annotated[
    str | None,
    typer.Option(
        "--input-column", metavar="NAME", help="The input's header, or its channel from 1."
    ),
]
DesiredColumn = Annotated[
    str | None,
    typer.Option("--desired-column", metavar="NAME", help="The same for the desired signal."),
]
ValidateDesired = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Its desired signal, if that is in a file of its own."),
]
OutputFolder = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="DIR", help="Write the report into this folder."),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print report.json alone on standard output.")
]
ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Replace files in DIR that are yours, or that you changed."),
]
StrictOption = Annotated[
    bool, typer.Option("--strict", help="Exit with 1, not 3, if the verdict is INCOMPLETE.")
]


def report(
    job: "Callable[[], Result]",
    *,
    design: Path | None,
    output: Path | None,
    json: bool,
    strict: bool,
    force: bool,
    inputs: Iterable[Path | None] = (),
    writes: Iterable[str] = (),
    may_write: Iterable[str] = (),
) -> NoReturn:
    """Run `job`, write its report into `output` if given, print it, and exit with its status.

    Before the work starts, `output` is refused if it cannot be written, or if the report or one
    of the further files in `writes` would replace the design, a file that it names, or `inputs`.
    Without `force` it is also refused if one of those, or a file that matches a glob pattern in
    `may_write`, is not gammahw's own.
    """
    from gammahw import folders
    from gammahw.background import in_background
    from gammahw.design import load_design
    from gammahw.files import read_text
    from gammahw.report.write import REPORT_FILES, render_json, write_report

    if output is not None:
        named = load_design(design).input_files() if design else ()
        folder = folders.OutputFolder(output, inputs=[*named, *filter(None, inputs)], force=force)
        folder.require_free([*REPORT_FILES, *writes], may_write)
    if output is None:
        result = job()
    else:
        with in_background("Loading Matplotlib", partial(import_module, "gammahw.report.drawing")):
            result = job()
        write_report(result, output, force=force)
    if json:
        text = read_text(output / "report.json", limit=1 << 30) if output else render_json(result)
        print(text, end="")
    else:
        from gammahw.report.terminal import print_summary

        print_summary(result)
        print(f"Report: {output / 'report.html'}" if output else "Add -o DIR for the full report.")
    status = EXIT_STATUS[result.verdict]
    if strict and result.verdict == "INCOMPLETE":
        print("--strict: an incomplete verdict counts as a failure", file=sys.stderr)
        status = EXIT_STATUS["FAILED"]
    sys.stdout.flush()
    raise typer.Exit(status)
