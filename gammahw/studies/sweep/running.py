"""The course of a sweep: plan it, take up what is finished, run the rest, and write the table."""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np

from gammahw import progress
from gammahw.arguments import checked
from gammahw.arrays import Floats
from gammahw.design import DesignLike, load_design
from gammahw.design.signal import Attached
from gammahw.files import Content, PathLike, refuse_overwrite
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stream import open_stream
from gammahw.studies.sweep.cluster import on_cluster
from gammahw.studies.sweep.grid import GridLike, points
from gammahw.studies.sweep.plan import Plan
from gammahw.studies.sweep.store import Store
from gammahw.studies.sweep.table import FILES, Sweep, output_folder, tabled
from gammahw.studies.sweep.task import COLUMNS


@checked
def sweep(
    design: DesignLike,
    grid: GridLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    seeds: int | None = None,
    output: PathLike | None = None,
    force: bool = False,
    scheduler: str | None = None,
) -> Sweep:
    """Run a filter in fixed point and in float at each point of a grid of dotted design keys.

    `grid` has values by key, for all of their combinations, or lists the points one by one. `seeds`
    repeats each point with `signal.seed` from 1 up. With an `output` folder, finished work is kept
    there, and the same call resumes it. `scheduler` is the address of a Dask cluster to run on.
    `force` replaces files in the way there, and the work of another sweep.
    """
    given, rows = load_design(design), points(grid, seeds)
    given.require_filter("a sweep")
    if output is not None:
        output_folder(output, given.input_files(), force=force).require_free(FILES)
    opened = partial(
        open_stream,
        input=input,
        desired=desired,
        input_column=input_column,
        desired_column=desired_column,
    )
    with progress.task(f"Checking {len(rows):,} points"):
        plan = Plan(given, rows, opened)
    inputs, store = (*given.input_files(), *plan.original.input_files(), *plan.files), None
    if output is not None:
        refuse_overwrite([Path(output, name) for name in FILES], inputs)
        digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()
        identity = {"grid": digest, "signal": plan.signal_digest, "design": plan.design_digest}
        store = Store(Path(output), identity, inputs, force=force)

    found: dict[int, Floats] = {}
    for number, part in enumerate(plan.parts):
        shape = len(part.designs), len(part.signals), len(COLUMNS)
        if store and (kept := store.load(number, shape)) is not None:
            found[number] = kept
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
    result = Sweep(plan.original, tabled(rows, results), taken_up, inputs, _arrays(plan))
    if output is not None:
        result.save(output, force=force)
    return result


def _arrays(plan: Plan) -> dict[str, Content]:
    """Signals that were given as arrays, which must lie beside the saved design."""
    stream, spec = plan.stream, plan.stream.design.signal
    arrays: dict[str, Content] = {}
    for name, recording in ((spec.source, stream.input), (spec.desired, stream.desired)):
        if recording is not None and isinstance(name, Attached):
            arrays[name] = partial(np.save, arr=recording.fetch(0, recording.samples))
    return arrays
