"""Running a sweep's tasks on a Dask cluster."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import gammahw
from gammahw.arrays import Floats
from gammahw.errors import GammaError, ToolError
from gammahw.studies.sweep.task import Task

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 120
"""A queueing system may take this long to start the first worker."""
NEW_WORKER_SECONDS = 30
"""The time that a cluster has to replace its last worker."""
_POLL_SECONDS = 1
_RESUMES = "With an output folder, the finished parts are kept and the same command resumes."


def on_cluster(address: str, tasks: Iterator[tuple[int, Task]]) -> Iterator[tuple[int, Floats]]:
    """Each task's number and results as it finishes. Dask reruns those of a worker that is lost.

    Raises `ToolError` if the scheduler at `address` cannot be reached, if it is left without
    workers, or if a worker has another version of gammahw.
    """
    try:
        import distributed
    except ImportError:
        raise ToolError("--scheduler needs Dask: pip install 'gammahw[cluster]'") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, client.as_current():
        try:
            _require_worker(client, FIRST_WORKER_SECONDS)
            _require_same_version(client)
            yield from _results(client, tasks)
        except GammaError:
            raise
        except Exception as error:
            raise ToolError(
                f"the cluster at {address} failed ({type(error).__name__}: {error}); its scheduler "
                f"and workers need this version of gammahw. {_RESUMES}"
            ) from error


def _results(client: "Client", tasks: Iterator[tuple[int, Task]]) -> Iterator[tuple[int, Floats]]:
    from distributed import wait

    running: dict[Future, int] = {}
    while True:
        # Only a few tasks are out at a time, since each may carry a recording.
        room = 2 * sum(client.nthreads().values()) + 2 - len(running)
        for number, task in islice(tasks, max(room, 0)):
            running[client.submit(_run, task, _source_digest(), pure=False)] = number
        if not running:
            return
        try:
            for future in wait(list(running), _POLL_SECONDS, "FIRST_COMPLETED").done:
                # Its worker may have gone since, and the result with it.
                values = future.result(CONNECT_SECONDS)
                yield running.pop(future), values
        except TimeoutError:
            _require_worker(client, NEW_WORKER_SECONDS)


def _require_worker(client: "Client", seconds: float) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        raise ToolError(
            f"the cluster at {client.scheduler.address} has had no workers for {seconds:g} s. "
            f"{_RESUMES}"
        ) from None


def _require_same_version(client: "Client") -> None:
    """Ask through the standard library, which answers whatever gammahw a worker has, or none."""
    try:
        own = metadata.version("gammahw")
    except metadata.PackageNotFoundError:  # A checkout that is not installed: `_run` compares it.
        return
    for worker, found in client.run(metadata.version, "gammahw", on_error="ignore").items():
        if found != own:
            raise ToolError(
                f"the worker at {worker} has gammahw {found}, and this is {own}: "
                "install the same version on every worker"
            )


def _run(task: Task, digest: str) -> Floats:
    """Run on a worker, which may have joined late or have another commit of the same version."""
    if digest != _source_digest():
        from distributed import get_worker

        raise ToolError(
            f"the worker at {get_worker().address} has another version of gammahw's code: "
            f"install the same on every worker. {_RESUMES}"
        )
    return task.run()


@cache
def _source_digest() -> str:
    folder = Path(gammahw.__file__).parent
    texts = sorted(path.read_text("utf-8") for path in folder.rglob("*.py"))
    return hashlib.sha256("".join(texts).encode()).hexdigest()
