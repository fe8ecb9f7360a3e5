"""What a report's folder holds, and what it never loses."""

import ast
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from PIL import Image

import gammahw
from gammahw.hwverify.junit import junit_xml
from gammahw.report.markdown import markdown
from gammahw.report.style import thin
from gammahw.report.wording import cell, verdict
from gammahw.report.write import build_page
from gammahw.results import Check
from tests.report.helpers import BAD, GOOD, SKIPPED, sample

MARKUP = "<b>x</b> & $a_{ | `c` *d* [e](f) ``` _g_"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def rendered(result):
    text = markdown(result, build_page(result))
    return Parsed(MarkdownIt().enable(["table", "strikethrough"]).render(text))


def test_the_folder_holds_every_form_and_the_design(tmp_path):
    result = sample(GOOD, BAD, plots=("gain",), extra={"more/notes.txt": "kept"})
    written = result.save(tmp_path)
    on_disk = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    listed = json.loads((tmp_path / "report.json").read_text())["files"]
    assert sorted(written) == on_disk == sorted(tmp_path / name for name in listed)
    assert gammahw.load_design(tmp_path / "design.toml") == result.design
    assert "(figures/gain.png)" in (tmp_path / "report.md").read_text()
    assert Image.open(tmp_path / "figures/gain.png").convert("RGB").getpixel((0, 0)) == (255,) * 3
    page = Parsed((tmp_path / "report.html").read_text())
    assert "img" in page.tags
    assert all(link.startswith(("data:", "#")) for link in page.links)


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_a_report_leads_with_the_verdict_and_the_advice(tmp_path, name):
    sample(GOOD, BAD).save(tmp_path)
    text = (tmp_path / name).read_text()
    places = [text.index(part) for part in ("FAILED: sqnr", "noisy", "widen the taps", "-1.235")]
    assert places == sorted(places)


def test_json_is_strict_and_data_cannot_change_the_verdict(tmp_path):
    numbers = {
        "passed": True,
        "array": np.array([[1.5, np.inf]]),
        "scalars": (np.int64(3), np.bool_(True), np.float32("nan")),
        "format": {7: gammahw.Format.parse("Q15")},
    }
    sample(Check.at_most("loss", float("nan"), 1), SKIPPED, numbers=numbers).save(tmp_path)
    report = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert (report["passed"], report["complete"]) == (False, False)
    assert {"name": "loss", "status": "fail", "value": None, "limit": 1}.items() <= (
        report["checks"][0].items()
    )
    assert report["array"] == [[1.5, None]]
    assert report["scalars"] == [3, True, None]
    assert report["format"] == {"7": "Q1.15"}


def test_users_text_stays_text_in_html_and_in_figures():
    plain, marked = (
        Parsed(gammahw.render_html(sample(GOOD, text=text, plots=("a",))))
        for text in ("plain", MARKUP)
    )
    assert marked.tags == plain.tags
    assert marked.text.count(MARKUP) == plain.text.count("plain")


@given(st.text("ab1 .)-+=_*#|`~$&;<>[]()\\!:/", min_size=1).filter(str.strip))
def test_users_text_stays_text_in_markdown(text):
    text = " ".join(text.split())
    plain, marked = rendered(sample(GOOD)), rendered(sample(GOOD, text=text))
    assert marked.tags == plain.tags
    assert "".join(marked.text) == "".join(plain.text).replace("plain", text)


def test_a_fragment_has_no_document_of_its_own():
    tags = Parsed(sample(GOOD)._repr_html_()).tags
    assert "article" in tags and not {"html", "head", "body"} & set(tags)


def test_figures_are_new_and_leave_matplotlib_alone():
    before = dict(matplotlib.rcParams.copy())
    result = sample(GOOD, plots=("a", "b"))
    figures = result.figures()
    assert list(figures) == ["a", "b"] and isinstance(figures["a"], Figure)
    assert figures["a"] is not result.figures()["a"]
    assert dict(matplotlib.rcParams.copy()) == before
    labels = [label.get_text() for label in figures["a"].axes[0].get_xticklabels()]
    # Releases of Matplotlib differ in which decades get a tick.
    assert {"10⁻⁶", "1", "10⁶"} <= set(labels) or {"10⁻⁷", "0.001", "10⁷"} <= set(labels)


def test_drawing_does_not_import_pyplot():
    code = (
        "import sys, gammahw; from tests.report.helpers import *;"
        "gammahw.render_html(sample(GOOD, plots=('a',))); print('matplotlib.pyplot' in sys.modules)"
    )
    root = gammahw.__path__[0] + "/.."
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "False\n"


