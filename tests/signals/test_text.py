"""Text tables as instruments and spreadsheets save them."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gammahw import InputError, read_signal, read_table
from gammahw.signals import text

VALUES = [0.5, -1.25, 0.03125, 2.0, -0.75, 1.5]


def rows(pattern, end="\n", comma=False):
    lines = [
        pattern.format(n=n, t=n * 1e-3, v=v, w=-v, c=f"{v}".replace(".", ","))
        for n, v in enumerate(VALUES)
    ]
    body = end.join(lines) + end
    return body.replace(".", ",") if comma else body


@pytest.fixture
def save(tmp_path):
    def write(content, name="signal.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(params=["by line", "in bulk"])
def either_parser(request, monkeypatch):
    if request.param == "in bulk":
        monkeypatch.setattr(text, "BULK", 1)


SEGMENT = (
    "Channels\t1\t\nSamples\t3\t\nX0\t0,0E+0\t\nDelta_X\t0,000250\t\n***End_of_Header***\t\t\n"
    "X_Value\tv\tComment\n"
)
LABVIEW = "LabVIEW Measurement\t\nTime\t10:00:00,5\n***End_of_Header***\t\n\t\n" + SEGMENT

LAYOUTS = {
    "bare column": (rows("{v}"), None, None),
    "header": ("volts\n" + rows("{v}"), None, None),
    "time": ("time,v\n" + rows("{t},{v}"), None, 1000),
    "time last": ("v,Time\n" + rows("{v},{t}"), None, 1000),
    "no header": (rows("{t},{v}"), None, 1000),
    "no last newline": ("t,v\n" + rows("{t},{v}").strip(), None, 1000),
    "units row": (
        "X,CH1,CH2,\r\nSecond,Volt,Volt,\r\n" + rows("{t:e},{w},{v},", "\r\n"),
        "ch2",
        1000,
    ),
    "start and increment": (
        "X,CH1,Start,Increment,\nSequence,Volt,-3.5e-03,5.000000e-06,\n" + rows("{n},{v},"),
        None,
        200_000,
    ),
    "header named 1": ("x-axis,2,1\nsecond,Volt,Volt\n" + rows("{t:+E},{w},{v:+E}"), "1", 1000),
    "times before the data": ("x-axis,1\nsecond,Volt\n-2e-3,\n-1e-3,\n" + rows("{t},{v}"), 1, 1000),
    "by number": ("time,a,b\n" + rows("{t},{w},{v}"), 2, 1000),
    "preamble": (
        "Model,X100\nRecord Length,6\nVertical Scale,0.5\n" * 9 + "\nTIME,CH1\n" + rows("{t},{v}"),
        "CH1",
        1000,
    ),
    "stated interval": ("Sample Interval,2e-6\nCH1\n" + rows("{v}"), None, 500_000),
    "other settings": ("Y Increment,0.04\nFS,10\nCH1\n" + rows("{v}"), None, None),
    "stated rate": ("# Sample rate: 8 kHz\n" + rows("{v}"), None, 8000),
    "settings beside": (
        "Record Length,6,,-0.002,0.5,\nSource,CH1,,-0.001,-1.25,\n"
        + "".join(f",,,{n * 1e-3},{v},\n" for n, v in enumerate(VALUES[2:])),
        None,
        1000,
    ),
    "decimal commas": ("Zeit;Spannung\n" + rows("{t};{v}", comma=True), None, 1000),
    "one column of decimal commas": ("U\n" + rows("{c}"), None, None),
    "quoted decimal commas": ("n,v\n" + rows('{n},"{c}"'), None, None),
    "tabs": ("Time (ms)\tU (V)\n" + rows("{n}\t{v}"), "u", 1000),
    "comma and tab": (rows("{t},\t{v}"), None, 1000),
    "spaces": ("# time [us]  v\n" + rows("  {n}   {v}"), "v", 1e6),
    "microseconds": ("time_us,v\n" + rows("{n}0,{v}"), None, 1e5),
    "time in samples": ("Time (samples),v\n" + rows("{n},{v}"), None, None),
    "index last": ("v,Sample\n" + rows("{v},{n}"), None, None),
    "an unusual unit": ("X,CH1\nSecond,furlong\n" + rows("{t},{v}"), "CH1", 1000),
    "pandas index": (",0\n" + rows("{n},{v}"), None, None),
    "title and blank rows": ("Run 3, bench 2\n,\n\nt,v\n" + rows("{t},{v}", "\n,\n\n"), "v", 1000),
    "footer": ("t,v\n" + rows("{t},{v}") + "\nExported by the logger\n", None, 1000),
    "byte order mark": ('\ufeff"time","v"\n' + rows('"{t}","{v}"', "\r"), "v", 1000),
    "minus signs": ("v\n" + rows("{v}").replace("-", "−"), None, None),
    "labels": ("label,v\n" + rows("idle,{v}"), None, None),
    "dates": ("timestamp,v\n" + rows("2024-05-01T12:00:0{n}.5Z,{v}"), None, 1),
    "times of day": ("Date,Time,v\n" + rows("2024-05-01,12:00:00.{n},{v}"), None, 10),
    "a fault elsewhere": ("a,b\n" + rows("{v},{w}").replace("-2.0", ""), "a", None),
    "x is a signal": ("x,y\n" + rows("{v},{w}"), "x", None),
    "every row spaced": ("v\n\n" + rows("{v}", "\r\r\n"), None, None),
    "a time headed X": ("X,CH1\n" + rows("{t},{v}"), None, 1000),
    "a count headed X": ("X,CH1\n" + rows("{n},{v}"), None, None),
    "X with a unit": ("X (ms),CH1\n" + rows("{n},{v}"), None, 1000),
    "a period column": ("v,Sample Period ns\n" + rows("{v},40"), None, 25e6),
    "a period given once": ("v,Period (ms)\n0.5,2\n" + rows("{v},")[5:], None, 500),
    "a first column given once": ("Period (ms),v\n2" + rows(",{v}"), None, 500),
    "a rate column": ("fs,v\n" + rows("250,{v}"), None, 250),
    "a period that varies": ("Period,v\n" + rows("{w},{v}"), "v", None),
    "a generator's period": ("#Period: 1 ms\n#Frequency: 1 kHz\nv\n" + rows("{v}"), None, None),
    "a unit after the key": ("Sample Interval (us):,2.5\nv\n" + rows("{v}"), None, 4e5),
    "a unit in its own cell": ("Sample Rate,2.5,MSa/s\nv\n" + rows("{v}"), None, 2.5e6),
    "Audacity": ("Sample Rate: 44100 Hz. Linear scale.\n\n" + rows("{v}"), None, 44100),
    "SoX": ("; Sample Rate 1000\n; Channels 1\n" + rows("  {t}  {v} "), None, 1000),
    "Moku": ("% Moku:Go\n% Time (s), Channel A (V)\n" + rows("{t}, {v}"), "Channel A", 1000),
    "Unix seconds": ("epoch,v\n" + rows("1700000000.0{n},{v}"), None, 100),
    "Unix milliseconds": (rows("17000000000{n}0,{v}"), None, 100),
    "Unix time by any name": ("created,v\n" + rows("170000000{n},{v}"), None, 1),
    "Yokogawa": (
        '"Model","DLM"\n"SampleRate",1250000.0\n"HUnit","s"\n\n' + rows(",{v}"),
        None,
        1.25e6,
    ),
    "sigrok with one channel": (
        "; Channels (1/2): A0\n; Samplerate: 24 MHz\nV\n" + rows("{v}"),
        "A0",
        24e6,
    ),
    "an analyser's real numbers": (
        "n,a[7:0]\nRadix - UNSIGNED,SIGNED\n" + rows("{n},{v}"),
        None,
        None,
    ),
    "Unix microseconds": ("ts,v\n" + rows("17000000000{n}0000,{v}"), None, 100),
    "Unix nanoseconds": ("timestamp,v\n" + rows("17000000000{n}0000000,{v}"), None, 100),
    "ticks of no known length": ("time,v\n" + rows("6380000000{n}0000000,{v}"), None, None),
    "local dates": ("Time,v\n" + rows("1/5/2024 12:00:0{n} PM,{v}"), None, 1),
    "over midnight": (
        "Time,v\n23:59:59,0.5\n" + "".join(f"00:00:0{n},{v}\n" for n, v in enumerate(VALUES[1:])),
        None,
        1,
    ),
    "sigrok with ticks": (
        "; Channels (2/8): A0, A1\n; Samplerate: 100 kHz\nTime,V,V\n" + rows("{n}0,{w},{v}"),
        "A1",
        1e5,
    ),
    "sigrok with no labels": (
        "; Channels (2/2): A0, A1\n; Samplerate: 2.5 MHz\n" + rows("{w},{v}"),
        "A1",
        2.5e6,
    ),
    "LabVIEW with decimal commas": (LABVIEW + rows("\t{c}"), None, 4000),
    "LabVIEW with a comment": (LABVIEW + rows("\t{c}").replace("\n", "\trun 1\n", 1), None, 4000),
    "LabVIEW in segments": (
        LABVIEW + rows("\t{c}").replace("\t2,0", "\t\n" + SEGMENT + "\t2,0"),
        None,
        4000,
    ),
    "LabVIEW with a time for each": (
        "X_Value,a,X_Value,b,Comment\n" + rows("{t},{w},{t},{v}"),
        2,
        1000,
    ),
    "a long count and a space": ("timestamp, v\n" + rows("17000000000{n}0, {v}"), None, 100),
    "a unit joined to the name": ("timems,v\n" + rows("{n},{v}"), None, 1000),
    "nanos": ("time_nanos,v\n" + rows("{n}000,{v}"), None, 1e6),
    "a multiple of a unit": ("Time (10ms),v\n" + rows("{n},{v}"), None, 100),
    "ngspice's wrdata": (rows(" {t:e}  {w}  {t:e}  {v} "), 2, 1000),
    "a time after an index": (rows("{n}\t{t:e}\t{v}"), None, 1000),
    "Cadence": ("/a X,/a Y,/b X,/b Y\n" + rows("{t},{w},{t},{v}"), 2, 1000),
    "SoX in stereo": ("; Sample Rate 1000\n; Channels 2\n" + rows("  {t}  {w}  {v} "), 2, 1000),
    "LabVIEW's waveform export": (
        "waveform\t[0]\nt0\t1/5/2024  12:00:00.0\ndelta t\t0.001\n\ntime\tY[0]\n"
        + rows("1/5/2024  12:00:00.00{n}\t{v}"),
        "Y[0]",
        1000,
    ),
    "milliseconds after a colon": ("Scan,Time,v\n" + rows("{n},12:00:00:{n}00,{v}"), None, 10),
    "pandas' time deltas": (",v\n" + rows("0 days 00:00:00.00{n},{v}"), None, 1000),
    "a signed interval": ("Sample Interval,+1.0E-03\nU\n" + rows("{v}"), None, 1000),
    "a rate with three decimals": ("Sample Rate: 250.000 Hz\n" + rows("{v}"), None, 250),
    "a grouped rate": ("Sample Rate: 48,000 Hz\na,b\n" + rows("{v},{w}"), "a", 48000),
    "settings on one line": ("# Ts=0.002 gain=2\n" + rows("{v}"), None, 500),
    "LabChart": ("Interval=\t0.001 s\nChannelTitle=\tECG\n" + rows("{v}"), None, 1000),
    "a step that starts at 0": ("v,dt\n0.5,0\n" + rows("{v},0.004")[10:], None, 250),
    "T is a temperature": ("T,y\n" + rows("{v},{w}"), "T", None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(save, either_parser, layout):
    content, column, rate = LAYOUTS[layout]
    signal = read_signal(save(content), column)
    assert signal.samples.tolist() == VALUES
    assert signal.sample_rate == rate


TIMED = "t,v\n" + rows("{t},{v}")
FAULTS = {
    "is empty": "",
    "holds no samples": "time,v\n",
    "holds 2 signals: 'a', 'b'": "time,a,b\n" + rows("{t},{v},{w}"),
    "holds 2 signals: 'short', 'b'": "short,b\n1.5,2\n2.5,1\n" + ",3\n" * 30,
    "line 4, column 'v': 'nan' is not finite": TIMED.replace("0.03125", "nan"),
    "line 2, column 'v': '1e999' is not finite": TIMED.replace("0.5", "1e999", 1),
    "line 2, column 'v': 'oops' is not a number": TIMED.replace("0.5", "oops", 1),
    "line 5, column 'v': the cell is empty": TIMED.replace("2.0", ""),
    "line 2, column 'v': '#DIV/0!'": "v\n#DIV/0!\n" + rows("{v}"),
    "line 8, column 'v': the row ends early": TIMED + "0.006",
    "line 8: 'pause' stands among": TIMED + "pause\n0.006,1\n",
    "line 3: there are 3 values": TIMED.replace("-1.25", "-1,25"),
    "truncated inside the number '1.5000'": ("v\n" + rows("{v:e}") * 2)[:-7],
    "after 6 samples it goes from 0.005 to 0.007": TIMED + "0.007,1\n0.008,1\n",
    "does not increase": "time,v\n" + rows("0,{v}"),
    "goes from 5 to 7": "n,v\n" + rows("{n},{v}") + "7,1\n",
    "may group thousands": "a\tb\n1,234\t5\n2,345\t6\n",
    "line 2: 'n/a' stands": "v\nn/a\n" + rows("{v}"),
    "line 8, column 'v': the cell is empty": "v\n" + rows("{v}") + '""\n1\n',
    "another decimal mark": "a;t\n" + rows("{v};{t}", comma=True) + "1;0.006\n",
    "along a row": "1,2,3,4,5\n",
    "holds times but no signal": "time\n" + rows("{t}"),
    "is not text": bytes(range(256)),
    "line 8 is empty": "v\n" + rows("{v}") + "\n" + rows("{v}"),
    "line 14 is empty": rows("{v}", "\n\n") + "\n\n1\n",
    "put resample = true under [signal]": TIMED + "0.0065,1\n0.007,1\n",
    "line 3, column 'a[7:0]': 'XX' is not": "a[7:0]\nRadix - HEX\nXX\n01\n",
    "line 4: 'X' stands among": "time unit: s, a[1..0],\n"
    + "".join(f"{n}, {'X' if n == 2 else 1},\n" for n in range(12)),
    "lacks bit 1": "time unit: ns, a[0], a[2],\n0, 1, 1,\n1, 0, 1,\n",
    "a line of over": "1," * 40000,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(save, either_parser, message):
    with pytest.raises(InputError) as caught:
        read_signal(save(FAULTS[message]))
    assert message in str(caught.value)


def test_columns_are_listed_and_repeats_refused(save):
    table = read_table(save("t,a,b,b\n" + rows("{t},{v},{w},{v}")))
    assert table["A"].tolist() == table[3].tolist() == VALUES
    with pytest.raises(InputError, match="no signal 'c'; it holds 'a', 'b', 'b'"):
        table["c"]
    with pytest.raises(InputError, match="could be signal 2 and 3"):
        table["b"]


@pytest.mark.parametrize(
    ("rate", "spelling"),
    [(44100, ".5f"), (48000, ".6g"), (8000, ".4f"), (48000, ".3f"), (22050, ".6f"), (3e6, ".4e")],
)
def test_rounded_times_give_the_true_rate(save, rate, spelling):
    lines = [f"{n / rate:{spelling}},{n % 7}\n" for n in range(5000)]
    assert read_signal(save("time,v\n" + "".join(lines))).sample_rate == rate


@given(st.integers(1, 398), st.sampled_from([1e5, 5e4, 44100, 1000]), st.booleans())
def test_a_lost_or_repeated_row_is_found(tmp_path_factory, at, rate, lost):
    lines = [f"{n / rate:.5f},{n % 7}\n" for n in range(400)]
    lines[at : at + 1] = [] if lost else [lines[at]] * 2
    path = tmp_path_factory.mktemp("gap") / "gap.csv"
    path.write_text("time,v\n" + "".join(lines))
    with pytest.raises(InputError, match="unevenly spaced"):
        read_signal(path)


def test_a_long_file_is_exact_and_names_a_late_line(save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 1 << 17)
    values = np.random.default_rng(1).standard_normal(30000)
    lines = [f"{n},{value!r}\n" for n, value in enumerate(values.tolist())]
    lines[12000] += "\n,\n"
    assert np.array_equal(read_signal(save("n,v\n" + "".join(lines))).samples, values)
    lines[29000] = "29000,inf\n"
    with pytest.raises(InputError, match="line 29004, column 'v'"):
        read_signal(save("n,v\n" + "".join(lines)))


def test_decimal_commas_after_a_long_run_of_zeros(save, either_parser):
    signal = read_signal(save("a;b\n" + "0;0\n" * 600 + "0,5;1\n"), "a")
    assert signal.samples[-1] == 0.5


def test_a_stray_quote_hides_no_rows(save, either_parser):
    content = "v,note\n" + rows("{v},ok").replace("2.0,ok", '2.0,"probe')
    assert read_signal(save(content)).samples.tolist() == VALUES


def test_limits(save, monkeypatch):
    path = save("v\n" + rows("{v}"))
    monkeypatch.setattr(text, "MAX_HELD", 5)
    with pytest.raises(InputError, match="over 5 values"):
        read_signal(path)
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        read_signal(path)


PIECES = [*',;\t \n\r"#.-+e019\0', "nan", "1e308", "time", "−", "12:00:00", ",,", "\n\n", "µs"]
PIECES += ["X", "%", "0x1f", "[3:0]", "Radix - HEX\n", "X_Value", "time unit: s,", "dt", "9" * 400]


ANALYSERS = [
    "Sample in Buffer,TRIGGER,a[7:0],b[3:0]\nRadix - UNSIGNED,UNSIGNED,HEX,SIGNED\n"
    + rows("{n},0,f{n},-{n}"),
    "Groups:\na[1..0] =, a[1], a[0], binary\n\nData:\ntime unit: s, a[1..0], b[1], b[0],\n"
    + rows("{n}, 01, 1, 0,"),
]


def outcome(path):
    try:
        table = read_table(path)
    except InputError as error:
        return str(error)
    columns = [c if isinstance(c, str) else c.read(0, c.samples).tolist() for c in table.channels]
    assert table.sample_rate is None or 0 < table.sample_rate < np.inf
    return table.names, table.sample_rate, columns


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1500, pytest.param(15000, marks=pytest.mark.long)])
def test_damaged_files_never_crash_and_both_parsers_agree(save, monkeypatch, count):
    chance = random.Random(count)
    for _ in range(count):
        content = chance.choice([*(layout[0] for layout in LAYOUTS.values()), *ANALYSERS])
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(content) + 1)
            piece = chance.choice([*PIECES, "", "", ""])
            content = content[:at] + piece + content[at + chance.choice([0, 1, 1, 3, 20]) :]
        path = save(content)
        monkeypatch.setattr(text, "BULK", 1 << 17)
        by_line = outcome(path)
        monkeypatch.setattr(text, "BULK", 1)
        assert outcome(path) == by_line, content


@pytest.mark.parametrize("first", ["", "about 46", "４６", "null", "---", "+OVER"])
def test_a_first_row_with_a_damaged_first_cell_is_not_dropped(save, first):
    table = read_table(save(f"u,d\n{first},-7\n" + rows("{v},{w}")))
    assert table["d"].tolist() == [-7, *(-value for value in VALUES)]
    with pytest.raises(InputError, match="line 2, column 'u'"):
        table["u"]


def test_a_column_that_begins_late_costs_the_other_no_rows(save):
    table = read_table(save("u,d\n1,\n2,\n" + rows("{v},{w}")))
    assert table["u"].tolist() == [1, 2, *VALUES]
    table = read_table(save("u,d\n,1\n,2\n" + rows("{w},{v}")))
    assert table["d"].tolist() == [1, 2, *VALUES]


def test_a_lone_gap_is_named_in_any_block(save, monkeypatch):
    monkeypatch.setattr(text, "BULK", 1)
    monkeypatch.setattr(text, "BLOCK", 40)
    for at in range(495, 530):
        with pytest.raises(InputError, match=f"line {at + 1} is empty"):
            read_signal(save("0.5\n" * at + "\n" + "0.5\n" * 50))


def test_channel_numbers_under_a_title_are_still_a_header(save):
    table = read_table(save("Bench run\n,0,1\n" + rows("{n},{v},{w}")))
    assert table.names == ("0", "1") and table["0"].tolist() == VALUES


def test_points_that_may_group_thousands_are_refused(save):
    counts = [832, 46, *range(1058, 4000, 300)]
    grouped = "".join(f"{count:,}\n".replace(",", ".") for count in counts)
    with pytest.raises(InputError, match=r"'1\.058' may be a decimal mark or may group"):
        read_signal(save("code\n" + grouped))
    decimals = "".join(f"{count / 1000:.3f}\n" for count in counts)
    assert read_signal(save("volts\n" + decimals)).samples.tolist() == [c / 1000 for c in counts]


def test_words_with_a_prefix_need_no_other_column(save):
    assert read_signal(save("adc\n0x01F4\n0x0010\n")).samples.tolist() == [500, 16]


def test_whole_numbers_beside_exponents_are_two_columns(save):
    table = read_table(save("timestamp,v\n" + rows("17000000000{n}0,{n}E-01")))
    assert (table.sample_rate, table["v"][3]) == (100, 0.3)


def test_an_analysers_probe_is_never_the_time(save):
    head = "Sample in Buffer,timestamp[7:0],adc[7:0]\nRadix - UNSIGNED,UNSIGNED,HEX\n"
    table = read_table(save(head + rows("{n},{n},0{n}")))
    assert (table.names, table.sample_rate) == (("timestamp[7:0]", "adc[7:0]"), None)


def test_a_first_row_with_a_damaged_time_is_not_dropped(save):
    assert len(read_signal(save("Time,v\n11:?:59,9\n" + rows("12:00:0{n},{v}")))) == 7
