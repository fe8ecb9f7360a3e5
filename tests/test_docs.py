"""The docs' examples run, their links lead somewhere, and every design key is in them."""

import re
import shutil
import tomllib
import typing
from pathlib import Path

import pytest

import gammahw
from gammahw.design.table import Table
from tests.pages import blocks, run_examples

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    for folder in ("circuits", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    run_examples(page, tmp_path)


@pytest.mark.long
def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    """Its commands take a minute, so they are marked `bash`, which the quick test passes over."""
    page = ROOT / "docs" / "tutorial.md"
    for folder in ("circuits", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "main.c").write_text(blocks(page, "c")[0][1], "utf-8")
    assert blocks(page, "text")[-1][1] in run_examples(page, tmp_path, shell="bash")


def test_the_manuals_contents_lead_to_every_page():
    contents = (ROOT / "docs" / "README.md").read_text("utf-8")
    assert {page.name for page in PAGES} - set(re.findall(r"\]\(([\w.-]+)", contents)) == {
        "README.md"
    }


def test_whole_designs_in_the_docs_load():
    tables = [tomllib.loads(text) for page in PAGES for _, text in blocks(page, "toml")]
    whole = [table for table in tables if "filter" in table]
    assert whole and all(gammahw.load_design(table).filter for table in whole)


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, link


def keys(kind):
    if isinstance(kind, type) and issubclass(kind, Table):
        for name, field in kind.model_fields.items():
            yield name
            yield from keys(field.annotation)
    for inner in typing.get_args(kind):
        yield from keys(inner)


def test_every_design_key_is_documented():
    code = " ".join(re.findall(r"`[^`\n]+`", "\n".join(p.read_text("utf-8") for p in PAGES)))
    assert set(keys(gammahw.Design)) - set(re.findall(r"\w+", code)) - {"signals"} == set()
