"""`gammahw firmware`, and its code as a user calls it."""

import json
from dataclasses import replace
from functools import cache

import pytest

import gammahw
from gammahw.cli.app import main
from gammahw.codegen.c.printer import print_code
from gammahw.files import write_files
from gammahw.hwverify.c_checks import compiler_checks
from gammahw.hwverify.target import load_target
from tests.codegen.c.helpers import SANITIZERS, build_and_run
from tests.engines.helpers import VECTORS, expected_trace, vector_design
from tests.hwverify.helpers import changed

CALLER = """
#include <stdio.h>
#include "gamma_filter.h"
static const int32_t samples[][2] = {%s};
int main(void)
{
    gamma_filter_state state;
    gamma_filter_init(&state);
    for (size_t n = 0; n < sizeof samples / sizeof *samples; n++) {
        printf("%%ld %%ld ", (long)state.mu, (long)state.weight[0]);
        printf("%%ld ", (long)gamma_filter_step(&state, samples[n][0], samples[n][1]));
        printf("%%ld\\n", (long)state.error);
    }
}
"""


@cache
def generated():
    return gammahw.firmware(vector_design("default"), samples=64, tools=False)


def called(folder, samples):
    result, rows = generated(), ", ".join(f"{{{u}, {d}}}" for u, d in samples)
    files = {"gamma_filter.h": result.header, "gamma_filter.c": result.source}
    write_files(folder, files | {"caller.c": CALLER % rows})
    printed = build_and_run(folder, ["caller.c", "gamma_filter.c"], *SANITIZERS)
    return [list(map(int, line.split())) for line in printed.splitlines()]


def test_a_caller_gets_the_shipped_trace(tmp_path):
    ports, table = generated().target.hardware.ports, expected_trace("default")
    u, d = (ports[f"in_{key}"].load(table[key])[:, 0] for key in "ud")
    columns = zip(*called(tmp_path, zip(u, d, strict=True)), strict=True)
    names = {"mu": "out_mu", "w0": "out_w", "output": "out_y", "error": "out_e"}
    for (name, port), codes in zip(names.items(), columns, strict=True):
        assert ports[port].values(codes).tolist() == table[name].tolist()


def test_an_argument_beyond_its_format_saturates(tmp_path):
    u, d = (generated().target.hardware.ports[name] for name in ("in_u", "in_d"))
    beyond = [("INT32_MAX", "INT32_MIN"), ("INT32_MIN", "INT32_MAX")] * 20
    assert called(tmp_path, beyond) == called(tmp_path, [(u.high, d.low), (u.low, d.high)] * 20)


IN_REAL_UNITS = """
#include <stdio.h>
#include "gamma_filter.h"
#define SCALE(port) (double)(1L << GAMMA_FILTER_##port##_FRACTION)
int main(void)
{
    gamma_filter_state state;
    int32_t y = 0;
    gamma_filter_init(&state);
    for (int n = 0; n < 100; n++)
        y = gamma_filter_step(&state, (int32_t)((10.5 - GAMMA_FILTER_U_OFFSET) * SCALE(U)), 0);
    printf("%f", GAMMA_FILTER_Y_OFFSET + y / SCALE(Y));
}
"""


def test_the_header_alone_gives_real_units(tmp_path):
    changes = {"signal.offset": 10.0, "signal.desired_offset": -48.25, "adapt": None}
    changes |= {"filter.order": 1, "filter.weights": [0.25, 0.5]}
    code = print_code(load_target(vector_design("default").updated(changes)).hardware)
    files = {"gamma_filter.h": code.header, "gamma_filter.c": code.source, "own.c": IN_REAL_UNITS}
    write_files(tmp_path, files)
    printed = build_and_run(tmp_path, ["own.c", "gamma_filter.c"])
    assert float(printed) == pytest.approx(-48.25 + 0.75 * 0.5, abs=0.01)


def test_the_command_writes_code_that_passes_its_checks(tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["firmware", str(VECTORS / "default.toml"), "-o", str(tmp_path), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (stop.value.code, report["verdict"]) == (0, "PASSED")
    assert [check["name"] for check in report["checks"]] == ["selftest", "warnings", "sanitizer"]
    assert (
        "int32_t gamma_filter_step(gamma_filter_state *state, int32_t u, int32_t d);"
        in (tmp_path / "gamma_filter.h").read_text()
    )


@pytest.mark.parametrize(
    ("old", "new", "statuses"),
    [
        ("(int16_t)error;", "(int16_t)(error | 1);", ["fail", "pass", "fail"]),
        ("return y;", "int idle; return y;", ["pass", "fail", "pass"]),
        ("return y;", "volatile int32_t z = y * INT32_MAX; (void)z; return y;",
         ["pass", "pass", "fail"]),
    ],
)  # fmt: skip
def test_each_check_can_fail(old, new, statuses):
    result = generated()
    files = {
        "gamma_filter.h": result.header,
        "gamma_filter.c": changed(result.source, old, new),
        "gamma_filter_test.c": result.self_test.text,
    }
    assert [check.status for check in compiler_checks(files, "gamma_filter")] == statuses


def test_without_a_compiler_the_verdict_is_incomplete(monkeypatch, tmp_path):
    result = generated()
    monkeypatch.setenv("PATH", str(tmp_path))
    result = replace(result, checks=compiler_checks({}, "gamma_filter"))
    assert result.verdict == "INCOMPLETE"
    assert "gcc is not installed" in result.check("selftest").detail
