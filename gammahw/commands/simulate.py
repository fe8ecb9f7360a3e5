"""One run of a design on one engine, into memory or into a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from gammahw.arguments import checked
from gammahw.commands.loading import load_design
from gammahw.datapaths.data import Data, Playing
from gammahw.design import DesignLike, adapts
from gammahw.engines.run import Engine
from gammahw.errors import InputError, unknown
from gammahw.files import PathLike, refuse_overwrite, require_writable
from gammahw.networks.training_data import DataLike
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.write import check_kind
from gammahw.simulation.job import Job
from gammahw.simulation.result import Circuit, Simulation
from gammahw.studies.derive import datapath_type
from gammahw.traces import State

_ENGINES = (*get_args(Engine), *get_args(Circuit))


@checked
def simulate(
    design: DesignLike,
    u: DataLike | None = None,
    d: SignalLike | None = None,
    *,
    engine: Engine | Circuit = "fixed",
    record: Iterable[str] | None = None,
    state: State | None = None,
    input_column: Column = None,
    desired_column: Column = None,
    samples: int | None = None,
    output: PathLike | None = None,
) -> Simulation:
    """Run a design once. What it leaves out is derived: see `.design` and `.derived` of the result.

    Args:
        design: A design, its tables, or its file.
        u: An array, `Signal` or file in place of the design's input. A 2-D array holds one
            independent run a row.
        d: The same for the desired signal.
        engine: "fixed", "float", "fxpmath", or for the circuit "analog" or "ngspice".
        record: The signals or columns to keep; by default all.
        state: That of an earlier run, to continue it.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        samples: The length of a built-in stimulus, or how much of a recording to take.
        output: A .csv, .tsv, .npz, .wav or .vcd file. The trace is written there block by block,
            and is not kept in memory.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
        ToolError: ngspice is missing or fails.
    """
    design = load_design(design)
    if engine not in _ENGINES:
        raise unknown("engine", engine, _ENGINES)
    if output is not None and check_kind(output) == ".wav" and record is None:
        record = ["output"]
    names = None if record is None else tuple(record)
    if engine in get_args(Circuit):
        from gammahw.analog.topologies.registry import topology_of

        topology_of(design)
        if state:
            raise InputError("a circuit starts at its operating point, and takes no state")
    playing = Playing(
        samples,
        formats=engine in ("fixed", "fxpmath"),
        needs_desired=adapts(design) or names is None or "error" in names or "d" in names,
        continues=state is not None,
        to_file=output is not None,
    )
    feed = datapath_type(design).feed(design, Data(u, d, input_column, desired_column), playing)
    inputs = () if output is None else (*design.input_files(), *feed.files)
    if output is not None:
        refuse_overwrite([output], inputs)
        require_writable(Path(output).parent)
    if engine == "analog" or engine == "ngspice":
        from gammahw.analog.analysis.trace import simulate_feed

        return simulate_feed(feed, engine, names, output, inputs)
    job = Job(feed, engine, names, state)
    return job.in_memory() if output is None else job.into_file(Path(output), inputs)
