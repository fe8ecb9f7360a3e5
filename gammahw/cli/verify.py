"""`gammahw verify`."""

from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common


def command(
    design: common.OptionalDesign = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    validate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score the frozen filter on this unseen recording."),
    ] = None,
    validate_desired: common.ValidateDesired = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Compare the circuit and the fixed-point datapath with floating point.

    With no DESIGN it uses an adaptive filter of order 4. What a design leaves out is derived from
    the signal. With no desired signal, an adaptive filter predicts its input.
    """
    from gammahw.commands.verify import verify

    common.report(
        lambda: verify(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            validate=validate,
            validate_desired=validate_desired,
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired, validate, validate_desired],
        may_write=["learned.toml", "learned.npz", "start.npz", "learning.cir"],
    )
