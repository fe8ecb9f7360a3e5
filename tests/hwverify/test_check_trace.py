"""`check --trace`, and the files that `rtl` exports."""

import re
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gammahw
from gammahw import InputError
from gammahw.codegen.ports import Port
from gammahw.commands import check as check_study
from gammahw.files import write_files
from gammahw.hwverify.exports import FORMATS, exports
from gammahw.hwverify.recording import TraceFile
from gammahw.hwverify.words import from_characters, hex_text, hex_words
from gammahw.testing import assert_trace_matches
from tests.commands.verify.helpers import STILL
from tests.engines.helpers import TRACED, VECTORS, expected_trace, vector_design
from tests.hwverify.helpers import DEFAULT, changed, generated, run_bench

TABLE = expected_trace("default")
CODES = {
    name: np.rint(np.clip(TABLE[name] * 2**15, -32768, 32767)).astype(int).tolist()
    for name in ("u", "d", "output", "error")
}


def table(folder, columns, separator=",", cell=str, name="t.csv"):
    rows = [columns, *(map(cell, row) for row in zip(*columns.values(), strict=True))]
    (folder / name).write_text("".join(separator.join(row) + "\n" for row in rows))
    return folder / name


@pytest.fixture
def one_search(monkeypatch):
    monkeypatch.setattr(check_study, "load_target", lambda *_, **__: generated().target)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("rtl"), generated()
    files = exports(made.target.hardware, made.vectors, made.response, FORMATS)
    write_files(folder, made.attachments(folder) | files)
    return folder


@pytest.mark.parametrize("name", TRACED)
def test_the_shipped_traces_pass_in_every_column(name):
    result = assert_trace_matches(vector_design(name), VECTORS / f"{name}.csv")
    ports = {"out_y", "out_e", "out_mu", "out_x", "out_w"}
    assert set(result.data()["signals"]) == (ports | {"out_nu"} if name == "gamma2" else ports)


@pytest.mark.parametrize("suffix", ["csv", "vcd", "npz"])
def test_what_simulate_writes_passes_and_a_part_of_it_is_short(suffix, tmp_path):
    design = vector_design("default").updated({"signal.samples": 300, "signal.offset": 0.1})
    path = tmp_path / f"t.{suffix}"
    gammahw.simulate(design, engine="fixed", output=path)
    assert_trace_matches(design, path)
    with pytest.raises(AssertionError, match=r"short|at sample 299"):
        assert_trace_matches(design.updated({"signal.samples": 400}), path)


def test_a_part_of_the_default_signal_is_short_unless_that_is_meant(tmp_path):
    # The design is complete, since what is derived depends on the length of the signal.
    design, path = STILL.updated({"signal": {}}), tmp_path / "t.csv"
    gammahw.simulate(design, engine="fixed", samples=100, output=path)
    with pytest.raises(AssertionError, match=r"(?s)short: 100 rows.*give --samples 100"):
        assert_trace_matches(design, path)
    assert_trace_matches(design, path, samples=100)


def test_a_trace_of_another_input_than_the_one_given_fails(tmp_path):
    path, other = table(tmp_path, CODES), TABLE["u"].copy()
    assert_trace_matches(DEFAULT, path, input=other[:200], desired=TABLE["d"][:200])
    other[9] += 0.01
    with pytest.raises(AssertionError, match="not that of --input at sample 9"):
        assert_trace_matches(DEFAULT, path, input=other, desired=TABLE["d"])


def test_a_networks_trace_is_in_the_datas_units(tmp_path):
    network = {"kind": "focused", "order": 2, "hidden": [3], "bits": 8}
    signal = {"source": "mackey-glass", "samples": 600, "horizon": 2}
    design = gammahw.load_design({"network": network, "signal": signal, "adapt": {}})
    gammahw.simulate(design, engine="fixed", output=tmp_path / "t.csv")
    assert assert_trace_matches(design, tmp_path / "t.csv").data()["rows"] == 600