def test_an_earlier_reports_file_stays_if_it_is_an_input(tmp_path):
    sample(GOOD, extra={"learned.toml": "[filter]\norder = 3\n"}).save(tmp_path)
    sample(GOOD, design=tmp_path / "learned.toml").save(tmp_path)
    assert gammahw.load_design(tmp_path / "learned.toml").filter.order == 3


@pytest.mark.parametrize("earlier", ['{"files": ["../outside.png"]}', "[1]", '{"files": [1]}', "{"])
def test_a_damaged_earlier_report_touches_nothing_else(tmp_path, earlier):
    (tmp_path / "outside.png").write_text("mine")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.json").write_text(earlier)
    with pytest.raises(gammahw.InputError, match=r"report\.json \(no record"):
        sample(GOOD).save(tmp_path / "out")
    sample(GOOD).save(tmp_path / "out", force=True)
    assert (tmp_path / "outside.png").read_text() == "mine"


def test_neither_an_input_nor_a_users_own_design_is_replaced(tmp_path):
    (tmp_path / "design.toml").write_text("[filter]\norder = 3\n")
    with pytest.raises(gammahw.InputError, match="is an input of this run"):
        sample(GOOD, design=tmp_path / "design.toml").save(tmp_path)
    with pytest.raises(gammahw.InputError, match="no record that gammahw wrote it"):
        sample(GOOD).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["design.toml"]


def test_a_failed_write_leaves_the_earlier_report_whole(tmp_path):
    def full_disk(path):
        raise OSError(28, "No space left on device")

    sample(GOOD, extra={"learned.toml": "earlier"}).save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(gammahw.InputError, match="No space left"):
        sample(BAD, extra={"big.npy": full_disk}).save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ((GOOD, GOOD), "PASSED: all 2 checks"),
        ((GOOD, SKIPPED), "INCOMPLETE: could not judge ngspice"),
        ((GOOD, BAD), "FAILED: sqnr"),
        ((SKIPPED,), "INCOMPLETE: could not judge ngspice"),
        ((BAD, SKIPPED), "FAILED: sqnr (not run: ngspice)"),
        ((), "PASSED: no check applies"),
    ],
)
def test_verdicts(checks, words):
    result = sample(*checks)
    assert verdict(result)[1] == words and words.startswith(result.verdict)
    assert result.passed == words.startswith("PASSED")


def test_a_headline_leads_the_summary_and_notes_share_the_verdicts_line(tmp_path):
    sample(GOOD, headline="Error 3 dB", verdict_notes=("At a guessed rate.",)).save(tmp_path)
    text = (tmp_path / "report.md").read_text()
    assert "**PASSED: loss. At a guessed rate.**" in text and "- Error 3 dB\n- plain" in text
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["headline"]) == ("PASSED", "Error 3 dB")


def test_junit_does_not_show_an_incomplete_verdict_as_a_success():
    suite = ElementTree.fromstring(junit_xml(sample(GOOD, SKIPPED))).find("testsuite")
    assert suite.get("errors") == "1" and "not installed" in suite.find("testcase/error").text
    assert suite.find("properties/property").get("value") == "INCOMPLETE"


def test_cells():
    values = [None, True, np.int64(48000), 0.123456, -0.0, 48000.0, 1e-9, "Q1.15"]
    assert list(map(cell, values)) == "– yes 48,000 0.1235 0 48,000 1e-09 Q1.15".split()  # noqa: SIM905


@given(st.integers(1, 5000), st.integers(2, 300), st.integers(0, 99))
def test_thinning_keeps_the_ends_and_the_extremes(length, points, seed):
    full = np.random.default_rng(seed).standard_normal(length)
    x, y = thin(np.arange(length), full, points)
    assert len(x) <= points + 4 and np.all(np.diff(x) > 0)
    assert (x[0], x[-1], y.min(), y.max()) == (0, length - 1, full.min(), full.max())
    assert np.array_equal(y, full[x.astype(int)])


def test_no_sentence_for_a_report_marks_code_with_backticks():
    """Every form shows a sentence as it is. Only docstrings and errors may have them."""
    errors = {"InputError", "ToolError", "require_memory"}

    def strings(node):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_docstring or (isinstance(node, ast.Call) and ast.unparse(node.func) in errors):
            return
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        for child in ast.iter_child_nodes(node):
            yield from strings(child)

    texts = (path.read_text("utf-8") for path in Path(gammahw.__file__).parent.rglob("*.py"))
    found = [each for text in texts if "`" in text for each in strings(ast.parse(text))]
    assert [each for each in found if re.search(r"`[a-z][\w .-]*`", each)] == []
