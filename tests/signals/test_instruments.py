"""Files as instruments, simulators and loggers write them."""

import random
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat, wavfile

from gammahw import InputError, load_design, read_signal, read_table
from gammahw.files import read_text
from gammahw.signals.stimulus import load_stimulus

FILES = Path(__file__).parent / "files"
FIRST = [-0.04, -0.038, 0.043]
CODES = [-80, -76, 87]
ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize(
    ("file", "names", "samples", "rate", "first"),
    [
        ("labview_one_x.lvm", ("drive", "response"), 400, 1000, FIRST),
        ("labview_no_x.lvm", ("drive", "response"), 400, 1000, FIRST),
        ("scope_x_header.csv", ("CH 1 (V)", "CH 2 (V)"), 400, 1e5, [-0.04, -0.04, 0.04]),
        ("sigrok.csv", ("CH1", "CH2"), 400, 1e6, FIRST),
        ("epoch_milliseconds.csv", ("u",), 50, 100, [0, 0.1, 0.2]),
        ("ila_signed.csv", ("top/adc[15:0]", "top/dac[15:0]"), 400, None, CODES),
        ("ila_hex.csv", ("top/adc[15:0]", "top/dac[15:0]"), 400, None, CODES),
        ("signaltap_signal.csv", ("adc[15..0]",), 400, None, CODES),
        ("same_headers.csv", ("CH 1", "CH 2"), 300, 5e5, [0.02, 0.06, -0.01]),
        ("waveforms_degree.csv", ("Channel 1 (V)",), 400, 1.6e5, FIRST),
        ("excel_unicode.txt", ("CH1",), 50, 1e5, [0, 0.1, 0.2]),
        ("record.mat", ("u", "y"), 400, 1000, FIRST),
        ("sox_piped_24bit.wav", ("1",), 8000, 8000, [-0.529, 0.802, 0.764]),
        ("wav_zero_sizes.wav", ("1",), 400, 8000, FIRST),
    ],
)
def test_sample_files(file, names, samples, rate, first):
    table = read_table(FILES / file)
    assert (table.names, table.sample_rate) == (names, rate)
    assert [len(table[name]) for name in names] == [samples] * len(names)
    assert table[names[0]][:3] == pytest.approx(first, abs=5e-4)


def test_a_late_first_column():
    assert len(read_signal(FILES / "late_first_column.csv", "d")) == 52
    with pytest.raises(InputError, match="line 2, column 'u': the cell is empty"):
        read_signal(FILES / "late_first_column.csv", "u")


RADIXES = {
    "HEX": lambda code: f"{code % 4096:03x}",
    "OCTAL": lambda code: f"{code % 4096:04o}",
    "BINARY": lambda code: f"{code % 4096:012b}",
    "UNSIGNED": lambda code: f"{code % 4096}",
    "SIGNED": str,
}
SINE = np.rint(1900 * np.sin(np.arange(100) / 7)).astype(int).tolist()


def ila(radix, codes, *, stated=True):
    lines = ["Sample in Buffer,Sample in Window,TRIGGER,top/adc[11:0]"]
    if stated:
        lines.append(f"Radix - UNSIGNED,UNSIGNED,UNSIGNED,{radix}")
    return lines + [f"{n},{n},{int(n == 5)},{RADIXES[radix](c)}" for n, c in enumerate(codes)]


def signal_tap(radix, codes):
    bits = ", ".join(f"f:top|adc[{bit}]" for bit in range(12))
    lines = ["Groups:", f"f:top|adc[11..0] =, {bits},  {radix.lower()}", "", "Data:"]
    lines += [f"time unit: ns, f:top|adc[11..0], {bits}, ", "0, XXX, " + "X, " * 12]
    for n, code in enumerate(codes, 1):
        each = "".join(f"{code >> bit & 1}, " for bit in range(12))
        lines.append(f"{n}, {RADIXES[radix](code).upper()}, {each}")
    return [*lines, f"{len(codes) + 1}, XXX, " + "X, " * 12]


