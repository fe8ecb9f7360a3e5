"""`gammahw study`."""

from typing import Annotated

import typer

from gammahw.cli import common

MaxLoss = Annotated[
    float | None,
    typer.Option(metavar="DB", help="The loss against float to allow. Default: limits.adaptation."),
]
Samples = Annotated[
    int | None,
    typer.Option(metavar="N", help="The length of a run. Default: long enough to show a bias."),
]


def command(
    design: common.DesignArgument,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    max_loss_db: MaxLoss = None,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Sweep only these signals.")
    ] = None,
    rounding: Annotated[
        list[str] | None, typer.Option(metavar="MODE", help="Try only these roundings.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Seeds or segments for each point.")] = 8,
    samples: Samples = None,
    rank: Annotated[
        bool, typer.Option(help="Rank the remedies, gradient forms and sign rules.")
    ] = True,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Find how many bits each signal needs before learning suffers, and why.

    Each signal's fraction bits and rounding are swept with the others wide, beside float runs on
    the same data. The checks say whether the design's own formats are clear of every cliff.
    """
    from gammahw.commands.study import study

    common.report(
        lambda: study(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            max_loss_db=max_loss_db,
            signals=signal or (),
            roundings=rounding or (),
            seeds=seeds,
            samples=samples,
            rank=rank,
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired],
    )
