"""`gammahw netlist`."""

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gammahw.cli import common


class Analysis(StrEnum):
    TRAN = "tran"
    AC = "ac"
    NOISE = "noise"
    LEARNING = "learning"


class Drive(StrEnum):
    SIGNAL = "signal"
    STEP = "step"
    IMPULSE = "impulse"


def command(
    design: common.DesignArgument,
    analysis: Annotated[
        Analysis, typer.Option(case_sensitive=False, help="What ngspice is to run.")
    ] = Analysis.TRAN,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the deck here; else print it."),
    ] = None,
    stimulus: Annotated[
        Drive | None,
        typer.Option(
            case_sensitive=False,
            help="What drives a tran deck. By default the signal, or a step if none is named.",
        ),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="Use only the signal's most active N samples.")
    ] = None,
    input: common.InputOption = None,
    desired: common.DesiredOption = None,
    input_column: common.InputColumn = None,
    desired_column: common.DesiredColumn = None,
) -> None:
    """Size the circuit, and write a deck that ngspice runs by itself."""
    from gammahw.commands.netlist import netlist
    from gammahw.errors import InputError

    deck = netlist(
        design,
        input,
        desired,
        analysis=analysis.value,
        stimulus=stimulus.value if stimulus else None,
        samples=samples,
        input_column=input_column,
        desired_column=desired_column,
        output=output,
    )
    if output is None:
        if deck.files:
            raise InputError("this deck needs a file beside it: give -o deck.cir")
        sys.stdout.write(deck.text)
        return
    print(*deck.notes, sep="\n")
    for part in deck.parts:
        print(f"  {part.names:<12} {part.shown:<10} {part.kind}")
    print(f"Wrote {output}" + "".join(f", with {name} beside it" for name in deck.files) + ".")
    print(f"Run it with: {shlex.join(['ngspice', '-b', *deck.flags, str(output)])}")
