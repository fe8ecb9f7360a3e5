"""`gammahw firmware`."""

from typing import Annotated

import typer

from gammahw.cli import common

CompilerOption = Annotated[
    str | None,
    typer.Option(metavar="PROGRAM", help="This machine's GCC or Clang, if it is not cc."),
]


def command(
    design: common.DesignArgument,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", help="Samples of the design's signal that open the self-test."),
    ] = None,
    compiler: CompilerOption = None,
    tools: Annotated[bool, typer.Option(help="Compile the code and run its self-test.")] = True,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Write bit-true C99 and its self-test into -o DIR."""
    from gammahw.commands.firmware import file_names, firmware

    common.report(
        lambda: firmware(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            samples=samples,
            compiler=compiler,
            tools=tools,
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired],
        writes=["junit.xml"],
        may_write=file_names(design),
    )
