"""The `[target]` table, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import signal

import gammahw
from gammahw.errors import InputError
from gammahw.signals.stimulus import load_stimulus
from gammahw.signals.target import target_response

RATE = 8000


def design_of(target, **keys):
    spec = {"sample_rate": RATE, "samples": 70_000} | keys
    return gammahw.load_design({"filter": {"order": 4}, "target": target, "signal": spec})


def measured_gain(stimulus, low, high):
    options = {"fs": stimulus.sample_rate, "nperseg": 8192}
    hertz, cross = signal.csd(stimulus.u, stimulus.d, **options)
    inside = (hertz >= low) & (hertz <= high)
    return hertz[inside], (cross / signal.welch(stimulus.u, **options)[1])[inside]


def write_bode(path, header="Frequency (Hz),Gain (dB),Phase (deg)"):
    def response(hertz):
        s = 2j * np.pi * hertz
        return np.exp(-s * 1e-3) / (1 + s * 1e-3)

    hertz = np.geomspace(5, 2000, 120)
    rows = [hertz, 20 * np.log10(abs(response(hertz))), np.angle(response(hertz), deg=True)]
    np.savetxt(path, np.transpose(rows), delimiter=",", header=header, comments="")
    return response


def test_a_whole_delay_shifts_noise_that_fills_the_band():
    stimulus = load_stimulus(design_of({"delay": "2m", "band": [10, 300]}))
    np.testing.assert_allclose(stimulus.d, np.r_[np.zeros(16), stimulus.u[:-16]], atol=1e-12)
    hertz, power = signal.welch(stimulus.u, RATE, nperseg=4096)
    assert power[hertz > 450].sum() < 1e-6 * power.sum()
    assert stimulus.u.std() == pytest.approx(0.2, rel=0.05)


def test_a_delay_between_samples_shifts_a_tone_across_chunks():
    seconds = np.arange(70_000) / RATE
    stimulus = load_stimulus(design_of({"delay": "0.3m"}), np.sin(2 * np.pi * 700 * seconds))
    expected = np.sin(2 * np.pi * 700 * (seconds - 0.3e-3))
    np.testing.assert_allclose(stimulus.d[3000:-3000], expected[3000:-3000], atol=1e-4)


def test_an_impulse_response_brings_its_own_rate(tmp_path):
    kernel = 0.9 ** np.arange(50)
    np.savez(tmp_path / "h.npz", h=kernel, sample_rate=1000.0)
    design = design_of({"impulse": tmp_path / "h.npz"})
    stimulus = load_stimulus(design)
    assert stimulus.sample_rate == 1000
    np.testing.assert_allclose(stimulus.d, signal.lfilter(kernel, 1, stimulus.u), atol=1e-12)
    hertz, expected = signal.freqz(kernel, fs=1000)
    np.testing.assert_allclose(target_response(design).at(hertz), expected, atol=1e-10)


def test_a_bode_tables_headers_tell_its_columns_apart(tmp_path):
    (tmp_path / "bode.csv").write_text("phase,frequency,gain\n-10,100,-1\n-45,1000,-3\n")
    found = target_response(design_of({"bode": tmp_path / "bode.csv"})).at([1000])
    assert found == pytest.approx(10**-0.15 * np.exp(-0.25j * np.pi))


def test_a_bode_table_gives_its_response_and_its_band(tmp_path):
    response = write_bode(tmp_path / "bode.csv")
    design = design_of({"bode": tmp_path / "bode.csv"})
    target, between = target_response(design), np.linspace(5, 2000, 333)
    assert target.band == pytest.approx((5, 2000))
    np.testing.assert_allclose(target.at(between), response(between), rtol=1e-4)
    hertz, gain = measured_gain(load_stimulus(design), 20, 1900)
    np.testing.assert_allclose(gain, response(hertz), rtol=0.03)


def test_a_desired_signal_replaces_the_target_and_a_saved_design_keeps_it(tmp_path):
    write_bode(tmp_path / "bode.csv")
    design = design_of({"bode": tmp_path / "bode.csv", "band": [10, 300]})
    assert gammahw.load_design(gammahw.save_design(design, tmp_path / "d.toml")) == design
    stimulus = load_stimulus(design, np.arange(9.0), np.ones(9))
    assert stimulus.design.target is None
    assert (stimulus.d == 1).all()


@pytest.mark.parametrize(
    ("target", "keys", "message"),
    [
        ({"band": [1, 2]}, {}, "one of delay, impulse and bode"),
        ({"delay": 1e-3, "band": [300, 10]}, {}, "lower edge"),
        ({"delay": 1e-3, "band": [10, 5000]}, {}, "past half the sample rate"),
        ({"delay": 1e-3, "band": [0, 0.1]}, {}, "too narrow"),
        ({"delay": 200}, {}, "in seconds"),
        ({"delay": 1e-3}, {"horizon": 1}, "keep one"),
        ({"bode": "bode.csv", "band": [1, 300]}, {}, "only from 5 to 2000"),
        ({"bode": "radians.csv"}, {}, "is in rad"),
        ({"bode": "absent.csv"}, {}, "cannot read"),
    ],
)
def test_a_wrong_target_is_refused_with_its_cause(target, keys, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bode("bode.csv")
    write_bode("radians.csv", "f (Hz),gain (dB),phase (rad)")
    with pytest.raises(InputError, match=message):
        load_stimulus(design_of(target, **keys))
