"""`gammahw rtl`."""

from typing import Annotated

import typer

from gammahw.cli import common

MemoryOption = Annotated[
    bool, typer.Option("--memory", help="The gamma memory alone, without weights or learning.")
]
SimulatorOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="icarus (the default) or verilator.")
]
DeviceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Place and route for ice40-up5k or ecp5.")
]
ClockOption = Annotated[
    str | None, typer.Option(metavar="HZ", help="The device's clock. 12MHz by default.")
]


def command(
    design: common.DesignArgument,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    memory: MemoryOption = False,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", help="Samples of the design's signal that open the vectors."),
    ] = None,
    export: Annotated[
        str, typer.Option(metavar="LIST", help="Formats for the vectors and coefficients.")
    ] = "hex,coe,mif,c,csv,vcd",
    simulator: SimulatorOption = None,
    tools: Annotated[
        bool, typer.Option(help="Simulate, lint and synthesize with the tools that are installed.")
    ] = True,
    device: DeviceOption = None,
    clock: ClockOption = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Write SystemVerilog, a self-checking test bench and golden vectors into -o DIR."""
    from gammahw.commands.rtl import file_patterns, rtl

    exports = export.lower().replace(",", " ").split()
    common.report(
        lambda: rtl(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            memory=memory,
            samples=samples,
            exports=exports,
            simulator=simulator,
            tools=tools,
            device=device,
            clock=clock,
        ),
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[input, desired],
        writes=["junit.xml"],
        may_write=file_patterns(design, memory=memory, exports=exports),
    )
