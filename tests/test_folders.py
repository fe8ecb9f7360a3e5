"""No run replaces or removes a file that gammahw did not write, or that was changed since."""

import hashlib
import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gammahw
from gammahw import InputError, progress
from gammahw.commands.rtl import file_patterns
from gammahw.folders import OutputFolder, subfolder
from gammahw.hwverify.exports import FORMATS
from tests.cli.helpers import run_cli
from tests.commands.robustness.helpers import FILTER, NETWORK, saved
from tests.hwverify.helpers import DEFAULT

GRID = {"filter.mu": [0.4, 0.5]}


def write(folder, files, kind="a", **options):
    return OutputFolder(folder, **options).write(files, {"version": 1, "kind": kind})


def texts(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "report.json")
    return {path.relative_to(folder).as_posix(): path.read_text("latin-1") for path in paths}


def test_the_record_has_each_files_digest(tmp_path):
    write(tmp_path, {"a": "text", "b/c": lambda path: path.write_bytes(b"made")})
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["files"] == ["a", "b/c", "report.json"]
    wanted = {"a": hashlib.sha256(b"text").hexdigest(), "b/c": hashlib.sha256(b"made").hexdigest()}
    assert report["digests"] == wanted


@pytest.mark.parametrize(("name", "words"), [("a", "changed since"), ("b", "no record")])
def test_a_file_in_the_way_takes_force(name, words, tmp_path):
    write(tmp_path, {"a": "old"})
    (tmp_path / name).write_text("mine")
    before = texts(tmp_path)
    with pytest.raises(InputError, match=rf"replace {name} \({words}.*--force"):
        write(tmp_path, {"a": "new", "b": "new"})
    assert texts(tmp_path) == before
    write(tmp_path, {"a": "new", "b": "new"}, force=True)
    assert texts(tmp_path) == {"a": "new", "b": "new"}


def test_a_subfolder_with_a_record_can_be_written_alone_and_as_a_part(tmp_path):
    def part(text):
        return subfolder("step", {"a": text, "b/c": text}, {"version": 1, "kind": "step"})

    write(tmp_path / "step", {"a": "alone"}, "step")
    write(tmp_path, part("whole"))
    write(tmp_path / "step", {"a": "alone", "extra": "alone"}, "step")
    assert texts(tmp_path) == {"step/a": "alone", "step/extra": "alone"}
    write(tmp_path, part("again"))
    wanted = {"step/a": "again", "step/b/c": "again", "step/extra.stale": "alone"}
    assert texts(tmp_path) == wanted
    (tmp_path / "step" / "a").write_text("mine")
    with pytest.raises(InputError, match=r"step/a \(changed since"):
        write(tmp_path, part("new"))
    write(tmp_path, {})
    assert texts(tmp_path) == {"step/a": "mine", "step/extra.stale": "alone"}
    assert not (tmp_path / "step" / "b").exists()


def test_an_edited_report_and_a_dangling_link_are_in_the_way(tmp_path):
    write(tmp_path, {})
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(InputError, match="replace link"):
        write(tmp_path, {"link": "new"})
    report = tmp_path / "report.json"
    report.write_text(report.read_text().replace("{", '{"signed off": true,', 1))
    with pytest.raises(InputError, match=r"report\.json \(changed since"):
        write(tmp_path, {})


def test_force_never_replaces_an_input(tmp_path):
    write(tmp_path, {"a": "old"})
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path, {"a": "new"}, inputs=[tmp_path / "a"], force=True)


def test_stale_files_are_removed_only_if_unchanged(tmp_path):
    write(tmp_path, dict.fromkeys(("same", "edited", "read", "figures/a.png"), "old"))
    (tmp_path / "edited").write_text("mine")
    write(tmp_path, {}, inputs=[tmp_path / "read"], force=True)
    assert texts(tmp_path) == {"edited": "mine", "read": "old"}
    write(tmp_path, {"read": "new"})


def test_another_commands_files_are_marked_stale_and_never_lost(tmp_path):
    for model in ("first", "second", "second"):
        write(tmp_path, {"model.npz": model, "figures/a.png": ""}, "train")
        write(tmp_path, {}, "verify")
    assert texts(tmp_path) == {"model.npz.stale": "first", "model.npz.2.stale": "second"}


def test_a_folder_of_the_first_release_is_accepted(tmp_path):
    folder = tmp_path / "out"
    names = ["a", "b", "report.json", "../outside"]
    folder.mkdir()
    for name in (*names, "mine"):
        (folder / name).write_text("old")
    (folder / "report.json").write_text(json.dumps({"version": 1, "kind": "a", "files": names}))
    with pytest.raises(InputError, match="replace mine"):
        write(folder, {"mine": "new"})
    write(folder, {"a": "new"})
    left = {"out/a": "new", "out/b.stale": "old", "out/mine": "old", "outside": "old"}
    assert texts(tmp_path) == left


