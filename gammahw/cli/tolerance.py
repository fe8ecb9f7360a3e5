"""`gammahw tolerance`."""

from typing import Annotated, Any, cast

import typer

from gammahw.cli import check, common


def command(
    design: common.DesignArgument,
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many circuits to draw: 2000, or 200 in ngspice."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of the draws.")] = None,
    export: Annotated[
        list[int] | None,
        typer.Option(metavar="TRIAL", help="Add this trial's deck to the report; may be repeated."),
    ] = None,
    netlist: check.NetlistOption = None,
    top: check.TopOption = None,
    port: check.PortOption = None,
    tie: check.TieOption = None,
    bias: check.BiasOption = 0.0,
    dialect: check.DialectOption = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Monte Carlo, corners and temperature: the yield of the circuit, or of your subcircuit."""
    from gammahw.commands.tolerance import CORNER_FILE, TRIALS_FILE, tolerance
    from gammahw.errors import InputError

    if export and output is None:
        raise InputError("--export writes into the report's folder: give -o DIR")
    common.report(
        lambda: tolerance(
            design,
            input,
            desired,
            trials=trials,
            seed=seed,
            export=export or (),
            input_column=input_column,
            desired_column=desired_column,
            netlist=netlist,
            top=top,
            ports=check.pairs_of("--port", port, str),
            ties=check.pairs_of("--tie", tie, str),
            bias=bias,
            dialect=cast(Any, dialect),
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired, netlist],
        writes=[TRIALS_FILE],
        may_write=["trial-[0-9]*.cir", CORNER_FILE],
    )
