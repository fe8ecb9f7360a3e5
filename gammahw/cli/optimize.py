"""`gammahw optimize`."""

from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common
from gammahw.cli.study import MaxLoss, Samples

Levels = Annotated[
    list[float] | None,
    typer.Option(metavar="GAIN", help="Levels to pass beside the nominal. Default: 0.5 and 2."),
]


def command(
    design: common.DesignArgument,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    max_loss_db: MaxLoss = None,
    cost: Annotated[
        str, typer.Option(metavar="area|registers", help="Multiplier area, or register bits.")
    ] = "area",
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Count the DSP blocks and logic of ice40-up5k or ecp5."),
    ] = None,
    level: Levels = None,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--try",
            metavar="OPTION",
            help="Also try: gradient, remedies, rules, all, or one such as last-tap.",
        ),
    ] = None,
    saturate: Annotated[
        bool, typer.Option(help="Let the signals that only steer the learning clip.")
    ] = True,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Fresh seeds to confirm on. Default: 60.")
    ] = None,
    samples: Samples = None,
    validate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Confirm on this unseen recording.")
    ] = None,
    validate_desired: common.ValidateDesired = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Find the cheapest word lengths that keep the loss under a limit.

    The limit holds at half and twice the level, and with the plant's μ off by 5%. The result is
    confirmed on data that the search never saw, and written to DIR/design.toml.
    """
    from gammahw.commands.optimize import LEVELS, optimize

    common.report(
        lambda: optimize(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            max_loss_db=max_loss_db,
            cost=cost,
            device=device,
            levels=level or LEVELS,
            options=options or (),
            saturate=saturate,
            seeds=seeds,
            samples=samples,
            validate=validate,
            validate_desired=validate_desired,
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired, validate, validate_desired],
    )
