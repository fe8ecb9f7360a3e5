"""`gammahw build`."""

from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common
from gammahw.cli.firmware import CompilerOption
from gammahw.cli.fit import MaxDelay, Memories, TargetDb
from gammahw.cli.optimize import Levels
from gammahw.cli.rtl import ClockOption, DeviceOption


def command(
    design: common.OptionalDesign = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    target_db: TargetDb = None,
    frozen: Annotated[
        bool | None,
        typer.Option(
            "--frozen/--adaptive",
            help="With fixed weights, it needs no desired signal in use. "
            "By default it adapts, unless the design has a target table.",
            show_default=False,
        ),
    ] = None,
    device: DeviceOption = None,
    clock: ClockOption = None,
    memory: Memories = None,
    max_delay: MaxDelay = 1 << 16,
    level: Levels = None,
    validate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A second recording, on which to meet the target too."),
    ] = None,
    validate_desired: common.ValidateDesired = None,
    compiler: CompilerOption = None,
    tools: Annotated[
        bool, typer.Option(help="Try the RTL and the C in the tools that are installed.")
    ] = True,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Go from a recording and an error target to verified RTL and C.

    It runs fit, optimize, verify, rtl and firmware in a row, and gives one verdict. Each step
    leaves its files in a folder of its name in -o DIR, from which the next can be run alone.
    """
    from gammahw.commands.build import STEPS, build, file_patterns
    from gammahw.commands.optimize import LEVELS
    from gammahw.folders import RECORD
    from gammahw.report.write import REPORT_FILES
    from gammahw.studies.structure.template import load_template

    named = load_template(design).input_files() if design else ()
    common.report(
        lambda: build(
            design,
            input,
            desired,
            input_column=input_column,
            desired_column=desired_column,
            target_db=target_db,
            frozen=frozen,
            device=device,
            clock=clock,
            memories=memory or (),
            max_delay=max_delay,
            levels=level or LEVELS,
            validate=validate,
            validate_desired=validate_desired,
            compiler=compiler,
            tools=tools,
        ),
        design=None,  # It may lack [filter], so its files are named here.
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=[*named, input, desired, validate, validate_desired],
        writes=["junit.xml", *(f"{s}/{name}" for s in STEPS for name in (*REPORT_FILES, RECORD))],
        may_write=file_patterns(design),
    )
