"""`gammahw check`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

import typer

from gammahw.cli import common
from gammahw.cli.rtl import MemoryOption, SimulatorOption
from gammahw.errors import InputError

if TYPE_CHECKING:
    from gammahw.results import Result

_T = TypeVar("_T")


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


NetlistOption = Annotated[Path | None, _option("FILE", "Your SPICE subcircuit.")]
TopOption = Annotated[str | None, _option("NAME", "The module or subcircuit to test.")]
PortOption = Annotated[
    list[str] | None, _option("OURS=YOURS", "Your name for a port, column or pin.")
]
TieOption = Annotated[
    list[str] | None,
    _option(
        "NAME=VALUE", "Hold an input at a code, or a pin at a voltage, or at a current as 3nA."
    ),
]
BiasOption = Annotated[float, _option("VOLTS", "The level that a subcircuit's signals ride on.")]
DialectOption = Annotated[
    str | None, _option("NAME", "That of the SPICE file: spice, pspice or ltspice.")
]


def command(
    design: common.DesignArgument,
    more: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Further RTL or trace files.")
    ] = None,
    rtl: Annotated[list[Path] | None, _option("FILE...", "Your Verilog or SystemVerilog.")] = None,
    trace: Annotated[
        list[Path] | None, _option("FILE...", "A captured trace: CSV, VCD, or hex files.")
    ] = None,
    netlist: NetlistOption = None,
    top: TopOption = None,
    port: PortOption = None,
    tie: TieOption = None,
    latency: Annotated[
        int | None, _option("N", "Clocks from a sample to its row, if there is no out_valid.")
    ] = None,
    reset_low: Annotated[
        bool, typer.Option("--reset-low", help="The reset is active low.")
    ] = False,
    parameter: Annotated[list[str] | None, _option("NAME=N", "A parameter of the module.")] = None,
    define: Annotated[list[str] | None, _option("NAME=TEXT", "A macro.")] = None,
    include: Annotated[list[Path] | None, _option("DIR", "A folder of included files.")] = None,
    simulator: SimulatorOption = None,
    timeout: Annotated[float, _option("SECONDS", "For the simulation; 600 by default.")] = 600.0,
    waive: Annotated[
        list[str] | None, _option("POINT", "Accept a cover point, or a signal's, untested.")
    ] = None,
    numbers: Annotated[
        str | None, _option("KIND", "What a trace holds: codes, values or hex.")
    ] = None,
    golden: Annotated[
        bool, typer.Option("--golden", help="The trace answers the golden vectors.")
    ] = False,
    bias: BiasOption = 0.0,
    dialect: DialectOption = None,
    corner: Annotated[
        str | None, _option("NAME", "The section of its process's library, as ss or tt_mm.")
    ] = None,
    seed: Annotated[
        int | None, _option("N", "That of its random parameters; 1 by default.")
    ] = None,
    memory: MemoryOption = False,
    samples: Annotated[int | None, _option("N", "Samples of the design's signal to use.")] = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
    junit: Annotated[Path | None, _option("FILE", "Write the verdict as JUnit XML.")] = None,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Compare your RTL, a captured trace or your SPICE subcircuit with the model.

    On a mismatch it gives the first sample and signal, both values, and the likely cause.
    """
    from gammahw.commands.check import check
    from gammahw.files import refuse_overwrite, require_writable, write_file
    from gammahw.folders import RECORD
    from gammahw.hwverify.junit import junit_xml
    from gammahw.report.write import REPORT_FILES

    if more and not (rtl or trace):
        raise InputError(f"what is {more[0]}? Put --rtl, --trace or --netlist before it")
    sources = [
        design,
        *filter(None, (input, desired, netlist)),
        *(rtl or trace or ()),
        *(more or ()),
    ]
    refuse_overwrite(filter(None, [junit]), sources)
    if junit:
        require_writable(junit.parent)
        reserved = [(output / name).resolve() for name in (*REPORT_FILES, RECORD) if output]
        if junit.resolve() in reserved:
            raise InputError(f"{junit} is a file of the report: give --junit another name")

    def job() -> "Result":
        result = check(
            design,
            input,
            desired,
            rtl=rtl and [*rtl, *(more or ())],
            trace=trace and [*trace, *(more or ())],
            netlist=netlist,
            input_column=input_column,
            desired_column=desired_column,
            top=top,
            ports=pairs_of("--port", port, str),
            ties=pairs_of("--tie", tie, number_or_text),
            latency=latency,
            samples=samples,
            memory=memory,
            reset_low=reset_low,
            parameters=pairs_of("--parameter", parameter, int),
            defines=pairs_of("--define", [d if "=" in d else f"{d}=1" for d in define or ()], str),
            includes=include or (),
            simulator=simulator,
            timeout=timeout,
            waive=waive or (),
            numbers=numbers,
            golden=golden,
            bias=bias,
            dialect=cast(Any, dialect),
            corner=corner,
            seed=seed,
        )
        if junit:
            read = (*result.inputs, *result.design.input_files())
            write_file(junit, junit_xml(result), inputs=read)
        return result

    common.report(
        job,
        design=design,
        output=output,
        json=json,
        strict=strict,
        force=force,
        inputs=sources,
        writes=["junit.xml"],
    )


def number_or_text(text: str) -> float | str:
    """Anything but a whole number is left as text, as it may have a unit."""
    try:
        return int(text, 0)
    except ValueError:
        return text


def pairs_of(option: str, items: list[str] | None, convert: Callable[[str], _T]) -> dict[str, _T]:
    pairs: dict[str, _T] = {}
    for item in items or ():
        name, equals, value = map(str.strip, item.partition("="))
        if not (name and equals) or name in pairs:
            raise InputError(f"{option} takes NAME=VALUE, once for each name, not {item!r}")
        try:
            pairs[name] = convert(value)
        except ValueError:
            raise InputError(f"{option} {name}: {value!r} is not a number that fits") from None
    return pairs