def adc(folder, lines):
    (folder / "a.csv").write_text("\n".join(lines) + "\n")
    signal = read_signal(folder / "a.csv")
    assert signal.sample_rate is None
    assert np.array_equal(read_signal(folder / "a.csv", "adc"), signal)
    return signal.samples.tolist()


@pytest.mark.parametrize("export", [ila, signal_tap])
@pytest.mark.parametrize("radix", RADIXES)
def test_logic_analysers_in_every_radix(tmp_path, export, radix):
    assert adc(tmp_path, export(radix, SINE)) == SINE


@pytest.mark.parametrize("radix", ["HEX", "BINARY", "UNSIGNED"])
def test_an_offset_binary_converter_does_not_wrap(tmp_path, radix):
    codes = [2048 + code for code in SINE]
    assert adc(tmp_path, ila(radix, codes)) == codes


def test_full_scale_words_are_read_as_their_radix_says(tmp_path):
    assert adc(tmp_path, ila("HEX", [-2048, 2047] * 9)) == [-2048, 2047] * 9
    assert adc(tmp_path, ila("UNSIGNED", [0, 4095] * 9)) == [0, 4095] * 9


@pytest.mark.parametrize("radix", ["HEX", "BINARY", "SIGNED"])
def test_an_export_with_no_row_of_radixes(tmp_path, radix):
    assert adc(tmp_path, ila(radix, SINE, stated=False)) == SINE


def test_bits_with_no_group_are_joined(tmp_path):
    rows = [line.split(", ") for line in signal_tap("HEX", SINE)[4:]]
    assert adc(tmp_path, [", ".join([row[0], *row[2:]]) for row in rows]) == SINE