NAMES = st.sampled_from(["a", "b", "a.stale", "figures/c.png"])


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["user", "x", "y"]), st.sets(NAMES)), max_size=6))
def test_whatever_the_order_of_runs_and_edits_the_users_text_stays(tmp_path_factory, steps):
    folder, mine = tmp_path_factory.mktemp("out"), {}
    (folder / "figures").mkdir()
    for at, (who, names) in enumerate(steps):
        if who == "user":
            for name in names:
                mine[name] = f"mine {at}"
                (folder / name).write_text(mine[name])
        elif (names - {"a.stale"}) & mine.keys():
            with pytest.raises(InputError):
                write(folder, dict.fromkeys(names - {"a.stale"}, str(at)), who)
        else:
            write(folder, dict.fromkeys(names - {"a.stale"}, str(at)), who)
        assert mine.items() <= texts(folder).items()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("rtl", "gamma_filter.sv"),
        ("rtl", "gamma_filter_tb.sv"),
        ("rtl", "report.md"),
        ("rtl", "vectors/in_u.hex"),
        ("check", "junit.xml"),
        ("verify", "learned.toml"),
        ("circuit", "report.html"),
        ("tolerance", "trials.csv"),
        ("study", "report.json"),
        ("optimize", "design.toml"),
        ("train", "model.npz"),
        ("papers", "report.md"),
        ("sweep", "results.csv"),
    ],
)
def test_each_command_refuses_before_the_work(command, name, tmp_path, monkeypatch):
    design, out = saved(tmp_path, NETWORK if command == "train" else FILTER), tmp_path / "out"
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    monkeypatch.setattr(progress, "task", lambda label, *_: pytest.fail(f"{label} started"))
    arguments = {"papers": [], "sweep": [design, "--set", "filter.mu=0.4"]}.get(command, [design])
    status, _, stderr = run_cli(command, *arguments, "-o", out)
    assert status == 2 and f"replace {name} (no record" in stderr
    assert (out / name).read_text() == "mine" and "--force" in run_cli(command, "--help").stdout


def test_rtl_keeps_an_edited_module_and_knows_all_of_its_files_beforehand(tmp_path):
    line = "rtl", DEFAULT, "--memory", "--no-tools", "-o", tmp_path
    (tmp_path / "gamma_filter.sv").write_text("mine")
    assert run_cli(*line).status == 0
    patterns = file_patterns(DEFAULT, memory=True, exports=FORMATS)
    known = {path.relative_to(tmp_path).as_posix() for p in patterns for path in tmp_path.glob(p)}
    rest = {"report.html", "report.md", "design.toml", "junit.xml", "gamma_filter.sv"}
    assert texts(tmp_path).keys() - known == rest
    (tmp_path / "gamma_memory.sv").write_text("edited")
    status, _, stderr = run_cli(*line)
    assert status == 2 and "gamma_memory.sv (changed since" in stderr
    assert run_cli(*line, "--force").status == 0
    module = tmp_path / "gamma_memory.sv"
    line = "check", DEFAULT, "--memory", "--rtl", module, "-o", tmp_path, "--junit"
    assert run_cli(*line, tmp_path / "report.md").status == 2
    assert run_cli(*line, tmp_path / "junit.xml").status == 0
    assert "module" in module.read_text() and (tmp_path / "gamma_filter.sv").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_rtl_writes_its_files_when_the_tools_fail(tmp_path, monkeypatch):
    for name in ("yosys", "iverilog"):
        (tmp_path / name).write_text("#!/bin/sh\necho ERROR: no such option\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    done = run_cli("rtl", DEFAULT, "--memory", "-o", tmp_path / "out")
    assert done.status == 3 and done.stdout.count("no such option") == 2
    assert "endmodule" in (tmp_path / "out/gamma_memory.sv").read_text()


def test_a_sweep_keeps_an_edited_table_and_takes_up_one_of_the_first_release(tmp_path):
    design, out = saved(tmp_path), tmp_path / "out"
    gammahw.sweep(design, GRID, output=out)
    (out / "report.json").unlink()
    assert gammahw.sweep(design, GRID, output=out).resumed == 2
    (out / "results.csv").write_text("mine")
    with pytest.raises(InputError, match=r"results\.csv \(changed since"):
        gammahw.sweep(design, GRID, output=out)
    other = gammahw.sweep(design, {"filter.mu": [0.3, 0.6]}, output=out, force=True)
    assert other.resumed == 0 and "0.6" in (out / "results.csv").read_text()


@pytest.mark.parametrize("name", ["results.npz", "parts/000000.npz"])
def test_a_users_arrays_are_not_taken_for_a_sweeps(name, tmp_path):
    (tmp_path / "out/parts").mkdir(parents=True)
    np.savez(tmp_path / "out" / name, mine=[1])
    with pytest.raises(InputError, match="--force"):
        gammahw.sweep(saved(tmp_path), GRID, output=tmp_path / "out")
