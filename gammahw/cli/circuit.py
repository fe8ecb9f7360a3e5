"""`gammahw circuit`."""

from gammahw.cli import common


def command(
    design: common.DesignArgument,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """The analog half of verify: parts, schematic, checks, noise and distortion."""
    from gammahw.commands.circuit import BILL_FILE, SCHEMATIC_FILE, circuit

    common.report(
        lambda: circuit(
            design, input, desired, input_column=input_column, desired_column=desired_column
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired],
        writes=[BILL_FILE, SCHEMATIC_FILE],
    )
