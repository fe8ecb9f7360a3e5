"""WAV, NPY and NPZ files."""

import random
import wave

import numpy as np
import pytest
from scipy.io import wavfile

from gammahw import InputError, read_signal, read_table


def pcm(path, width, codes, channels=1):
    """Written by the standard library, not by the one that reads it."""
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, width, 8000, 0, "NONE", ""))
        raw = ((c + 128 * (width == 1)).to_bytes(width, "little", signed=width > 1) for c in codes)
        file.writeframes(b"".join(raw))
    return path


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_integer_wavs_span_one(tmp_path, width):
    full = 1 << (8 * width - 1)
    signal = read_signal(pcm(tmp_path / "a.WAV", width, [-full, -1, 0, 1, full - 1]))
    assert signal.samples.tolist() == [-1, -1 / full, 0, 1 / full, 1 - 1 / full]
    assert signal.sample_rate == 8000


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_float_wavs_keep_their_values(tmp_path, kind):
    frames = (5 * np.random.default_rng(0).standard_normal((70000, 2))).astype(kind)
    wavfile.write(tmp_path / "a.wav", 44100, frames)
    assert np.array_equal(read_signal(tmp_path / "a.wav", "2").samples, frames[:, 1])
    with pytest.raises(InputError, match="2 signals: '1', '2'"):
        read_signal(tmp_path / "a.wav")


def test_bad_wavs(tmp_path):
    path = pcm(tmp_path / "a.wav", 2, range(100))
    whole = path.read_bytes()
    for content, message in [
        (whole[:-20], "promises 200 bytes of samples, and 180"),
        (whole[:30], "truncated"),
        (b"1\n2\n3\n", "is not a WAV"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_signal(path)
    with pytest.raises(InputError, match="no samples"):
        read_signal(pcm(path, 2, []))
    wavfile.write(path, 8000, np.array([0, 1, np.nan], np.float32))
    with pytest.raises(InputError, match="nan at sample 2"):
        read_signal(path)


def test_a_wav_from_a_pipe_has_no_size(tmp_path):
    whole = pcm(tmp_path / "a.wav", 2, range(100)).read_bytes()
    (tmp_path / "a.wav").write_bytes(whole[:40] + b"\xff" * 4 + whole[44:])
    assert len(read_signal(tmp_path / "a.wav")) == 100


@pytest.mark.parametrize("kind", ["<f8", ">f4", "<i2"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("transposed", [False, True])
def test_npy_channels_lie_along_the_short_axis(tmp_path, kind, order, transposed):
    array = np.random.default_rng(0).integers(-99, 99, (200_000, 3)).astype(kind)
    np.save(tmp_path / "a.npy", np.array(array.T if transposed else array, order=order))
    table = read_table(tmp_path / "a.npy")
    assert np.array_equal(table[2], array[:, 1])
    assert np.array_equal(table.recording(3).read(70000, 70010), array[70000:70010, 2])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}], dtype=object), "not an array of numbers"),
        (np.ones(3, complex), "real numbers"),
        (np.ones((3, 3, 3)), "shape"),
        (np.ones(0), "no samples"),
        (np.array([1, np.inf]), "inf at sample 1"),
    ],
)
def test_bad_arrays(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read_signal(tmp_path / "a.npy")


def test_truncated_and_missing_files(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(100))
    np.savez(tmp_path / "a.npz", u=np.ones(100))
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-80])
        with pytest.raises(InputError, match="truncated"):
            read_signal(path)
    with pytest.raises(InputError, match="No such file"):
        read_signal(tmp_path / "b.csv")
    with pytest.raises(InputError, match="not a regular file"):
        read_signal(tmp_path)


def test_npz_takes_its_rate_from_a_time_or_a_scalar(tmp_path):
    np.savez(tmp_path / "a.npz", t=np.arange(9) / 250, u=np.arange(9.0) ** 2)
    np.savez_compressed(tmp_path / "b.npz", fs=250, u=np.arange(9) ** 2)
    for name in ("a.npz", "b.npz"):
        signal = read_signal(tmp_path / name)
        assert (signal.sample_rate, signal.samples[-1]) == (250, 64)


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_never_crash(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((9, 2)))
    np.savez_compressed(tmp_path / "a.npz", u=np.ones(9))
    pcm(tmp_path / "a.wav", 3, range(20))
    chance, refused = random.Random(1), 0
    for path in sorted(tmp_path.iterdir()):
        whole = path.read_bytes()
        for _ in range(200):
            damaged = bytearray(whole)
            for _ in range(chance.randint(1, 3)):
                damaged[chance.randrange(len(whole))] = chance.randrange(256)
            path.write_bytes(damaged)
            try:
                assert np.isfinite(read_signal(path, 1).samples).all()
            except InputError:
                refused += 1
    assert 50 < refused < 600
