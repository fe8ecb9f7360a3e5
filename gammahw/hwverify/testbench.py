"""The test bench: it checks a module against expected words, or captures what the module gives."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import numpy as np

from gammahw import progress
from gammahw.arrays import Bools
from gammahw.codegen.folding.schedule import clocks_per_sample
from gammahw.codegen.ports import Codes, Hardware
from gammahw.errors import InputError, ToolError
from gammahw.files import write_files
from gammahw.hwverify.simulators import LONG_RUN, Simulator, Sources, compiled
from gammahw.hwverify.vectors import Response, Vectors
from gammahw.hwverify.wiring import Wiring
from gammahw.hwverify.words import digits, hex_text, read_capture
from gammahw.tools import run_tool
from gammahw.unfinished import scratch_folder

PATIENCE = 10_000
"""Clocks that a design may take over one sample."""
FIRST_TRY = 20.0
"""Seconds after which a simulation is looked at, so that one that hangs need not time out."""

_LEAST_STALL = 1.0
"""Seconds without a clock that may be only the machine's load."""
_PREFIX = "gammahw bench: "
_NAME = "gammahw_bench"


@dataclass(frozen=True, eq=False)
class Capture:
    """The rows that a design gave, by port. `unknown` marks X and Z, and `present` the elements
    that were captured, if not all. `fault` says how the design broke the handshake, if it did.
    `names` gives the user's own name for a port or an element.
    """

    outputs: Codes
    unknown: Mapping[str, Bools]
    fault: str = ""
    present: Mapping[str, Bools] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)


def render_testbench(
    hardware: Hardware,
    vectors: Vectors,
    wiring: Wiring | None = None,
    *,
    capture: Path | None = None,
    unreached: Sequence[str] = (),
) -> str:
    """A test bench that reads `vectors/`. With a `capture` folder it writes the outputs there.

    It names the cover points that are `unreached`, lest its PASS be taken for more than it is.
    """
    from jinja2 import Environment, StrictUndefined

    wiring = wiring or Wiring.direct(hardware)
    source = files(__package__).joinpath("templates", "testbench.sv").read_text(encoding="utf-8")
    jinja = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    folder = capture.as_posix() if capture else "vectors"
    if re.search(r'["\\\x00-\x1f]', folder):
        raise InputError(f"a simulator cannot use the scratch folder {folder!r}: change TMPDIR")
    return jinja.from_string(source).render(
        name=_NAME if capture else f"{wiring.top}_tb",
        wiring=wiring,
        capture=bool(capture),
        prefix=_PREFIX if capture else "",
        folder=folder,
        samples=len(vectors),
        patience=PATIENCE + wiring.latency + clocks_per_sample(hardware) - 1,
        folded=hardware.multipliers is not None,
        inputs=list(hardware.inputs),
        outputs=[port for port in hardware.outputs if port.name in wiring.ports],
        digits=digits,
        unreached=unreached,
    )


def vector_files(
    hardware: Hardware, vectors: Vectors, response: Response, *, expected: bool = True
) -> dict[str, bytes]:
    """What the test bench reads, by file name."""
    control = vectors.gaps << 4 | response.valid << 1 | vectors.restarts
    codes = {**vectors.inputs, **(response.outputs if expected else {})}
    words = {f"{name}.hex": hex_text(codes[name], hardware.ports[name].bits) for name in codes}
    return {"control.hex": hex_text(np.reshape(control, (-1, 1)), 8), **words}


def capture(
    hardware: Hardware,
    vectors: Vectors,
    response: Response,
    sources: Sources,
    wiring: Wiring,
    simulator: Simulator,
    *,
    timeout: float,
) -> Capture:
    """Drive a design with the vectors, and collect its rows."""
    with scratch_folder() as folder:
        text = render_testbench(hardware, vectors, wiring, capture=folder)
        stimulus = vector_files(hardware, vectors, response, expected=False)
        write_files(folder, {"bench.sv": text, **stimulus})
        began, long = time.monotonic(), len(vectors) > LONG_RUN
        command = compiled(
            sources.after(folder / "bench.sv"), _NAME, simulator, build=folder, optimize=long
        )
        # A design that is slow to compile is slow to load too.
        first = min(FIRST_TRY + 5 * (time.monotonic() - began), timeout)
        with progress.task(f"Simulating in {simulator.title()}"):
            fault = _run(command, folder / "pulse", sorted({timeout if long else first, timeout}))
        ports = [port for port in hardware.outputs if port.name in wiring.ports]
        paths = {port: folder / f"{port.name}.hex" for port in ports}
        for path in paths.values():
            path.touch()
        read = {port.name: read_capture(path, port) for port, path in paths.items()}
    unknown = {name: pair[1] for name, pair in read.items()}
    codes = {name: pair[0] for name, pair in read.items()}
    return Capture(codes, unknown, fault, names=wiring.ports)


def _run(command: Sequence[str], pulse: Path, timeouts: Sequence[float]) -> str:
    """The design's fault, if any. A run that is only slow starts again with the next time-out."""
    timeout, *later = timeouts
    try:
        return _fault(run_tool(command, folder=Path.cwd(), timeout=timeout).stdout.splitlines())
    except ToolError as error:
        if "did not finish" not in str(error):
            raise
        stalled = time.time() - pulse.stat().st_mtime if pulse.exists() else timeout
        if stalled > max(timeout / 2, _LEAST_STALL):
            return "the design hangs: simulated time stops, as in a loop with no clock or delay"
        if not later:
            raise ToolError(f"{error}: give a longer --timeout") from None
    return _run(command, pulse, later)


def _fault(log: Sequence[str]) -> str:
    ours = [line.partition(_PREFIX)[2] for line in log if _PREFIX in line]
    if not ours:
        return (
            f"the design ended the simulation: {' '.join(log[-3:]).strip()[:300] or 'no message'}"
        )
    return "" if ours[0].startswith("END") else ours[0].removeprefix("FAIL ")
