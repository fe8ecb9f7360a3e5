"""The course of a sweep: plan it, take up what is finished, run the rest, and write the table."""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np

from gammahw import progress
from gammahw.arguments import checked
from gammahw.arrays import Floats
from gammahw.commands.loading import load_design
from gammahw.datapaths.data import Data
from gammahw.design import DesignLike
from gammahw.files import PathLike, refuse_overwrite
from gammahw.networks.training_data import DataLike
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.derive import datapath_type
from gammahw.studies.sweep.cluster import on_cluster
from gammahw.studies.sweep.grid import GridLike, points
from gammahw.studies.sweep.plan import Plan, hardware_keys
from gammahw.studies.sweep.store import Store
from gammahw.studies.sweep.table import FILES, Sweep, output_folder, tabled
from gammahw.studies.sweep.task import with_costs


@checked
def sweep(
    design: DesignLike,
    grid: GridLike,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    seeds: int | None = None,
    output: PathLike | None = None,
    force: bool = False,
    scheduler: str | None = None,
) -> Sweep:
    """Run a design in fixed point and in float at each point of a grid of dotted design keys.

    Args:
        design: A design, its tables, or its file.
        grid: Values by key, for all of their combinations, or the points one by one.
        input: A path, `Signal` or array in place of the design's input.
        desired: The same for the desired signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        seeds: Repeat each point with `signal.seed` from 1 up to this.
        output: A folder in which finished work is kept. The same call resumes it.
        force: Replace files in the way there, and the work of another sweep.
        scheduler: The address of a Dask cluster to run on.

    Raises:
        InputError: The design, a point or a signal cannot be used, or the folder is in use.
        ToolError: The cluster cannot be reached, or has lost its workers.
    """
    given, rows, store = load_design(design), points(grid, seeds), None
    if output is not None:
        output_folder(output, given.input_files(), force=force).require_free(FILES)
    data = datapath_type(given).for_sweep(given, Data(input, desired, input_column, desired_column))
    incomplete = data.datapath.design
    if output is not None:
        store = Store(Path(output), _digest(repr(hardware_keys(incomplete))), force=force)
    with progress.task(f"Checking {len(rows):,} points"):
        plan = Plan(data, rows, store.derived if store else {})
    inputs = (*given.input_files(), *plan.original.input_files(), *plan.files)
    if store and output is not None:
        refuse_overwrite([Path(output, name) for name in FILES], inputs)
        store.open(plan, _digest(json.dumps(rows)), incomplete, inputs)

    found: dict[int, Floats] = {}
    for number, part in enumerate(plan.parts):
        if store and (kept := store.load(number, part.shape)) is not None:
            found[number] = kept if store.adopted else with_costs(kept, plan.graphs(part))
    resumed = set(found)
    pending = [number for number in range(len(plan.parts)) if number not in found]
    tasks = ((number, plan.task(plan.parts[number])) for number in pending)
    here = ((number, task.run()) for number, task in tasks)
    with progress.task("Sweeping", sum(part.work for part in plan.parts)) as advance:
        advance(sum(plan.parts[number].work for number in found))
        for number, values in on_cluster(scheduler, tasks) if scheduler and pending else here:
            found[number] = values
            if store:
                store.save(number, values)
            advance(plan.parts[number].work)

    homes = {
        (design, signal): (number, row, column)
        for number, part in enumerate(plan.parts)
        for row, design in enumerate(part.designs)
        for column, signal in enumerate(part.signals)
    }
    places = [homes[place] for place in plan.places]
    results = np.array([found[number][row, column] for number, row, column in places])
    taken_up = sum(place[0] in resumed for place in places)
    result = Sweep(
        plan.original,
        tabled(rows, results, data.outcome),
        taken_up,
        inputs,
        partial(data.attachments, design=plan.original),
    )
    if output is not None:
        result.save(output, force=force)
    return result


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