@pytest.mark.usefixtures("one_search")
class TestTables:
    @pytest.mark.parametrize(
        ("separator", "cell", "options"),
        [
            (",", str, {}),
            (";", lambda code: repr(code / 2**15).replace(".", ","), {}),
            (" ", lambda code: f"{code / 2**15:.6f}", {}),
            ("\t", lambda code: str(code % 2**16), {}),
            (",", lambda code: f"0x{code % 2**32:08X}", {}),
            (",", lambda code: f"16'b{code % 2**16:b}", {}),
            (",", lambda code: f"{code % 2**16:04x}", {"numbers": "hex"}),
        ],
    )
    def test_any_spelling_of_the_numbers(self, separator, cell, options, tmp_path):
        result = assert_trace_matches(DEFAULT, table(tmp_path, CODES, separator, cell), **options)
        assert result.data()["rows"] == len(TABLE)

    def test_a_logic_analysers_export(self, tmp_path):
        rows = ["Sample in Buffer,top/din[15:0],top/in_d[15:0],top/dout[15:0]"]
        rows += ["Radix - UNSIGNED,HEX,SIGNED,HEX"]
        for at, (u, d, y) in enumerate(
            zip(CODES["u"], CODES["d"], [0, 0, *CODES["output"]], strict=False)
        ):
            rows.append(f"{at},{u % 2**16:04x},{d},{y % 2**16:04x}")
        (tmp_path / "ila.csv").write_text("\n".join(rows))
        ports = {"in_u": "din", "out_y": "dout"}
        assert_trace_matches(DEFAULT, tmp_path / "ila.csv", ports=ports, latency=2)
        with pytest.raises(AssertionError, match="latency is off by 1"):
            assert_trace_matches(DEFAULT, tmp_path / "ila.csv", ports=ports, latency=1)

    @pytest.mark.parametrize(
        ("cell", "detail"),
        [("x", "is X or Z"), ("nan", "is X or Z"), (1, "is 1 ")],
    )
    def test_one_bad_cell_fails(self, cell, detail, tmp_path):
        errors = [*CODES["error"][:7], cell, *CODES["error"][8:]]
        with pytest.raises(AssertionError, match=rf"at sample 7, out_e \(your error\) {detail}"):
            assert_trace_matches(DEFAULT, table(tmp_path, CODES | {"error": errors}))

    def test_an_overflow_among_signed_codes_is_no_bit_pattern(self, tmp_path):
        errors, at = list(CODES["error"]), int(np.argmin(CODES["error"]))
        errors[at] += 2**16
        with pytest.raises(AssertionError, match=f"at sample {at}, out_e"):
            assert_trace_matches(DEFAULT, table(tmp_path, CODES | {"error": errors}))

    @pytest.mark.parametrize(
        "columns",
        [
            {"u": [0] * 50, "d": [0] * 50, "y": [0] * 50},
            {name: codes[:1] for name, codes in CODES.items()},
        ],
    )
    def test_a_trace_that_tests_nothing_fails(self, columns, tmp_path):
        with pytest.raises(AssertionError, match="too short or too quiet"):
            assert_trace_matches(DEFAULT, table(tmp_path, columns))

    def test_the_main_output_may_be_absent_only_if_the_user_says_so(self, tmp_path):
        zeros = [0] * len(TABLE)
        path = table(tmp_path, {name: TABLE[name] for name in ("u", "d", "mu")} | {"y_out": zeros})
        with pytest.raises(InputError, match=r"no output to compare: .* with one of y_out"):
            gammahw.check(DEFAULT, trace=path)
        assert not gammahw.check(DEFAULT, trace=path, ports={"out_y": "y_out"}).passed
        assert_trace_matches(DEFAULT, path, ports={"out_y": ""})
        path = table(tmp_path, {"u": CODES["u"], "d": CODES["d"], "x0": CODES["u"]})
        with pytest.raises(AssertionError, match="too short or too quiet"):
            assert_trace_matches(DEFAULT, path, ports={"out_y": ""})

    def test_the_summary_names_what_is_absent(self, tmp_path):
        remarks = assert_trace_matches(DEFAULT, table(tmp_path, CODES)).digital.remarks
        assert "It has no out_mu, out_x, out_w, so that is not tested." in remarks

    def test_a_silent_or_short_trace_fails(self, tmp_path):
        with pytest.raises(AssertionError, match="silent"):
            assert_trace_matches(DEFAULT, table(tmp_path, {"out_y": []}))
        short = CODES | {"output": CODES["output"][:200] + [""] * 50}
        with pytest.raises(AssertionError, match="short: 200 rows of 250"):
            assert_trace_matches(DEFAULT, table(tmp_path, short))
        with pytest.raises(AssertionError, match="short: 250 rows of 260"):
            assert_trace_matches(DEFAULT, table(tmp_path, CODES), samples=260)

    def test_another_rounding_is_named(self, tmp_path):
        theirs = vector_design("default").updated({"formats.weight.rounding": "toward-zero"})
        trace = gammahw.simulate(theirs, TABLE["u"], TABLE["d"], engine="fixed")
        columns = {"u": TABLE["u"], "d": TABLE["d"], "Y": trace["output"], "w[2]": trace["w2"]}
        with pytest.raises(AssertionError, match="Likely cause: weight rounds toward-zero"):
            assert_trace_matches(DEFAULT, table(tmp_path, columns))

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("1,2\n3,4\n", "no header that names a port"),
            ("u,d\n1,2\n", "no output to compare"),
            ("u,y\n1,0\n", "no in_d"),
            ("u,d,y\n1,2,0\n1,,0\n1,2,0\n", "line 3, column 'd': the cell is empty"),
            ("u,d,y\n1,2,00af\n", "give --numbers hex"),
            ("u,d,y,output\n1,2,0,0\n", "two columns stand for out_y"),
            ("u,d,y\n1,2,0,5\n", "line 2: there are 4 values"),
            ("u,d,y\nV,V,-\n1,2,0\nnan,2,0\n", "in_u is X or NaN at sample 1"),
            ("u,d,y\n70000,2,0\n", "in_u is no code of Q1.15 at sample 0"),
        ],
    )
    def test_an_unusable_table_is_refused(self, text, message, tmp_path):
        (tmp_path / "t.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            gammahw.check(DEFAULT, trace=tmp_path / "t.csv")

    @pytest.mark.parametrize("name", ["vectors.csv", "vectors.vcd", "."])
    def test_the_exported_vectors_pass(self, name, exported):
        result = assert_trace_matches(DEFAULT, exported / "vectors" / name)
        assert result.data()["rows"] == len(generated().vectors)

    def test_part_of_the_golden_vectors_is_short(self, exported, tmp_path):
        lines = (exported / "vectors" / "vectors.csv").read_text().splitlines()
        (tmp_path / "t.csv").write_text("\n".join(lines[:-10]))
        with pytest.raises(AssertionError, match="short"):
            assert_trace_matches(DEFAULT, tmp_path / "t.csv")
        assert_trace_matches(
            DEFAULT, exported / "vectors" / "out_w.hex", golden=True, ports={"out_y": ""}
        )

    def test_a_simulators_own_dump_passes(self, exported):
        dump = 'initial begin $dumpfile("run.vcd"); $dumpvars; end\n wire take'
        (exported / "dump.sv").write_text(changed(generated().source, "wire take", dump))
        for command in ("iverilog -g2012 -o dump gamma_filter_tb.sv dump.sv", "vvp dump"):
            subprocess.run(command.split(), cwd=exported, check=True, capture_output=True)
        result = assert_trace_matches(DEFAULT, exported / "run.vcd")
        assert result.data()["rows"] == len(generated().vectors)


@pytest.mark.parametrize("name", ["vectors.csv", "vectors.vcd", "out_w.hex"])
def test_damaged_files_are_read_or_refused(name, exported, tmp_path):
    text, random = (exported / "vectors" / name).read_bytes()[:1500], np.random.default_rng(0)
    scraps = [
        b"",
        b"\n",
        b",",
        b" ",
        b"x",
        b"#",
        b"$end",
        b"-",
        b"1e999",
        b"\xff",
        b'"',
        b"@9",
        b"9" * 5000,
    ]
    read, waived = 0, {"out_y": ""} if name == "out_w.hex" else {}
    for _ in range(300):
        damaged = bytearray(text)
        for at in random.integers(0, len(text), random.integers(1, 4)):
            damaged[at : at + random.integers(0, 9)] = scraps[random.integers(len(scraps))]
        (tmp_path / name).write_bytes(damaged)
        with suppress(InputError):
            file = TraceFile(generated().target.hardware, [tmp_path / name], waived)
            read += bool(file.read(as_codes=file.whole, latency=int(random.integers(3))))
    assert 0 < read < 300


def test_coe_and_mif_hold_the_words_of_the_hex_files(exported):
    words = (exported / "vectors" / "out_w.hex").read_text().split()
    coe, mif = ((exported / "vectors" / f"out_w.{kind}").read_text() for kind in ("coe", "mif"))
    assert re.split(r",\s*", coe.partition("vector=")[2].strip().removesuffix(";")) == words
    assert f"DEPTH = {len(words)};\nWIDTH = 96;" in mif and mif.endswith("END;\n")
    assert re.findall(r"(?m)^\d+ : (\w+);", mif.lower()) == words
    assert (exported / "coefficients" / "mu.hex").read_text() == "400000\n"
    assert run_bench(exported).returncode == 0


def test_the_c_headers_compile_and_hold_the_codes(exported):
    (exported / "main.c").write_text(
        '#include <stdio.h>\n#include "vectors/vectors.h"\n#include "coefficients/coefficients.h"\n'
        'int main(void) { printf("%d %d %u", gamma_filter_in_u[9], gamma_filter_out_w[99][2],'
        " gamma_filter_mu[0] >> (GAMMA_FILTER_MU_FRACTION - 1)); }\n"
    )
    subprocess.run(
        ["gcc", "-Werror", "-pedantic", "main.c", "-o", "main"], cwd=exported, check=True
    )
    printed = subprocess.run([exported / "main"], capture_output=True, text=True, check=True).stdout
    made = generated()
    wanted = made.vectors.inputs["in_u"][9, 0], made.response.outputs["out_w"][99, 2], 1
    assert printed.split() == list(map(str, wanted))


@given(st.integers(1, 32), st.integers(1, 5), st.booleans(), st.randoms(use_true_random=False))
def test_hex_words_are_pythons_and_read_back(bits, count, signed, random):
    port = Port("p", "p", bits, signed, 0, (count,))
    codes = np.array(
        [[random.randint(port.low, port.high) for _ in range(count)] for _ in range(4)]
    )
    packed = [
        sum(code % 2**bits << bits * at for at, code in enumerate(row)) for row in codes.tolist()
    ]
    assert [int(word, 16) for word in hex_words(codes, bits)] == packed
    lines = np.frombuffer(hex_text(codes, bits), dtype=np.uint8).reshape(4, -1)[:, :-1]
    found, unknown = from_characters(lines, port)
    assert (found == codes).all() and not unknown.any()
