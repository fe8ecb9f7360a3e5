"""`gammahw simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common


class Engine(StrEnum):
    FLOAT = "float"
    FIXED = "fixed"
    FXPMATH = "fxpmath"
    ANALOG = "analog"
    NGSPICE = "ngspice"


def command(
    design: common.DesignArgument,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The trace: .csv, .tsv, .npz, .wav or .vcd."
        ),
    ],
    engine: Annotated[
        Engine, typer.Option(case_sensitive=False, help="analog is the built-in circuit solver.")
    ] = Engine.FIXED,
    record: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Keep only this signal: output, error, mu, x, w, x2, u, d, time. May be repeated.",
        ),
    ] = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Run only this many samples.")
    ] = None,
    save_design: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the design, with what was derived."),
    ] = None,
) -> None:
    """Run a design on one engine, and write its trace."""
    from gammahw.commands.options import listed
    from gammahw.commands.simulate import simulate
    from gammahw.design import design_text, load_design
    from gammahw.files import refuse_overwrite, require_writable, write_file
    from gammahw.report.simulation import describe

    given = load_design(design)
    if save_design:
        if save_design.resolve() == output.resolve():
            raise typer.BadParameter("the trace and the design need different files")
        refuse_overwrite([save_design], [*given.input_files(), *filter(None, [input, desired])])
        require_writable(save_design.parent)
    result = simulate(
        given,
        input,
        desired,
        engine=engine.value,
        record=listed(record) if record else None,
        input_column=input_column,
        desired_column=desired_column,
        samples=samples,
        output=output,
    )
    if save_design:
        write_file(save_design, design_text(result.design, save_design.parent))
    print("\n".join(describe(result, engine.value, output)))
