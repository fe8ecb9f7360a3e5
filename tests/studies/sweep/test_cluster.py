"""A sweep on a cluster that loses its workers, or has one of another version."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import gammahw
from gammahw.studies.sweep import cluster, plan
from gammahw.studies.sweep.store import Store
from tests.studies.sweep.test_sweep import GRID, cluster_of, same
from tests.studies.wordlength.helpers import quick


def test_a_sweep_whose_workers_are_all_gone_ends_and_keeps_its_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "_DESIGNS", (1, 1))
    monkeypatch.setattr(cluster, "NEW_WORKER_SECONDS", 0.2)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    save, out = Store.save, tmp_path / "out"
    with cluster_of(1, tmp_path / "scratch", processes=False) as local:

        def save_and_lose_the_worker(store, number, values):
            save(store, number, values)
            local.sync(local.workers[0].close)

        with monkeypatch.context() as patch:
            patch.setattr(Store, "save", save_and_lose_the_worker)
            with pytest.raises(gammahw.ToolError, match=r"no workers for 0\.2 s.*resumes"):
                gammahw.sweep(quick(), GRID, scheduler=local.scheduler_address, output=out)
    table = gammahw.sweep(quick(), GRID, output=out)
    assert 0 < table.resumed < table.rows
    assert same(table, gammahw.sweep(quick(), GRID))


@contextmanager
def worker_with(folder, address):
    """A worker in a process of its own, which finds packages in `folder` first."""
    options = ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--nthreads=1"]
    options += ["--dashboard-address=127.0.0.1:0", f"--local-directory={folder}"]
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as child:
        try:
            yield
        finally:
            child.kill()


def another_release(folder):
    (folder / "gammahw-0.0.9.dist-info").mkdir()
    text = "Metadata-Version: 2.1\nName: gammahw\nVersion: 0.0.9\n"
    (folder / "gammahw-0.0.9.dist-info" / "METADATA").write_text(text)


def another_commit(folder):
    shutil.copytree(Path(gammahw.__file__).parent, folder / "gammahw")
    with (folder / "gammahw" / "errors.py").open("a") as file:
        file.write("CHANGED = True\n")


@pytest.mark.parametrize(
    ("install", "message"),
    [(another_release, r"has gammahw 0\.0\.9, and this is"), (another_commit, "another version")],
)
def test_a_worker_of_another_version_is_refused(install, message, tmp_path):
    install(tmp_path)
    with (
        cluster_of(0, tmp_path / "scratch", processes=False) as local,
        worker_with(tmp_path, local.scheduler_address),
        pytest.raises(gammahw.ToolError, match=f"^the worker at tcp://127.0.0.1.* {message}"),
    ):
        gammahw.sweep(quick(), GRID, scheduler=local.scheduler_address, output=tmp_path / "out")
    assert not list(tmp_path.glob("out/parts/*"))
