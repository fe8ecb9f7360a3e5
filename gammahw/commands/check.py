"""`gammahw check`: a user's RTL, captured trace or SPICE subcircuit against the model."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from gammahw.arguments import checked
from gammahw.commands.loading import load_design
from gammahw.commands.options import levels_and_currents
from gammahw.design import DesignLike
from gammahw.design.analog import Dialect
from gammahw.errors import InputError
from gammahw.files import Content, PathLike
from gammahw.hwverify.captured import check_trace
from gammahw.hwverify.junit import junit_xml
from gammahw.hwverify.module import check_module
from gammahw.hwverify.simulators import Sources
from gammahw.hwverify.target import Attach, load_target
from gammahw.hwverify.verdict import Verdict
from gammahw.hwverify.wiring import MAX_LATENCY
from gammahw.results import Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column

if TYPE_CHECKING:
    from gammahw.hwverify.subcircuit import CircuitVerdict

Paths = PathLike | Sequence[PathLike] | None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CheckResult(Result):
    """The outcome of `check`.

    One of `digital` and `analog` is set. `derived` names what the design left open.
    """

    kind: ClassVar[str] = "check"

    digital: Verdict | None = None
    analog: "CircuitVerdict | None" = None
    derived: Mapping[str, str]
    attach: Attach

    def data(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.analog:
            found = self.analog.data()
        if self.digital:
            comparison = self.digital.comparison
            found = {
                "rows": comparison.rows,
                "signals": comparison.signals,
                "mismatch": comparison.first,
                "fault": comparison.fault or None,
                "causes": self.digital.causes,
                "model_values": self.digital.model_values,
                "coverage": self.digital.coverage,
            }
        return found | {"derived": self.derived}

    def attachments(self, folder: Path) -> dict[str, Content]:
        return {"junit.xml": junit_xml(self), **self.attach(folder)}


@checked
def check(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    rtl: Paths = None,
    trace: Paths = None,
    netlist: PathLike | None = None,
    input_column: Column = None,
    desired_column: Column = None,
    top: str | None = None,
    ports: Mapping[str, str] | None = None,
    ties: Mapping[str, float | str] | None = None,
    latency: int | None = None,
    samples: int | None = None,
    memory: bool = False,
    reset_low: bool = False,
    parameters: Mapping[str, int] | None = None,
    defines: Mapping[str, str] | None = None,
    includes: Sequence[PathLike] = (),
    simulator: str | None = None,
    timeout: float = 600.0,
    waive: Sequence[str] = (),
    numbers: str | None = None,
    golden: bool = False,
    bias: float = 0.0,
    dialect: Dialect | None = None,
    corner: str | None = None,
    seed: int | None = None,
) -> CheckResult:
    """Compare a module, a captured trace or a subcircuit with the design's model.

    Give one of `rtl`, `trace` and `netlist`. A mismatch is a failed check, not an exception.

    Args:
        design: A design file, a dictionary or a `Design`. What it leaves out is derived.
        input: The signal, in place of the design's: a path, a `Signal` or an array.
        desired: The signal that the output should follow.
        rtl: Verilog or SystemVerilog files, in the order of compilation.
        trace: Captured files, or a folder of hex files.
        netlist: A SPICE file with a subcircuit.
        input_column: The input's header, or its channel from 1.
        desired_column: The same for the desired signal.
        top: The module or subcircuit to test.
        ports: Your name for each of our ports, columns or pins.
        ties: A code for each further input of a module, or a voltage for each supply pin.
            Text such as "3nA" is a current into a subcircuit's pin.
        latency: Clocks from a sample to its row, if there is no `out_valid`.
        samples: How many samples of the design's signal to use.
        memory: The hardware is the filter's memory alone.
        reset_low: The module's reset is active low.
        parameters: Values for the module's parameters.
        defines: Macros for the compiler.
        includes: Folders of included files.
        simulator: "icarus" or "verilator".
        timeout: Seconds that a simulation may take.
        waive: Cover points that may stay untested, as "SIGNAL: NAME", or a signal for all of its.
        numbers: What a trace holds: "codes", "values" or "hex".
        golden: The trace answers the golden vectors.
        bias: The voltage that a subcircuit's signals ride on.
        dialect: That of the SPICE file. By default "pspice" if it uses what only PSpice has.
        corner: The section of its process's library, in place of the one that it names.
        seed: That of its random parameters; by default 1.

    Raises:
        InputError: A file or an argument cannot be used, or the ports cannot be connected.
        ToolError: The simulator is missing, or ran out of time.
    """
    given = {"rtl": _paths(rtl), "trace": _paths(trace), "netlist": _paths(netlist)}
    if sum(map(bool, given.values())) != 1:
        raise InputError("give one of --rtl FILE..., --trace FILE and --netlist FILE")
    ((kind, paths),) = (item for item in given.items() if item[1])
    uses: dict[str, dict[str, object]] = {
        "rtl netlist": {"top": top, "tie": ties},
        "rtl trace": {"latency": latency, "samples": samples, "memory": memory},
        "rtl": {
            "reset-low": reset_low,
            "parameter": parameters,
            "define": defines,
            "include": includes,
            "simulator": simulator,
            "waive": waive,
        },
        "trace": {"numbers": numbers, "golden": golden},
        "netlist": {"bias": bias, "dialect": dialect, "corner": corner, "seed": seed},
    }
    for kinds, options in uses.items():
        for option in (name for name, value in options.items() if value and kind not in kinds):
            raise InputError(f"--{option} is for --{' and --'.join(kinds.split())}, not --{kind}")
    for path in paths:
        if not (path.is_file() or (kind == "trace" and path.is_dir())):
            raise InputError(
                f"cannot read {path}: {'it is no file' if path.exists() else 'no such file'}"
            )
    if not 0 <= (latency or 0) <= MAX_LATENCY:
        raise InputError(f"--latency must be from 0 to {MAX_LATENCY:,}, not {latency}")
    names = {ours.lower(): theirs for ours, theirs in (ports or {}).items()}
    held, currents = levels_and_currents(ties or {})
    if not (math.isfinite(bias) and 0 < timeout < math.inf):
        raise InputError("--bias and --timeout take finite numbers, the last one positive")

    loaded = load_design(design)
    columns = {"input_column": input_column, "desired_column": desired_column}
    if kind == "netlist":
        from gammahw.analog.fitting.circuit_design import circuit_job
        from gammahw.hwverify.subcircuit import check_subcircuit

        job = circuit_job(loaded, input, desired, **columns)
        found = check_subcircuit(
            job,
            paths[0],
            name=top,
            ports=names,
            supplies=held,
            currents=currents,
            bias=bias,
            dialect=dialect,
            corner=corner,
            seed=seed,
        )
        return CheckResult(
            design=job.design,
            checks=found.checks,
            inputs=(*found.files, *loaded.input_files()),
            analog=found,
            verdict_notes=found.notes,
            derived={},
            attach=lambda _: job.stimulus.attachments(),
        )

    target = load_target(loaded, input, desired, **columns, memory=memory, bus=True)
    if kind == "rtl":
        if currents or any(value % 1 for value in held.values()):
            raise InputError("--tie holds an input of a module at a whole number")
        verdict = check_module(
            target,
            Sources(paths, _paths(includes), defines or {}),
            top=top,
            ports=names,
            ties={pin: int(value) for pin, value in held.items()},
            parameters=parameters or {},
            reset_low=reset_low,
            latency=latency,
            simulator=simulator,
            samples=samples,
            timeout=timeout,
            waive=waive,
        )
    else:
        verdict = check_trace(
            target,
            paths,
            ports=names,
            latency=latency or 0,
            numbers=numbers,
            samples=samples,
            golden=golden,
            input_given=input is not None,
        )
    return CheckResult(
        design=target.design,
        checks=verdict.checks,
        verdict_notes=tuple(verdict.notes),
        inputs=paths,
        digital=verdict,
        derived=target.notes,
        attach=target.attachments,
    )


def _paths(given: Paths) -> tuple[Path, ...]:
    listed = [given] if isinstance(given, str | os.PathLike) else given or ()
    return tuple(Path(path).expanduser() for path in listed)
