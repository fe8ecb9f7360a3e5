"""`gammahw init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common


def command(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Where to write; design.toml if left out."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="The same as FILE.")
    ] = None,
    order: Annotated[int, typer.Option(metavar="K", help="The number of stages.")] = 4,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Write a commented design to start from.

    With --input, its steps and formats are derived from that signal.
    """
    from gammahw.commands.init import init

    if file and output:
        raise typer.BadParameter("name the file once: as FILE, or with -o")
    path = file or output or Path("design.toml")
    design = init(
        path,
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
        order=order,
        force=force,
    )
    written = path / design.origin.name if path.is_dir() and design.origin else path
    print(f"Wrote {written}. Check it with: gammahw verify {shlex.quote(str(written))} -o out/")
