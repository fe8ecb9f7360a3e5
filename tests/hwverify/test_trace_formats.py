"""Traces as HDL simulators and logic analysers write them."""

import random
from contextlib import suppress

import pytest

import gammahw
from gammahw import InputError
from gammahw.hwverify.recording import TraceFile
from gammahw.testing import assert_trace_matches
from tests.hwverify.helpers import generated
from tests.signals.test_instruments import ENCODINGS, FILES

DESIGN = FILES / "trace_design.toml"
_ROWS = [line.split(", ") for line in (FILES / "signaltap_trace_hex.csv").read_text().split("\n")]
PAIRS = [tuple((int(row[at], 16) ^ 2**15) - 2**15 for at in (1, 18)) for row in _ROWS[6:66]]


def bits(code, width=16):
    return f"{code % 2**width:0{width}b}"


def vector(declaration, width=16, spell=lambda word: word):
    """A way to dump a port: its declarations, and the changes that give it a code."""
    return (
        lambda name: f"$var {declaration.format(name)} $end\n",
        lambda name, code: f"b{spell(bits(code, width))} <{name}\n",
    )


def split(indexes, pattern="{} [{}]"):
    low = min(indexes)
    return (
        lambda name: "".join(
            f"$var wire 1 {name}{at} {pattern.format(name, at)} $end\n" for at in indexes
        ),
        lambda name, code: "".join(f"{code >> (at - low) & 1}{name}{at}\n" for at in indexes),
    )


PLAIN = vector("wire 16 <{0} {0} [15:0]")
STYLES = {
    "ModelSim bits": split(range(15, -1, -1)),
    "ModelSim fixed-point bits": split(range(0, -16, -1)),
    "bits from the lowest": split(range(16), "{}[{}]"),
    "bits in parentheses": split(range(15, -1, -1), "{}({})"),
    "GHDL sfixed": vector("reg 16 <{0} {0}[0:-15]"),
    "GHDL integer": vector("integer 32 <{0} {0}", 32),
    "GHDL weak levels": vector("reg 16 <{0} {0}[15:0]", 16, lambda word: word.replace("1", "H")),
    "a wider signal": vector("wire 18 <{0} {0} [17:0]", 18),
    "dumpports": (
        lambda name: f"$var port [15:0] <{name} {name} $end\n",
        lambda name, code: f"p{bits(code).replace('0', 'L').replace('1', 'H')} 6 6 <{name}\n",
    ),
}


def dump(folder, input_style, output_style, pairs=PAIRS):
    text = "$timescale\n  1 fs\n$end\n$scope module standard $end\n$upscope $end\n"
    text += "$scope module tb $end\n$var reg 1 ! clk $end\n$comment state is not handled $end\n"
    text += input_style[0]("in_u") + output_style[0]("out_y")
    text += "$upscope $end\n$enddefinitions $end\n#0\nU!\n"
    for n, (u, y) in enumerate(pairs):
        text += f"#{10 * n + 1}\n0!\n{input_style[1]('in_u', u)}{output_style[1]('out_y', y)}"
        text += f"#{10 * n + 5}\n1!\n"
    (folder / "t.vcd").write_text(text)
    return folder / "t.vcd"


@pytest.mark.parametrize(
    "file", ["modelsim_bits.vcd", "negative_range.vcd", "signaltap_trace_hex.csv"]
)
def test_sample_traces(file):
    assert assert_trace_matches(DESIGN, FILES / file).data()["rows"] == 60


@pytest.mark.parametrize("style", STYLES)
def test_dumps_pass_with_either_port_in_any_style_and_a_wrong_bit_fails(tmp_path, style):
    for styles in ((STYLES[style], PLAIN), (PLAIN, STYLES[style])):
        assert assert_trace_matches(DESIGN, dump(tmp_path, *styles)).data()["rows"] == 60
    wrong = [(u, y ^ (n == 30)) for n, (u, y) in enumerate(PAIRS)]
    with pytest.raises(AssertionError, match="at sample 30, out_y"):
        assert_trace_matches(DESIGN, dump(tmp_path, PLAIN, STYLES[style], wrong))


