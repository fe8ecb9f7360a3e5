"""Built-in stimuli, plants, and what replacing a design's signal does."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import chirp, lfilter

from gammahw import InputError, Signal, load_design, save_design
from gammahw.design.signal import BUILT_INS, Plant
from gammahw.files import write_files
from gammahw.signals.activity import BLOCK, active_blocks, most_active
from gammahw.signals.signal import CHUNK
from gammahw.signals.stimulus import load_stimulus
from gammahw.signals.stream import open_stream

PLANT = {"mu": 0.3, "weights": [0.1, 0.5, -0.6, 0.4, 0.7]}
NOISE = np.random.default_rng(0).standard_normal(2 * CHUNK + 77)


def design(adapt=True, **signal):
    return load_design({"filter": {"order": 2}, "signal": signal, "adapt": {} if adapt else None})


@pytest.mark.parametrize("source", BUILT_INS)
@pytest.mark.parametrize("target", [{"horizon": 5}, {"plant": PLANT}])
def test_streamed_and_whole_stimuli_are_identical(source, target):
    stream = open_stream(design(source=source, samples=CHUNK + 9, snr_db=20, **target))
    again = load_stimulus(stream.design)
    u, d = (np.concatenate(parts) for parts in zip(*stream.chunks(), strict=True))
    assert np.array_equal(u, again.u) and np.array_equal(d, again.d)
    assert len(u) == CHUNK + 9
    level = u.max() if source in ("step", "impulse") else u.std()
    assert level == pytest.approx(0.2, rel=0.02)


def test_seeds_differ_and_noise_has_its_level():
    noisy = load_stimulus(design(plant=PLANT, snr_db=20, rms=3))
    clean = load_stimulus(design(plant=PLANT, rms=3))
    assert np.array_equal(noisy.u, clean.u)
    assert (noisy.d - clean.d).std() / clean.d.std() == pytest.approx(0.1, rel=0.01)
    assert abs(np.corrcoef(noisy.d - clean.d, noisy.u)[0, 1]) < 0.01
    assert abs(np.corrcoef(load_stimulus(design(seed=2)).u, noisy.u)[0, 1]) < 0.01


def test_chirp_and_sinusoids_match_their_formulas():
    n = np.arange(100_000)
    swept = load_stimulus(design(source="chirp", samples=len(n), rms=0.5**0.5)).u
    assert np.allclose(swept, chirp(n, 0, len(n), 0.5, phi=-90), atol=1e-9)
    tones = load_stimulus(design(source="sinusoids", samples=len(n), horizon=0))
    parts = [(1, 0.06, 0.1), (3, 0.12, 0.45), (1.5, 0.2, 0.34), (1, 0.4, 0.67)]
    clean = sum(a * np.sin(np.pi * (f * n + p)) for a, f, p in parts)
    assert np.allclose(tones.d / tones.d.std(), clean / clean.std())
    assert tones.d.var() / (tones.u - tones.d).var() == pytest.approx(10, rel=0.02)


def test_mackey_glass_matches_a_fine_euler_integration():
    x = [1.2] * 851
    for _ in range(600_000):
        x.append(x[-1] + 0.02 * (0.2 * x[-851] / (1 + x[-851] ** 10) - 0.1 * x[-1]))
    ours = load_stimulus(design(source="mackey-glass", samples=3000, rms=1)).u
    theirs = np.array(x[30000::300])
    theirs = (theirs - theirs.mean()) / theirs.std()
    for lag in range(12):
        ours_at, theirs_at = (np.mean(s[lag:] * s[: len(s) - lag]) for s in (ours, theirs))
        assert ours_at == pytest.approx(theirs_at, abs=0.03)


@given(st.floats(0.001, 1.3), st.lists(st.floats(-2, 2), min_size=1, max_size=12))
def test_gamma_plants_match_a_cascade(mu, weights):
    tap, expected = NOISE, weights[0] * NOISE
    for weight in weights[1:]:
        tap = lfilter([0, mu], [1, mu - 1], tap)
        expected = expected + weight * tap
    found = load_stimulus(design(plant={"mu": mu, "weights": weights}), NOISE).d
    assert np.abs(found - expected).max() <= 1e-11 * np.abs(expected).max() + 1e-14


@pytest.mark.parametrize("plant", [{"b": [2]}, {"b": [1, 2, 3]}, {"b": [1, 1], "a": [2, -1, 0.5]}])
def test_rational_plants(plant):
    expected = lfilter(plant["b"], plant.get("a", [1]), NOISE)
    assert np.allclose(load_stimulus(design(plant=plant), NOISE).d, expected, atol=1e-12)


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=5))
def test_a_plant_is_refused_exactly_when_a_pole_is_outside(tail):
    radius = np.abs(np.roots([1, *tail])).max()
    if radius > 1.001:
        with pytest.raises(InputError, match="unstable"):
            design(plant={"b": [1], "a": [1, *tail]})
    elif radius < 0.999:
        assert Plant(b=[1], a=[1, *tail]).a[1:] == tuple(tail)


def test_prediction():
    made = load_stimulus(design(horizon=CHUNK + 3, samples=3 * CHUNK))
    assert made.predicts and np.array_equal(made.d[: -CHUNK - 3], made.u[CHUNK + 3 :])
    given = load_stimulus(design(), NOISE)
    assert np.array_equal(given.u, NOISE[:-1]) and np.array_equal(given.d, NOISE[1:])
    assert load_stimulus(design(horizon=2), [1, 2, 3], keep_length=True).d.tolist() == [3, 3, 3]
    assert load_stimulus(design(adapt=False), NOISE).d is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "whte"}, "did you mean 'white'"),
        ({"source": 3}, "a file's path"),
        ({"source": "a.wav", "rms": 1}, "remove rms"),
        ({"plant": PLANT, "horizon": 1}, "plant and horizon"),
        ({"plant": {"mu": 0.5}}, "this one has mu"),
        ({"plant": {"mu": 1.95, "weights": [1] * 80}, "samples": 9000}, "lower its gain"),
        ({"column": "a"}, "give --input FILE"),
        ({"desired": "a.wav"}, "give --input too"),
        ({"samples": 10**10}, "held in memory"),
    ],
)
def test_bad_tables(keys, message):
    with pytest.raises(InputError, match=message):
        load_stimulus(design(**keys))


def test_mismatched_signals():
    with pytest.raises(InputError, match="has 5 samples but the desired signal has 4"):
        load_stimulus(design(), np.ones(5), np.ones(4))
    with pytest.raises(InputError, match="8000 Hz but the desired signal at 16000 Hz"):
        load_stimulus(design(), Signal(NOISE, 8000), Signal(NOISE, 16000))


def test_replacing_the_signals(tmp_path):
    made = design(rms=2, samples=10, plant=PLANT, snr_db=30, sample_rate=100)
    driven = load_stimulus(made, Signal(NOISE, 8000))
    assert (len(driven.u), driven.sample_rate, driven.built_in) == (len(NOISE), 8000, False)
    assert driven.design.signal.plant == made.signal.plant
    assert np.array_equal(load_stimulus(made, NOISE, -NOISE).d, -NOISE)

    (tmp_path / "a.csv").write_text("in,out\n1,2\n5,3\n")
    (tmp_path / "b.csv").write_text("out,in\n7,8\n6,4\n")
    paired = design(source=tmp_path / "a.csv", column="in", desired_column="out")
    other = load_stimulus(load_stimulus(paired).design, tmp_path / "b.csv")
    assert (other.u.tolist(), other.d.tolist()) == ([8, 4], [7, 6])
    with pytest.raises(InputError, match=r"a\.csv, belongs to its own input"):
        load_stimulus(paired, [1.0, 2.0])
    np.save(tmp_path / "c.npy", [1.0, 2.0])
    with pytest.raises(InputError, match="no desired column 'out'"):
        load_stimulus(paired, tmp_path / "c.npy")
    assert load_stimulus(paired, tmp_path / "c.npy", [3, 4]).u.tolist() == [1, 2]


def test_a_saved_design_reproduces_arrays_after_a_move(tmp_path):
    first = load_stimulus(design(), NOISE, 2 * NOISE)
    write_files(tmp_path / "old", first.attachments())
    save_design(first.design.updated({"filter.mu": 0.5}), tmp_path / "old/design.toml")
    (tmp_path / "old").rename(tmp_path / "new")
    again = load_stimulus(tmp_path / "new/design.toml")
    assert np.array_equal(again.u, first.u) and np.array_equal(again.d, first.d)
    assert tmp_path / "new/input.npy" in again.design.input_files()
    with pytest.raises(InputError, match="give that array again"):
        load_stimulus(first.design)


def test_a_gamma_plant_needs_no_scipy():
    script = (
        "import sys; from gammahw.signals.stimulus import load_stimulus;"
        f"load_stimulus({{'filter': {{'order': 1}}, 'signal': {{'plant': {PLANT}}}}});"
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def active_samples(samples):
    return np.repeat(active_blocks(samples), BLOCK)[: len(samples)]


@pytest.mark.parametrize("level", [0, 300])
def test_activity_ignores_a_dc_level_and_a_click(level):
    signal = 1e-4 * NOISE[:51200] + level
    signal[25600:38400] += NOISE[-12800:]
    signal[100] += 1e4
    active = active_samples(signal)
    assert active[25600:38400].all() and not active[256:25600].any() and not active[38400:].any()
    assert len(active_blocks(signal[:1000], 7)) == 143
    signal[100] = level
    stretch = most_active(signal, 4000)
    assert 25600 <= stretch.start == stretch.stop - 4000 <= 34400


def test_slow_constant_and_short_signals_are_active():
    assert active_samples(np.sin(np.arange(20000) / 300)).all()
    assert active_samples(np.ones(1000)).all()
    assert most_active(np.ones(5), 9) == slice(0, 5)
    assert 500 <= most_active(np.eye(1, 2000, 600)[0], 200).start < 600
