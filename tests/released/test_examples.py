"""The examples in the docs of release 0.1.0 run unchanged. `docs/` holds a copy of them."""

import pkgutil
import shutil
from pathlib import Path

import pytest

from tests.pages import blocks, run_examples

DOCS = Path(__file__).parent / "docs"
PAGES = sorted(DOCS.glob("*.md"))
QUICK = ("architecture", "defaults", "design-file", "limits", "reference", "signals")
IMPORTS = {
    line
    for page in PAGES
    for _, text in blocks(page, "python")
    for line in text.splitlines()
    if line.startswith(("from gammahw", "import gammahw"))
}
NAMED_IN_THE_TEXT = (
    "networks.general.RealTimeLearner",
    "networks.recordings.read_frames",
    "networks.smoothing.paper_weights",
    "reference.adaptive.adaptive_filter",
    "reference.continuous.kernels",
    "reference.discrete.taps",
    "reference.quantization",
    "studies.scoring.Scoring",
)


@pytest.mark.parametrize("line", sorted(IMPORTS))
def test_an_import_works(line):
    names = {}
    exec(line, names)
    assert line.split()[-1] in names


@pytest.mark.parametrize("name", NAMED_IN_THE_TEXT)
def test_a_name_is_where_the_text_said(name):
    assert pkgutil.resolve_name(f"gammahw.{name}")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=() if page.stem in QUICK else pytest.mark.long)
        for page in PAGES
    ],
)
def test_examples_run(page, tmp_path):
    shutil.copytree(DOCS / "circuits", tmp_path / "circuits")
    run_examples(page, tmp_path)