@pytest.mark.parametrize(
    ("style", "message"),
    [
        (split([*range(9), *range(10, 16)]), r"out_y\[15:0\] lacks bit 9"),
        (vector("reg 16 <{0} {0}[1:-14]"), "14 fraction bits, but the design's out_y is Q1.15"),
    ],
)
def test_a_bus_that_is_not_the_port_is_refused(tmp_path, style, message):
    with pytest.raises(InputError, match=message):
        gammahw.check(DESIGN, trace=dump(tmp_path, PLAIN, style))


def test_an_undefined_output_fails(tmp_path):
    undefined = vector("reg 16 <{0} {0}[15:0]", 16, lambda word: "U" + word[1:])
    with pytest.raises(AssertionError, match="is X or Z"):
        assert_trace_matches(DESIGN, dump(tmp_path, PLAIN, undefined))


@pytest.mark.parametrize(
    ("radix", "spelling"),
    [("HEX", "04x"), ("OCTAL", "06o"), ("BINARY", "016b"), ("UNSIGNED", "d"), ("SIGNED", "")],
)
def test_logic_analysers_in_every_radix(tmp_path, radix, spelling):
    cells = [[format(c % 2**16 if spelling else c, spelling) for c in pair] for pair in PAIRS]
    ila = "Sample in Buffer,TRIGGER,top/in_u[15:0],top/out_y[15:0]\n"
    ila += f"Radix - UNSIGNED,UNSIGNED,{radix},{radix}\n"
    tap = f"Groups:\nf:dut|in_u[15..0] =, {radix.lower()}\nf:dut|out_y[15..0] =, {radix.lower()}\n"
    tap += "\nData:\ntime unit: s, go, f:dut|in_u[15..0], f:dut|out_y[15..0], \n0, X, XX, XX, \n"
    for head in (ila, tap):
        rows = "".join(f"{n},0,{u},{y}\n" for n, (u, y) in enumerate(cells, 1))
        (tmp_path / "t.csv").write_text(head + rows)
        assert assert_trace_matches(DESIGN, tmp_path / "t.csv").data()["rows"] == 60


def test_an_analysers_row_of_x_amid_a_trace_is_named(tmp_path):
    rows = [f"{n}, {u}, {y},\n" for n, (u, y) in enumerate(PAIRS)]
    rows.insert(30, "30, X, X,\n")
    (tmp_path / "t.csv").write_text("time unit: s, in_u, out_y,\n" + "".join(rows))
    with pytest.raises(InputError, match="line 32: 'X' stands among"):
        gammahw.check(DESIGN, trace=tmp_path / "t.csv")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_traces_in_any_encoding(tmp_path, encoding):
    rows = "".join(f"{u};{y}\r\n" for u, y in PAIRS)
    (tmp_path / "t.csv").write_bytes(f"Run at 25 °C\r\nu;y\r\n{rows}".encode(encoding))
    assert assert_trace_matches(DESIGN, tmp_path / "t.csv").data()["rows"] == 60


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file", ["modelsim_bits.vcd", "signaltap_trace_hex.csv"])
def test_damaged_traces_are_read_or_refused(tmp_path, file):
    text, chance, read = (FILES / file).read_text()[:2200].rpartition("\n")[0], random.Random(0), 0
    scraps = ["", "\n", ",", " ", "X", "-", "[", "]", ":", "..", "$end", "p", "1e999", "9" * 400]
    for _ in range(150):
        damaged = text
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged))
            damaged = damaged[:at] + chance.choice(scraps) + damaged[at + chance.randint(0, 5) :]
        (tmp_path / file).write_text(damaged)
        with suppress(InputError):
            trace = TraceFile(generated().target.hardware, [tmp_path / file], {})
            read += bool(trace.read(as_codes=trace.whole, latency=0))
    assert 0 < read < 150
