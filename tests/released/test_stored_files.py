"""What release 0.1.0 stored opens whole: designs, models, sweep stores and output folders."""

import json
import shutil
import tomllib

import numpy as np
import pytest

import gammahw
from gammahw.design.model import load_model
from tests.released.jobs import (
    FILTER,
    GRID,
    JOBS,
    STORED,
    SWEEPS,
    kept_files,
    model_outputs,
    report_keys,
    tones,
    trace_digests,
)


def stored_json(name):
    return json.loads((STORED / name).read_text("utf-8"))


def table_keys(path):
    return report_keys(tomllib.loads(path.read_text("utf-8")))


@pytest.mark.parametrize("name", kept_files(".toml"))
def test_a_design_gives_the_same_bits(name):
    assert stored_json("traces.json")[name].items() <= trace_digests(STORED / name).items()


@pytest.mark.parametrize("name", kept_files(".toml"))
def test_a_design_that_is_saved_again_loses_no_key(name, tmp_path):
    design = gammahw.load_design(STORED / name)
    again = gammahw.save_design(design, tmp_path / "again.toml")
    assert table_keys(STORED / name) <= table_keys(again)
    assert gammahw.load_design(again) == design


@pytest.mark.parametrize("name", kept_files(".npz"))
def test_a_model_gives_the_same_outputs(name):
    expected = stored_json("outputs.json")[name]
    np.testing.assert_allclose(model_outputs(STORED / name), expected, rtol=0, atol=1e-12)


def test_a_classifier_keeps_its_labels_and_knows_what_it_learned_from():
    assert load_model(STORED / "train-classifier" / "model.npz").labels == ("0", "1", "2")
    data = tones()
    data |= {f"test_{name}": values for name, values in data.items()}
    result = gammahw.verify(STORED / "train-classifier" / "learned.toml", data)
    assert np.sum(result.data()["confusion"]["float"]) == 18  # the fifth that it never saw


def interrupted(name, folder):
    """A copy of a store as it was after the first of its two parts."""
    left_out = shutil.ignore_patterns("results.*", "design.toml", "000001.npz")
    return shutil.copytree(STORED / name, folder / name, ignore=left_out)


def written_at(parts):
    return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in parts]


def assert_same_table(table, name, costs=()):
    """`costs` are columns in today's cost model, which stand in for the stored ones."""
    with np.load(STORED / name / "results.npz") as stored:
        columns = {key: values for key, values in stored.items() if key != "version"}
    columns.update(costs)
    assert [key for key in table if key in columns] == list(columns)
    for key, values in columns.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(table[key], values, rtol=0, atol=1e-6, err_msg=key)
        else:
            np.testing.assert_array_equal(table[key], values, err_msg=key)


@pytest.mark.parametrize("finished", [1, 2])
def test_a_sweep_resumes_and_runs_no_finished_part_again(finished, tmp_path):
    if finished == 1:
        folder = interrupted("sweep", tmp_path)
    else:
        folder = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    parts = sorted(folder.glob("parts/*"))
    before = written_at(parts)
    table = gammahw.sweep(SWEEPS["sweep"], GRID, output=folder)
    assert len(parts) == finished and table.resumed == 3 * finished
    assert written_at(parts) == before
    fresh = gammahw.sweep(SWEEPS["sweep"], GRID)
    costs = {key: fresh[key] for key in ("area", "register_bits", "multipliers")}
    assert_same_table(table, "sweep", costs)
    with np.load(folder / "results.npz") as saved:
        assert_same_table(saved, "sweep", costs)


def test_a_finished_sweep_of_a_derived_design_opens_whole(tmp_path):
    """Its store holds only a digest of the values that 0.1.0 derived, which are others today."""
    folder = shutil.copytree(STORED / "sweep-derived", tmp_path / "sweep")
    stored = gammahw.load_design(folder / "design.toml")
    table = gammahw.sweep(SWEEPS["sweep-derived"], GRID, output=folder)
    assert table.resumed == table.rows
    assert (table.design.formats, table.design.adapt) == (stored.formats, stored.adapt)
    assert_same_table(table, "sweep-derived")
    other = gammahw.load_design(SWEEPS["sweep-derived"]).updated({"adapt.delay": 1})
    with pytest.raises(gammahw.InputError, match="another design"):
        gammahw.sweep(other, GRID, output=folder)


def test_an_unfinished_one_starts_again_and_keeps_its_old_parts(tmp_path):
    folder = interrupted("sweep-derived", tmp_path)
    old = (folder / "parts/000000.npz").read_bytes()
    assert gammahw.sweep(SWEEPS["sweep-derived"], GRID, output=folder).resumed == 0
    assert (folder / "parts/000000.npz.stale").read_bytes() == old
    assert gammahw.sweep(SWEEPS["sweep-derived"], GRID, output=folder).resumed == 6


def test_an_output_folder_takes_a_new_report(tmp_path):
    folder = shutil.copytree(STORED / "verify", tmp_path / "out")
    for name in stored_json("verify/report.json")["files"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    (folder / "notes.txt").write_text("mine")
    gammahw.verify(FILTER).save(folder)
    assert "<html" in (folder / "report.html").read_text("utf-8")
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.long
@pytest.mark.parametrize("job", JOBS)
def test_a_report_has_every_key_that_it_had(job, tmp_path):
    JOBS[job]().save(tmp_path)
    report = json.loads((tmp_path / "report.json").read_text("utf-8"))
    assert sorted(set(stored_json("report-keys.json")[job]) - report_keys(report)) == []
