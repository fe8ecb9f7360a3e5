"""`gammahw sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common


def command(
    design: common.DesignArgument,
    axes: Annotated[
        list[str],
        typer.Option(
            "--set",
            metavar="KEY=VALUES",
            help="A key and its values: A,B,C or a range such as UQ1.10..20. Repeat for a grid.",
        ),
    ],
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Repeat each point with the seeds 1 to N.")
    ] = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="Keep the results here, and resume from here."
        ),
    ] = None,
    force: common.ForceOption = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Run a grid over any design keys, for a table of loss and cost.

    Without -o the table is printed as CSV. With it, an interrupted sweep resumes.
    """
    from gammahw.commands.sweep import sweep
    from gammahw.studies.sweep.grid import parse_axes

    result = sweep(
        design,
        parse_axes(axes),
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
        seeds=seeds,
        output=output,
        force=force,
        scheduler=scheduler,
    )
    if output is None:
        print(result.csv(), end="")
        return
    resumed = f", {result.resumed:,} of them from an earlier run" if result.resumed else ""
    print(f"{result.rows:,} rows{resumed}: {output / 'results.csv'}")
    if unlearned := int((~result["learns"]).sum()):
        print(f"In {unlearned:,} of them float learns nothing, so any format would pass.")
