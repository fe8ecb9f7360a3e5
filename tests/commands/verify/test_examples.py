"""netlists/ and reports/ are what circuits/ gives."""

import re
from pathlib import Path

import pytest

from scripts.examples import NETLISTS, REPORTS, ROOT, build


def committed(example, folder):
    target = ROOT / folder / example.output
    return sorted(p for p in target.rglob("*") if p.is_file()) if target.is_dir() else [target]


def text(path):
    """A file's text, less the last digits of long numbers, which vary with the maths library."""
    return re.sub(r"\d+\.\d{10,}", lambda match: f"{float(match[0]):.9g}", path.read_text())


@pytest.mark.parametrize("example", NETLISTS, ids=lambda example: example.output)
def test_netlists_are_in_step(example, tmp_path):
    made = {path.relative_to(tmp_path): text(path) for path in build(example, tmp_path)}
    kept = {p.relative_to(ROOT / "netlists"): text(p) for p in committed(example, "netlists")}
    assert made == kept, "run `make examples`"


def test_every_netlist_has_its_example():
    named = {Path(example.output).parts[0] for example in NETLISTS}
    assert {path.name for path in (ROOT / "netlists").iterdir()} == named


@pytest.mark.parametrize("example", REPORTS, ids=lambda example: example.output)
def test_reports_are_small_and_hold_no_path(example):
    files = committed(example, "reports")
    assert sum(path.stat().st_size for path in files) < 500_000
    text = (ROOT / "reports" / example.output / "report.md").read_text()
    assert str(ROOT) not in text and "/tmp" not in text
    assert ("**FAILED" in text) == bool(example.fails)


@pytest.mark.long
@pytest.mark.parametrize("example", REPORTS, ids=lambda example: example.output)
def test_reports_rebuild_with_the_same_verdict(example, tmp_path, sky130):
    made = [path.relative_to(tmp_path) for path in build(example, tmp_path)]
    assert sorted(ROOT / "reports" / path for path in made) == committed(example, "reports")
