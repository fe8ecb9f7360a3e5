import csv
import json
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

import gammahw
from gammahw.signals import wild
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.scoring import Scoring
from gammahw.studies.sweep import plan
from gammahw.studies.sweep.grid import parse_axes
from gammahw.studies.sweep.task import Task
from tests.cli.helpers import run_cli
from tests.studies.wordlength.helpers import quick

GRID = {"formats.mu": [f"UQ1.{bits}" for bits in range(6, 18)]}


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(plan, "_DESIGNS", (1, 1))


def same(first, second):
    return list(first) == list(second) and first.csv() == second.csv()


def plain_db(design, engine):
    signals = load_stimulus(design)
    trace = gammahw.simulate(design, signals.u, signals.d, engine=engine, record=["output", "mu"])
    scoring = Scoring.of(signals.u, signals.d)
    return scoring.mse_db(scoring.score(signals.d - trace["output"])), trace["mu"][-1]


@pytest.mark.parametrize("samples", [6000, 700_001], ids=["short", "streamed"])
def test_each_row_is_what_a_plain_run_gives(samples):
    design = quick({"signal.samples": samples, "formats.weight.rounding": "stochastic"})
    grid = {"formats.mu": ["UQ1.8", "UQ1.14"], "adapt.mu_step": [0.125], "signal.seed": [3, 4]}
    table = gammahw.sweep(design, grid)
    assert table["formats.mu"].tolist() == ["UQ1.8", "UQ1.8", "UQ1.14", "UQ1.14"]
    for row in (0, 3):
        point = design.updated({key: table[key][row].item() for key in grid})
        (fixed, mu), (ideal, _) = plain_db(point, "fixed"), plain_db(point, "float")
        original, _ = plain_db(point.updated({"adapt.mu_step": 0.25}), "float")
        found = [table[name][row] for name in ("fixed_db", "quantization_db", "loss_db")]
        assert found == pytest.approx([fixed, fixed - ideal, fixed - original], abs=1e-8)
        assert table["mu"][row] == mu


def test_a_key_that_changes_the_structure_derives_anew():
    design = {"filter": {"order": 2}, "adapt": {}, "signal": quick().to_dict()["signal"]}
    table = gammahw.sweep(design, [{"filter.order": 1}, {"adapt.gradient": "last-tap"}])
    assert table["multipliers"].tolist() == [8, 11]
    assert table["quantization_db"].max() < 0.5


def test_a_signal_with_nothing_to_learn_has_no_loss():
    table = gammahw.sweep(quick({"signal.plant": None}), {"formats.tap": ["Q1.1"]})
    assert np.isnan(table["loss_db"]).all()
    assert not table["learns"].any()
    assert table.csv().splitlines()[1].startswith("Q1.1,,,")


def test_memory_does_not_grow_with_the_run():
    peaks = []
    for samples in (2_200_000, 6_600_000):
        tracemalloc.start()
        gammahw.sweep(quick({"signal.samples": samples, "signal.snr_db": None}), {})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_the_command_writes_csv_and_arrays_in_which_text_stays_text(tmp_path):
    signals = load_stimulus(quick())
    rows = np.column_stack([signals.u, signals.d])
    np.savetxt(tmp_path / "in.csv", rows, delimiter=",", header="=cmd,d", comments="")
    keys = {"source": tmp_path / "in.csv", "column": 1, "desired_column": "d"}
    path = gammahw.save_design(quick({"signal": keys}), tmp_path / "given.toml")
    sets = ["--set", "formats.mu=UQ1.6..8", "--set", "signal.column==cmd"]
    assert run_cli("sweep", path, *sets, "-o", tmp_path / "out").status == 0
    text = (tmp_path / "out" / "results.csv").read_text()
    table, arrays = list(csv.DictReader(text.splitlines())), np.load(tmp_path / "out/results.npz")
    assert [row["signal.column"] for row in table] == ["'=cmd"] * 3
    assert [float(row["loss_db"]) for row in table] == arrays["loss_db"].tolist()
    assert run_cli("sweep", path, *sets).stdout == text


