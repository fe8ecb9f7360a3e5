"""`gammahw tolerance`."""

from typing import Annotated

import typer

from gammahw.cli import common


def command(
    design: common.DesignArgument,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="How many circuits to draw; by default 2000.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of the draws.")] = None,
    export: Annotated[
        list[int] | None,
        typer.Option(metavar="TRIAL", help="Add this trial's deck to the report; may be repeated."),
    ] = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Monte Carlo over the circuit's parts: yield, envelopes, and the parts that matter most."""
    from gammahw.commands.tolerance import TRIALS_FILE, tolerance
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
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired],
        writes=[TRIALS_FILE],
        may_write=["trial-[0-9]*.cir"],
    )
