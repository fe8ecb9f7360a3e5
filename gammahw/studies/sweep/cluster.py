"""Running a sweep's tasks on a Dask cluster."""

from collections.abc import Iterator
from itertools import islice

from gammahw.arrays import Floats
from gammahw.errors import GammaError, ToolError
from gammahw.studies.sweep.task import Task

CONNECT_SECONDS = 10
WORKER_SECONDS = 120


def on_cluster(address: str, tasks: Iterator[tuple[int, Task]]) -> Iterator[tuple[int, Floats]]:
    """Each task's number and results as it finishes. Dask reruns those of a worker that is lost."""
    try:
        import distributed
    except ImportError:
        raise ToolError("--scheduler needs Dask: pip install 'gammahw[cluster]'") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, client.as_current():
        running: dict[distributed.Future, int] = {}
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
            while True:
                # Only a few tasks are out at a time, since each may carry a recording.
                room = 2 * sum(client.nthreads().values()) + 2 - len(running)
                for number, task in islice(tasks, max(room, 0)):
                    running[client.submit(Task.run, task, pure=False)] = number
                if not running:
                    return
                for future in distributed.wait(list(running), return_when="FIRST_COMPLETED").done:
                    yield running.pop(future), future.result()
        except GammaError:
            raise
        except Exception as error:
            raise ToolError(
                f"the cluster at {address} failed ({type(error).__name__}: {error}); its workers "
                "need this version of gammahw. With an output folder, the sweep resumes."
            ) from error