@given(
    st.sampled_from(ENCODINGS),
    st.sampled_from("°µ±²ü€"),
    st.sampled_from(["# 25 {}C\n[filter]\norder = 2\n", "t ({}s),v\n0,1\n", "* {}\nR1 a b 1k\n"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_lone_sign_in_a_short_file(tmp_path_factory, encoding, sign, pattern, end):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_bytes(pattern.format(sign).replace("\n", end).encode(encoding))
    assert read_text(path) == pattern.format(sign)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_designs_and_signals_in_any_encoding(tmp_path, encoding):
    (tmp_path / "é.csv").write_text("Time (µs),T (°C)\n0,1\n5,3\n10,2\n", encoding)
    design = '[filter]\norder = 1\ndepth = "20µ"\n[signal]\nsource = "é.csv"\ncolumn = "T (°C)"\n'
    (tmp_path / "a.toml").write_text(design, encoding)
    stimulus = load_stimulus(tmp_path / "a.toml")
    assert (stimulus.u.tolist(), stimulus.sample_rate) == ([1, 3, 2], 2e5)
    assert stimulus.design.filter.depth == 20e-6


def test_a_mat_file_that_crashes_scipy_is_refused(tmp_path):
    savemat(path := tmp_path / "a.mat", {"u": np.arange(50.0)})
    doubles, no_type = (struct.pack("<II", kind, 400) for kind in (9, 0))
    path.write_bytes(path.read_bytes().replace(doubles, no_type))
    with pytest.raises(InputError, match="no MAT file that can be read"):
        read_signal(path)


def test_mat_files(tmp_path):
    u, path = np.sin(np.arange(50.0)), tmp_path / "a.mat"
    both = np.column_stack([-u, u])
    for variables, column, rate, options in [
        ({"u": u, "Fs": 8000, "note": "text", "gain": 3}, None, 8000, {"do_compression": True}),
        ({"u": u, "frequency": 50, "step": 0.1, "rate": 0.01}, None, None, {}),
        ({"u": u, "fs": 8000, "period": 0.02}, None, None, {}),
        ({"u": u, "Ts": 1e-3}, None, 1000, {"format": "4"}),
        ({"A": u, "Tinterval": 4e-9, "Length": 50}, None, 250e6, {}),
        ({"tout": np.arange(50) / 20, "yout": both}, "yout(:,2)", 20, {}),
        ({"data": both.T, "spectrum": u * 1j}, 2, None, {}),
        ({"out": {"time": np.arange(50) / 5, "signals": {"values": u}}}, "values", 5, {}),
    ]:
        savemat(path, variables, **options)
        signal = read_signal(path, column)
        assert np.array_equal(signal, u) and signal.sample_rate == rate
    whole = path.read_bytes()
    for content, message in [
        (whole[:-40], "truncated"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), "version 7.3.*save -v7"),
        (b"# Created by Octave\n# name: u\n 1\n 2\n" * 9, "save -v7"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_signal(path)


@pytest.mark.parametrize("size", [0, 0x7FFFEFFC, 0x7FFFF000, 0x7FFF0000, 0x80000000, 0xFFFFFFFF])
def test_wavs_from_a_pipe(tmp_path, size):
    frames, path = np.arange(-300, 300, dtype=np.int16).reshape(-1, 2), tmp_path / "a.wav"
    wavfile.write(path, 8000, frames)
    whole, riff = path.read_bytes(), struct.pack("<I", min(size + 36, 2**32 - 1))
    path.write_bytes(whole[:4] + riff + whole[8:40] + struct.pack("<I", size) + whole[44:])
    assert np.array_equal(read_signal(path, 2).samples * 2**15, frames[:, 1])


def test_a_simulators_uneven_steps_are_resampled_on_request():
    path = FILES / "ltspice_uneven.txt"
    with pytest.raises(InputError, match=r"unevenly spaced.*signal\.resample"):
        read_signal(path, "V(in)")
    time, _, volts = np.loadtxt(path, skiprows=1).T
    for resample in (True, "2MHz"):
        signal = {"source": path, "column": "V(out)", "resample": resample}
        stimulus = load_stimulus(load_design({"filter": {"order": 1}, "signal": signal}))
        wanted = 1 / np.diff(time).mean() if resample is True else 2e6
        assert stimulus.sample_rate == pytest.approx(wanted, rel=0.01)
        grid = np.arange(time[0], time[-1], 1 / stimulus.sample_rate)
        assert stimulus.u == pytest.approx(np.interp(grid, time, volts))
        assert "resampled" in stimulus.label
        assert np.array_equal(load_stimulus(stimulus.design).u, stimulus.u)


def test_a_loggers_jitter_is_resampled_to_the_true_wave(tmp_path):
    chance, path = random.Random(0), tmp_path / "a.csv"
    times = [0, *(10 * n + chance.randint(-4, 4) for n in range(1, 999)), 9990]
    lines = [f"{1700000000000 + t},{np.sin(t / 200)}\n" for t in times]
    path.write_text("timestamp,v\n" + "".join(lines))
    signal = read_signal(path, resample=True)
    assert signal.sample_rate == 100
    assert signal.samples == pytest.approx(np.sin(np.arange(1000) / 20), abs=2e-3)
    path.write_text("timestamp,v\n" + "".join(lines + lines[500:600]))
    with pytest.raises(InputError, match="goes back after 1,000 samples"):
        read_signal(path, resample=True)


def test_a_lower_rate_does_not_alias(tmp_path):
    time = np.arange(8000) / 8000
    wave = 3 + np.sin(2 * np.pi * 20 * time) + np.sin(2 * np.pi * 950 * time)
    np.savez(tmp_path / "a.npz", u=wave, fs=8000)
    slow = read_signal(tmp_path / "a.npz", resample=1000).samples
    assert slow[20:-20] == pytest.approx((3 + np.sin(2 * np.pi * 20 * time))[160:-160:8], abs=5e-3)
    np.save(tmp_path / "a.npy", wave)
    with pytest.raises(InputError, match="no sample rate to resample from"):
        read_signal(tmp_path / "a.npy", resample=1000)
