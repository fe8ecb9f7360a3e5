"""A lone wild sample is found and put right, and nothing that belongs to a signal is touched."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from gammahw.signals.wild import tamed
from tests.commands.verify.signals import SOURCES, plant_record

SAMPLES = 6000


def impulses(rng, samples):
    return 1.0 * (np.arange(samples) % 2500 == 300)


def one_step(rng, samples):
    return 1.0 * (np.arange(samples) >= samples // 2)


def with_click(signal, at, by):
    return signal + by * (np.arange(len(signal)) == at)


@given(st.sampled_from("ud"), st.integers(12, SAMPLES - 13), st.sampled_from([-1.0, 3.0, 9999.0]))
@settings(max_examples=20)
def test_a_click_in_either_signal_is_put_right(port, at, by):
    u, d = plant_record("white", SAMPLES)
    clean = {"u": u, "d": d}
    *found, (wild,) = tamed(**clean | {port: with_click(clean[port], at, by)})
    assert (wild.port, wild.sample) == (port, at)
    np.testing.assert_allclose(found, [u, d], atol=0.05)


@pytest.mark.parametrize("from_end", [1, 2, 7, 12, 13])
def test_a_click_at_the_very_end_is_too(from_end):
    u, d = plant_record("white", SAMPLES)
    *found, (wild,) = tamed(u, with_click(d, SAMPLES - from_end, 1.0))
    assert (wild.port, wild.sample) == ("d", SAMPLES - from_end)
    np.testing.assert_allclose(found, [u, d], atol=0.02)


def test_a_click_behind_a_bulk_delay_is_too():
    u, d = plant_record("white", SAMPLES)
    d = np.append(np.zeros(200), d[:-200])
    *found, (wild,) = tamed(u, with_click(d, 5000, 0.4), delay=200)
    assert (wild.port, wild.sample) == ("d", 5000)
    np.testing.assert_allclose(found, [u, d], atol=0.02)


@pytest.mark.parametrize("at", [3000, SAMPLES - 2])
def test_a_predictors_click_leaves_both_its_signals(at):
    clean = plant_record("tone", SAMPLES)[0]
    wave = with_click(clean, at, 1.0)
    u, d, (wild,) = tamed(wave[:-3], wave[3:], horizon=3)
    assert wild.sample == at
    np.testing.assert_allclose([u, d], [clean[:-3], clean[3:]], atol=0.02)


@pytest.mark.parametrize("pole", [0.0, 0.3, 0.9])
@pytest.mark.parametrize("hiss", [0.0, 1e-4])
def test_a_measured_impulse_response_is_not_touched(pole, hiss):
    rng = np.random.default_rng(0)
    u = with_click(hiss * rng.standard_normal(2000), 500, 1.0)
    assert not tamed(u, lfilter([0, 1], [1, -pole], u) + 1e-3 * rng.standard_normal(2000))[2]


@pytest.mark.parametrize("port", "ud")
@pytest.mark.parametrize("click", [[1.8, 1.8], [1.8, -1.4, 1.0], [1.0, 2.0, 2.5, 2.0, 1.0]])
def test_a_click_of_several_samples_is_put_right(port, click):
    u, d = plant_record("white", SAMPLES)
    spoiled = {"u": u.copy(), "d": d.copy()}
    spoiled[port][5000 : 5000 + len(click)] += click
    np.testing.assert_allclose(tamed(**spoiled)[:2], [u, d], atol=0.05)


def test_a_handful_of_clicks_are():
    u, d = plant_record("white", SAMPLES)
    *found, wild = tamed(u, d + (np.arange(SAMPLES) % 1000 == 250))
    assert [each.sample for each in wild] == list(range(250, SAMPLES, 1000))
    np.testing.assert_allclose(found, [u, d], atol=0.02)


def test_many_clicks_belong_to_the_signal():
    u, d = plant_record("white", SAMPLES)
    assert not tamed(u, d + (np.arange(SAMPLES) % 500 == 250))[2]


@pytest.mark.parametrize("source", [*SOURCES, impulses, one_step])
@pytest.mark.parametrize("seed", range(3))
def test_a_sound_record_is_not_touched(source, seed):
    u, d = plant_record(source, SAMPLES, seed)
    assert not tamed(u, d)[2]
    assert not tamed(u[:-1], u[1:], horizon=1)[2]
    assert not tamed(d[:-1], d[1:], horizon=1)[2]
