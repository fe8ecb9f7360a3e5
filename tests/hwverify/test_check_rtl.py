"""`check --rtl`, on a plain model that was written apart from the graph."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import gammahw
from gammahw import InputError
from gammahw.commands import check as check_study
from gammahw.hwverify import testbench
from gammahw.testing import assert_rtl_matches
from tests.cli.helpers import run_cli
from tests.hwverify.helpers import DEFAULT, changed, generated

PLAIN = (Path(__file__).parent / "plain_filter.sv").read_text()
PORTS = {
    "clk": "clock", "rst": "reset_n", "in_valid": "enable", "in_u": "sample", "in_d": "target",
    "out_y": "estimate", "out_e": "residual", "out_mu": "rate", "out_w": "weights",
}  # fmt: skip
OPTIONS = {"ports": PORTS, "ties": {"test_mode": 0}, "reset_low": True, "latency": 2}


@pytest.fixture(autouse=True)
def one_search(monkeypatch):
    """Every test here has the same design, so its golden vectors are searched for once."""
    monkeypatch.setattr(check_study, "load_target", lambda *_, **__: generated().target)


def checked(folder, source=PLAIN, **options):
    (folder / "mine.sv").write_text(source)
    return gammahw.check(DEFAULT, rtl=folder / "mine.sv", **(OPTIONS | options))


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.long)])
def test_the_plain_model_passes(simulator, tmp_path):
    result = checked(tmp_path, simulator=simulator, parameters={"K": 3})
    assert result.passed and result.data()["signals"] == ["out_y", "out_e", "out_mu", "out_w"]
    assert result.data()["rows"] == len(generated().vectors)


long = pytest.mark.long


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("nearest(y, 13)", "floored(y, 13)", "output rounds floor, where the design has half-even"),
        ("saturate(target - y", "wrap(target - y", "error wraps, where the design saturates"),
        ("56+24*k", "56+24*(K-k)", "out_w has its elements in reverse order"),
        pytest.param("nearest(m * (x", "floored(m * (x", "tap rounds floor", marks=long),
        pytest.param("nearest(g, 13)", "floored(g, 13)", "gradient rounds floor", marks=long),
        pytest.param("saturate(a[k]", "wrap(a[k]", "sensitivity wraps", marks=long),
        pytest.param(" && down[0]", "", "every signal rounds half-up", marks=long),
        pytest.param("e * g, 10", "-e * g, 10", "update of mu has the wrong sign", marks=long),
        pytest.param("mu = 1 << 22;", "mu = 1 << 21;", "mu another starting value", marks=long),
        ("a[k] = 0;", "if ($time < 300) a[k] = 0;", "through a reset"),
        pytest.param("e * g, 10", "e * g, 11", "mu_step is 0.0078125", marks=long),
        pytest.param("15, 1 << 23", "15, (1 << 24) - 1", "not clamped at mu_max", marks=long),
        pytest.param("else if (enable)", "else", "advances while in_valid is low", marks=long),
        pytest.param(
            "mu = 1 << 22;", "if ($time < 300) mu = 1 << 22;", "through a reset", marks=long
        ),
    ],
)
def test_one_fault_is_named(old, new, cause, tmp_path):
    result = checked(tmp_path, changed(PLAIN, old, new))
    assert not result.passed and cause in result.digital.causes[0]
    first = result.digital.comparison.first
    assert f"at sample {first.sample:,}" in result.checks[0].detail and first.got != first.expected


TAP = "x[k] = saturate(x[k] + nearest(m * (x[k-1] - x[k]), 14), 16);"
WEIGHT = "w[k] = saturate(w[k] + nearest(e * x[k], 12), 24);"
SENSITIVITY = next(line.strip() for line in PLAIN.splitlines() if "a[k] = saturate" in line)
MU = "mu = limit(mu + nearest(e * g, 10), 1 << 15, 1 << 23);"
DOWN, UP = "for (k = K; k > 0; k = k - 1)", "for (k = 1; k <= K; k = k + 1)"
ALL = "for (k = 0; k <= K; k = k + 1)"
MISTAKES = {
    "the taps are updated in place": {TAP: "", MU: f"{MU} {UP} {TAP}"},
    "the weights are updated from the new taps": {WEIGHT: "", MU: f"{MU} {ALL} {WEIGHT}"},
    "the taps and the sensitivities are updated in place": {DOWN: UP},
    "the sensitivities are updated in place": {SENSITIVITY: "", DOWN: f"{UP} {SENSITIVITY} {DOWN}"},
    "the sensitivities are updated from the new taps": {
        SENSITIVITY: "",
        MU: f"{MU} {DOWN} {SENSITIVITY}",
    },
    "mu is updated before it is used": {MU: "", DOWN: f"{MU} m = nearest(mu, 9); {DOWN}"},
    "the taps are updated before they are used": {TAP: "", "y = 0;": f"y = 0; {DOWN} {TAP}"},
    "gradient is computed from the new weights": {
        DOWN: f"g = 0; {ALL} g = g + saturate(nearest(w[k], 8), 16) * a[k];"
        f"g = saturate(nearest(g, 13), 16); {DOWN}"
    },
    "the accumulator of output is not cleared": {
        "mu, m,": "total, mu, m,",
        "mu = 1 << 22;": "mu = 1 << 22; total = 0;",
        "y = saturate(nearest(y,": "total = total + y; y = saturate(nearest(total,",
    },
    "the accumulator of output starts from its last result": {
        "y = 0;": "y = y <<< 13;",
        "mu = 1 << 22;": "mu = 1 << 22; y = 0;",
    },
    "each product in output is rounded": {"y + c * x[k]": "y + (nearest(c * x[k], 13) <<< 13)"},
    "each product in gradient is truncated": {"g + c * a[k]": "g + ((c * a[k] >>> 13) <<< 13)"},
    "the sum for output leaves out its last term": {"y = y + c": "if (k < K) y = y + c"},
    "the last of the weights is never updated": {WEIGHT: f"if (k < K) {WEIGHT}"},
    "the taps: the sum is rounded": {"x[k] + nearest(m * (x": "nearest((x[k] <<< 14) + m * (x"},
    "the weights are updated from the previous sample's error": {
        "mu, m,": "late, mu, m,",
        "mu = 1 << 22;": "mu = 1 << 22; late = 0;",
        "e * x[k]": "late * x[k]",
        MU: f"{MU} late = e;",
    },
}


def mistaken(cause):
    source = PLAIN
    for old, new in MISTAKES[cause].items():
        source = changed(source, old, new)
    return source


@pytest.mark.parametrize(
    "cause", [*list(MISTAKES)[:2], *(pytest.param(c, marks=long) for c in list(MISTAKES)[2:])]
)
def test_a_mistake_of_folded_rtl_is_named(cause, tmp_path):
    named, *equivalent = checked(tmp_path, mistaken(cause)).digital.causes
    assert named.startswith(cause) and "but not all" not in named
    # A weight that starts at 0 also stays there if its tap does.
    assert equivalent in ([], ["the last of the taps is never updated"])


def test_the_report_shows_both_waveforms_and_the_models_inner_values(tmp_path):
    result = checked(tmp_path, changed(PLAIN, "nearest(y, 13)", "floored(y, 13)"))
    first, values = result.data()["mismatch"], {v.name: v for v in result.data()["model_values"]}
    now = {name: value.codes for name, value in values.items()}
    exact = np.dot(now["weight_operand"], now["in_u"] + now["tap"])
    assert now["output"] == [round(exact / 2**13)] == [first.expected]
    assert first.got == exact // 2**13 and values["tap_next"].before == now["tap"]
    model, yours, _ = result.figures()["mismatch"].axes[0].lines
    at = list(model.get_xdata()).index(first.sample)
    assert (model.get_ydata()[at], yours.get_ydata()[at]) == (first.expected, first.got)
    assert "weight_operand" in gammahw.render_html(result)


@pytest.mark.parametrize(("latency", "words"), [(1, "1 late"), (4, "2 early")])
def test_a_wrong_latency_is_named(latency, words, tmp_path):
    (cause,) = checked(tmp_path, latency=latency).digital.causes
    assert cause.startswith("the latency is off by") and cause.endswith(words)


def test_symmetric_saturation_is_named(tmp_path):
    source = changed(generated().source, "ERROR_MIN = -16'sd32768", "ERROR_MIN = -16'sd32767")
    (tmp_path / "a.sv").write_text(source)
    (cause,) = gammahw.check(DEFAULT, rtl=tmp_path / "a.sv").digital.causes
    assert cause.startswith("out_e saturates symmetrically")


def test_an_unknown_output_fails(tmp_path):
    result = checked(tmp_path, changed(PLAIN, "e[15:0]", "16'bx"))
    assert "out_e (your residual) is X or Z" in result.checks[0].detail
    assert "not reset" in result.checks[0].advice


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        ("out_valid <= take", "out_valid <= 1'b0", "silent"),
        ("wire take", "initial #5000 $finish;\n wire take", "ended the simulation"),
    ],
)
def test_a_design_that_stops_fails(old, new, detail, tmp_path):
    (tmp_path / "a.sv").write_text(changed(generated().source, old, new))
    with pytest.raises(AssertionError, match=detail):
        assert_rtl_matches(DEFAULT, tmp_path / "a.sv")


@long
def test_a_design_that_stalls_passes(tmp_path):
    slow = "logic [1:0] turn = 0; always @(posedge clk) turn <= turn + 1; assign in_ready = !turn;"
    (tmp_path / "a.sv").write_text(changed(generated().source, "assign in_ready = !rst;", slow))
    assert_rtl_matches(DEFAULT, tmp_path / "a.sv")


def test_a_design_that_runs_on_every_clock_passes(tmp_path):
    source = changed(changed(PLAIN, " input enable,", ""), "else if (enable)", "else")
    result = checked(tmp_path, source, ports=PORTS | {"in_valid": "", "out_w": ""})
    assert result.passed and "has no in_valid, out_w" in result.digital.remarks[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ties": {}}, "nothing drives test_mode of plain_filter"),
        ({"latency": None}, "has no out_valid: give --port out_valid=NAME, or --latency"),
        ({"parameters": {"K": 4}}, r"weights has 120 bits, but the design's out_w has 96"),
        ({"parameters": {"J": 4}}, "parameter `?J`? not found"),
        ({"ports": PORTS | {"in_u": "sampel"}}, "did you mean 'sample'"),
        ({"ports": PORTS | {"out_z": "rate"}}, "unknown port 'out_z'"),
        ({"ports": PORTS | {"in_u": "a), .b(c"}}, "not a plain name"),
        ({"ports": PORTS | {"in_d": ""}, "ties": {"test_mode": 0, "target": 0}}, "has no in_d"),
        ({"top": "-o/tmp/x"}, "not a plain name"),
        ({"top": "absent"}, "cannot compile"),
        ({"simulator": "questa"}, "unknown simulator"),
        ({"bias": 1.0}, "--bias is for --netlist, not --rtl"),
    ],
)
def test_what_cannot_be_wired_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        checked(tmp_path, **options)


def test_the_command_takes_several_files_and_writes_junit(tmp_path):
    folder = tmp_path / "my $(files); here"
    folder.mkdir()
    (folder / "core.sv").write_text(changed(generated().source, "out_e <= error", "out_e <= y"))
    (folder / "spare.sv").write_text("module spare; endmodule\n")
    files, junit = [folder / "spare.sv", folder / "core.sv"], tmp_path / "out.xml"
    done = run_cli(
        "check", DEFAULT, "--rtl", *files, "--junit", junit, "-o", tmp_path / "r", "--json"
    )
    report = json.loads(done.stdout)
    assert done.status == 1 and report["mismatch"]["signal"] == "out_e"
    assert "out_e is" in ElementTree.parse(junit).find("testsuite/testcase/failure").get("message")
    assert run_cli("check", DEFAULT, "--rtl", files[1], "--junit", files[1]).status == 2


@pytest.mark.parametrize(("start", "rows"), [("", 0), pytest.param("#3000;", 28, marks=long)])
def test_a_design_that_hangs_fails_long_before_the_time_out(start, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(testbench, "FIRST_TRY", 1.5)
    loop = f"logic z = 0; initial begin {start} while (1) z = !z; end\n wire take"
    (tmp_path / "a.sv").write_text(changed(generated().source, "wire take", loop))
    result = gammahw.check(DEFAULT, rtl=tmp_path / "a.sv")
    assert not result.passed and "the design hangs" in result.checks[0].detail
    assert abs(result.data()["rows"] - rows) <= 2


def test_a_run_that_is_only_slow_gets_the_next_time_out(tmp_path):
    pulse = tmp_path / "pulse"
    script = 'for i in $(seq 20); do echo >> "$0"; sleep 0.05; done; echo gammahw bench: END'
    command = ["sh", "-c", script, str(pulse)]
    assert testbench._run(command, pulse, [0.8, 60]) == ""
    with pytest.raises(gammahw.ToolError, match="give a longer --timeout"):
        testbench._run(command, pulse, [0.8])


def test_the_main_output_is_left_out_only_on_request(tmp_path):
    ports = {ours: theirs for ours, theirs in PORTS.items() if ours != "out_y"}
    with pytest.raises(InputError, match="has no out_y: give --port out_y=NAME, with one of estim"):
        checked(tmp_path, ports=ports)
    assert checked(tmp_path, ports=ports | {"out_y": ""}).passed
