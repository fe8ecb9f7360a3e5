"""`gammahw train`."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common


def command(
    design: common.DesignArgument,
    input: Annotated[
        Path | None,
        typer.Option(
            "--input",
            metavar="PATH",
            help="A folder of WAVs (LABEL/*.wav, or train/LABEL/*.wav beside test/LABEL/*.wav), "
            "an NPZ of sequences, or a signal file.",
        ),
    ] = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    seed: Annotated[int | None, typer.Option(help="Replaces network.training.seed.")] = None,
    start: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Go on from a model or a checkpoint.")
    ] = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Train a network, and report it in float and fixed point."""
    from gammahw.commands.train import MODEL_FILE, TrainResult, train

    checkpoint = None
    if output is not None:  # under a free name, so that an earlier run's is never replaced
        names = (f"checkpoint{f'-{n}' if n > 1 else ''}.npz" for n in count(1))
        checkpoint = next(output / name for name in names if not (output / name).exists())

    def job() -> TrainResult:
        return train(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            seed=seed,
            start=start,
            checkpoint=checkpoint,
        )

    try:
        common.report(
            job,
            design=design,
            output=output,
            json=json,
            strict=strict,
            force=force,
            inputs=[input, desired, start],
            writes=[MODEL_FILE, "learned.toml"],
        )
    except typer.Exit:
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
        raise
    finally:
        if checkpoint is not None and checkpoint.exists():
            print(
                f"The best model so far is {checkpoint}; --start goes on from it.", file=sys.stderr
            )