def test_values_are_read_as_they_are_typed():
    texts = ["a = 1..3, 8", "b=2^-3..-4", "c=[[0, 1], [2, 3]]", "d=floor,true,0.5", "e=Q-2.9..10"]
    assert parse_axes(texts) == {
        "a": [1, 2, 3, 8],
        "b": ["2^-3", "2^-4"],
        "c": [[0, 1], [2, 3]],
        "d": ["floor", True, 0.5],
        "e": ["Q-2.9", "Q-2.10"],
    }


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"adapt.mu_stpe": [1]}, "did you mean 'mu_step'"),
        ({"adapt.mu_step": [0.25, 0.3]}, "at adapt.mu_step = 0.3: .* not a power of two"),
        ({"formats.mu": ["UQ-5.9"]}, "has no value from"),
        ({"formats.mu": []}, "no values for formats.mu"),
        ({"signal.seed": range(10**12)}, "the limit is 1,000,000"),
    ],
)
def test_a_bad_point_is_refused_before_anything_is_written(grid, message, tmp_path):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.sweep(quick(), grid, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_interrupted_sweep_resumes_and_mends_a_damaged_part(small_tasks, monkeypatch, tmp_path):
    whole, calls, run = gammahw.sweep(quick(), GRID), [], Task.run

    def counted(task):
        calls.append(task)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return run(task)

    monkeypatch.setattr(Task, "run", counted)
    with pytest.raises(KeyboardInterrupt):
        gammahw.sweep(quick(), GRID, output=tmp_path)
    part = tmp_path / "parts" / "000001.npz"
    part.write_bytes(part.read_bytes()[:100])
    resumed = gammahw.sweep(quick(), GRID, output=tmp_path)
    assert (resumed.resumed, len(calls)) == (4, 6 + 8)
    assert same(resumed, whole)


def test_a_folder_refuses_another_sweep(tmp_path):
    grid, u = {"formats.mu": ["UQ1.9"]}, np.random.default_rng(1).normal(0, 0.2, 6000)
    gammahw.sweep(quick(), grid, u, output=tmp_path)
    for what, arguments in {
        "grid": (quick(), {"formats.mu": ["UQ1.10"]}, u),
        "design": (quick({"adapt.delay": 1}), grid, u),
        "signal": (quick(), grid, np.r_[u[:-1], 0.0]),
    }.items():
        with pytest.raises(gammahw.InputError, match=f"a sweep with another {what}"):
            gammahw.sweep(*arguments, output=tmp_path)
    with pytest.raises(gammahw.InputError, match="is an input of this run"):
        gammahw.sweep(tmp_path / "design.toml", grid, output=tmp_path)
    (tmp_path / "sweep.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(gammahw.InputError, match="has version 2"):
        gammahw.sweep(quick(), grid, u, output=tmp_path)


@pytest.mark.long
def test_a_killed_sweep_keeps_its_finished_work(tmp_path):
    design = quick({"signal.samples": 2_000_000})
    sets = ["formats.mu=UQ1.6..25", "formats.tap=Q2.8..17"]
    line = [
        sys.executable,
        "-m",
        "gammahw",
        "sweep",
        gammahw.save_design(design, tmp_path / "d.toml"),
    ]
    line += ["--set", sets[0], "--set", sets[1], "--seeds", "8", "-o", tmp_path / "out"]
    with subprocess.Popen(line) as process:
        while process.poll() is None and not list(tmp_path.glob("out/parts/*.npz")):
            time.sleep(0.02)
        process.kill()
    resumed = gammahw.sweep(design, parse_axes(sets), seeds=8, output=tmp_path / "out")
    assert 0 < resumed.resumed < resumed.rows
    assert same(resumed, gammahw.sweep(design, parse_axes(sets), seeds=8))


def cluster_of(workers, folder, *, processes):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder),
    )


def test_a_cluster_gives_the_same_table(tmp_path):
    with cluster_of(1, tmp_path, processes=False) as cluster:
        there = gammahw.sweep(quick(), GRID, seeds=2, scheduler=cluster.scheduler_address)
    assert same(there, gammahw.sweep(quick(), GRID, seeds=2))


@pytest.mark.long
@pytest.mark.parametrize("workers", [2, 3])
def test_a_worker_lost_midway_changes_nothing(workers, small_tasks, monkeypatch, tmp_path):
    from gammahw.studies.sweep.store import Store

    design, save, lost = quick({"signal.samples": 600_000}), Store.save, []
    with cluster_of(workers, tmp_path / "scratch", processes=True) as cluster:

        def save_and_kill(store, number, values):
            save(store, number, values)
            if not lost:
                lost.append(cluster.workers[0].process.process)
                cluster.sync(lost[0].kill)

        monkeypatch.setattr(Store, "save", save_and_kill)
        address = cluster.scheduler_address
        there = gammahw.sweep(design, GRID, seeds=4, scheduler=address, output=tmp_path / "out")
        assert lost[0].exitcode == -9
    assert same(there, gammahw.sweep(design, GRID, seeds=4))


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    import socket

    from gammahw.studies.sweep import cluster

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        with pytest.raises(gammahw.ToolError, match="cannot reach a Dask scheduler"):
            gammahw.sweep(quick(), GRID, scheduler=address)


@pytest.mark.parametrize("found", [True, False])
def test_one_wild_sample_does_not_hide_a_loss(found, monkeypatch):
    if not found:
        monkeypatch.setattr(wild, "_MOST", 0)
    rng = np.random.default_rng(3)
    u = rng.normal(0, 0.2, 6000)
    d = np.convolve(u, [0.5, 0.3])[: len(u)] + rng.normal(0, 0.001, len(u))
    clicked = d + np.eye(1, len(u), 5000)[0]
    design = {"filter": {"memory": "fir", "order": 1, "weights": [0.5, 0.3]}}
    # Rounding to 2^-7 adds 2^-14 / 12 to the noise of 1e-6.
    expected = 10 * np.log10(1 + 2.0**-14 / 12 / 1e-6)
    for desired in (d, clicked):
        table = gammahw.sweep(design, {"formats.output": ["Q2.7"]}, u, desired)
        assert table["loss_db"][0] == pytest.approx(expected, abs=0.5)
