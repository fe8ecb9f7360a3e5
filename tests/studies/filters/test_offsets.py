"""Which DC levels are taken out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gammahw.design import load_design
from gammahw.memories import memory_of
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.filters.offsets import choose_offsets
from tests.studies.derive.helpers import WEIGHTS, assert_sound, derived, plant_output

ADAPTIVE = {"filter": {"order": 4}, "adapt": {}}
NOISE = np.random.default_rng(0).normal(size=4000)


def offsets(design, *signals):
    stimulus = load_stimulus(design, *signals)
    choices = choose_offsets(stimulus.design, memory_of(stimulus.design), stimulus.u, stimulus.d)
    return tuple(choice.value for choice in choices.values())


@given(st.floats(1, 1e4), st.sampled_from([-1e-3, 1, 300]))
def test_a_predictor_loses_the_same_level_from_both_signals(level, scale):
    offset, desired_offset = offsets(ADAPTIVE, scale * (NOISE + level))
    assert offset == desired_offset == pytest.approx(scale * level, abs=0.1 * abs(scale))


@pytest.mark.parametrize(("level", "bias"), [(5, 0), (5, -3), (0, 7), (0, 0.01)])
def test_the_offsets_leave_no_bias_on_a_short_record_of_a_slow_plant(level, bias):
    u = NOISE + level
    d = plant_output(u, mu=0.05) + bias
    offset, desired_offset = offsets(ADAPTIVE, u, d)
    assert offset == pytest.approx(level, abs=0.1)
    assert desired_offset == pytest.approx(sum(WEIGHTS) * offset + bias, abs=2e-4)


def test_a_mean_that_is_only_chance_is_left_in():
    assert offsets(ADAPTIVE, NOISE, plant_output(NOISE, mu=0.02)) == (0, 0)


@pytest.mark.parametrize("name", ["input", "desired"])
def test_a_given_format_keeps_both_levels_in(name):
    design = ADAPTIVE | {"formats": {name: "Q5.11"}}
    assert offsets(design, NOISE + 5, plant_output(NOISE + 5)) == (0, 0)


def test_a_given_offset_is_matched():
    design = ADAPTIVE | {"signal": {"offset": 4.5}}
    (desired_offset,) = offsets(design, NOISE + 5, plant_output(NOISE + 5) + 1)
    assert desired_offset == pytest.approx(4.5 * sum(WEIGHTS) + 1, abs=0.005)


def test_a_filter_that_does_not_adapt_keeps_steps_and_constants():
    fixed = {"filter": {"order": 4}}
    assert offsets(fixed, np.r_[np.zeros(10), np.ones(990)]) == offsets(fixed, np.ones(99)) == (0,)
    assert offsets(fixed, NOISE + 50) == (pytest.approx(50, abs=0.1),)


def test_millivolts_on_a_level_of_volts_are_identified():
    ripple = 0.002 * np.random.default_rng(1).normal(size=60_000)
    outcome = derived(ADAPTIVE, 2.5 + ripple, 12 + plant_output(ripple))
    assert_sound(outcome)
    assert outcome.fixed_db < -39 and outcome.bits["input"] <= 14


def test_a_step_response_keeps_its_offset_within_its_range():
    u = (np.arange(2000) > 100) * 1.0
    d = (1 - np.exp(-np.cumsum(u) / 50)) + np.random.default_rng(0).normal(0, 0.003, 2000)
    design = load_design({"filter": {"order": 8}, "adapt": {}})
    assert 0 <= choose_offsets(design, memory_of(design), u, d)["signal.desired_offset"].value <= 1
