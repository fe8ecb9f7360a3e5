"""`gammahw fit`."""

from typing import Annotated

import typer

from gammahw.cli import common

TargetDb = Annotated[
    float | None,
    typer.Option(
        "--target-db",
        metavar="DB",
        help="The error to reach, in dB of the desired signal's variance, such as -30.",
    ),
]
Memories = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Search only this memory; may be given again."),
]
MaxDelay = Annotated[
    int, typer.Option(metavar="N", help="The longest bulk delay to try, in samples.")
]


def command(
    design: common.OptionalDesign = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    target_db: TargetDb = None,
    memory: Memories = None,
    max_delay: MaxDelay = 1 << 16,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Choose the memory, order and delay that need the fewest multiplications.

    It fits a recording, or the [signal] or [target] of a DESIGN, and judges on held-out samples.
    Without a target it stops where more gains little. DIR/design.toml adapts from zero weights,
    and DIR/learned.toml is frozen at the least-squares weights.
    """
    from gammahw.commands.fit import fit
    from gammahw.studies.structure.template import load_template

    named = load_template(design).input_files() if design else ()
    common.report(
        lambda: fit(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            target_db=target_db,
            memories=memory or (),
            max_delay=max_delay,
        ),
        design=None,  # It may lack [filter], so its files are named here.
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[*named, input, desired],
        writes=["learned.toml"],
    )
