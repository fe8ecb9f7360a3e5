"""Derived designs, measured by runs of their own."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import signal

import gammahw
from gammahw.design import load_design
from gammahw.errors import InputError
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.derive import derive
from tests.studies.derive.helpers import (
    WEIGHTS,
    assert_sound,
    derived,
    identify,
    measure,
    plant_output,
    random_plant,
)

ADAPTIVE = {"filter": {"order": 4}, "adapt": {}}
FIXED = {"filter": {"order": 4}}
NOISE = np.random.default_rng(0).normal(size=60_000)


def assert_converges(outcome):
    assert_sound(outcome)
    assert outcome.learns
    assert outcome.fixed_db - outcome.wiener_db <= 1


@pytest.mark.parametrize(("mu", "rms"), [(0.3, 0.002), (0.55, 200), (1.4, 1)])
def test_a_plant_is_identified_in_narrow_words_that_hold_on_fresh_data(mu, rms):
    outcome = derived(identify(mu=mu, rms=rms))
    assert_converges(outcome)
    assert outcome.mu == pytest.approx(mu, rel=0.02)
    assert max(bits for name, bits in outcome.bits.items() if name not in ("mu", "weight")) <= 18
    fresh = load_stimulus(identify(mu=mu, rms=rms, seed=77))
    assert_sound(measure(outcome.design, fresh.u, fresh.d))


def test_the_words_are_not_far_wider_than_the_checks_need():
    outcome = derived(identify())
    u, d = outcome.stimulus.u, outcome.stimulus.d
    for name in ("input", "tap", "output", "weight_operand"):
        held = outcome.design.formats[name].format
        narrow = outcome.design.updated({f"formats.{name}": f"Q{held.integer}.{held.fraction - 5}"})
        assert measure(narrow, u, d).loss > 0.5, name


@pytest.mark.parametrize(
    "adapt",
    [
        {"weights": "sign-error", "mu": "sign-sign", "gradient": "tap"},
        {"weights": "sign-sign", "mu": "sign-error", "gradient": "last-tap"},
        {"delay": 4, "normalize": True},
        {"mu": "off"},
    ],
    ids=str,
)
def test_every_rule_converges(adapt):
    assert_converges(derived(identify(adapt=adapt, samples=150_000, rms=30)))


def test_mu_alone_finds_the_depth_of_given_weights():
    design = load_design(identify(adapt={"weights": "off"})).updated({"filter.weights": WEIGHTS})
    assert_converges(derived(design))


def test_floor_gets_the_bits_that_its_bias_needs():
    nearest, floor = (derived(identify(formats={"rounding": r})) for r in ("half-even", "floor"))
    assert_converges(floor)
    assert floor.bits["tap"] > nearest.bits["tap"]
    u, d = floor.stimulus.u, floor.stimulus.d
    assert measure(nearest.design.updated({"formats.rounding": "floor"}), u, d).loss > 0.5


def test_what_is_given_stays_and_all_else_is_explained():
    formats = {"input": "Q1.15", "mu": {"rounding": "floor"}, "overflow": "wrap"}
    given = load_design(identify(adapt={"weight_step": 2, "mu_max": 0.75}, formats=formats))
    outcome = derived(given.updated({"filter.mu": 0.31}))
    design, notes = outcome.design, outcome.derivation.notes
    assert_converges(outcome)
    assert (design.filter.mu, design.adapt.weight_step, design.adapt.mu_max) == (0.31, 2, 0.75)
    assert (str(design.formats["input"].format), design.formats["mu"].rounding) == (
        "Q1.15",
        "floor",
    )
    assert {"adapt.mu_step", "adapt.mu_min", "formats.mu.format"} <= set(notes)
    assert not {"filter.mu", "adapt.weight_step", "formats.input.format"} & set(notes)
    again = derive(load_stimulus(design))
    assert again.design == design and not again.notes


@pytest.mark.parametrize(
    "formats", [{"mu": {"format": "UQ1.21", "rounding": "floor"}}, {"weight": "Q2.12"}], ids=str
)
def test_steps_suit_the_registers_that_are_given(formats):
    assert_converges(derived(identify(formats=formats, mu=0.31)))


def test_a_complete_design_needs_no_engine():
    script = (
        "import sys; from gammahw.studies.derive import derive;"
        "from gammahw.signals.stimulus import load_stimulus;"
        "derive(load_stimulus(sys.argv[1], [0.1, 0.2], [0.1, 0.2]));"
        "sys.exit('llvmlite' in sys.modules or 'scipy' in sys.modules)"
    )
    design = __file__.replace("studies/derive/test_derive.py", "vectors/default.toml")
    assert subprocess.run([sys.executable, "-c", script, design], check=False).returncode == 0


def test_leaving_out_the_formats_changes_nothing_else():
    stimulus = load_stimulus(identify())
    full, bare = derive(stimulus).design, derive(stimulus, formats=False).design
    assert not bare.formats.signals
    assert (bare.filter, bare.adapt, bare.signal) == (full.filter, full.adapt, full.signal)


def test_limits_of_the_user_bound_the_start_and_the_reachable_minimum():
    outcome = derived(identify(adapt={"mu_max": 0.2}))
    reachable = outcome.derivation.least_squares.best_within({"mu": (0.001, 0.2)})
    outcome.wiener_db = outcome.derivation.record.scoring.relative_db(reachable.mse)
    assert_converges(outcome)
    assert outcome.design.filter.mu <= 0.2 == pytest.approx(reachable.values["mu"])
    assert outcome.derivation.wiener.values["mu"] == pytest.approx(0.3, rel=0.01)


def test_a_format_that_is_too_short_does_not_widen_the_others():
    outcome = derived(identify(formats={"mu": "UQ1.5"}))
    assert outcome.loss > 3 and outcome.float_db - outcome.wiener_db < 1
    assert max(outcome.bits.values()) <= 20


def test_a_step_that_diverges_still_gives_formats():
    outcome = derived(identify(adapt={"weight_step": 1024}))
    assert outcome.float_db == np.inf
    assert max(bits for name, bits in outcome.bits.items() if name != "mu") <= 20


def test_silence_at_both_ends():
    u = np.r_[np.zeros(100_000), NOISE, np.zeros(30_000)]
    assert_converges(derived(ADAPTIVE, u, plant_output(u)))


def test_frozen_weights_stay_useful_on_a_signal_that_rewards_tracking():
    t = np.arange(4000)
    u = NOISE[:4000]
    drift = 0.5 * np.sin(t / 300)
    slow = signal.lfilter([0.02], [1, -0.98], u) * 10
    outcome = derived(ADAPTIVE, slow, plant_output(slow) + drift)
    unseen = signal.lfilter([0.02], [1, -0.98], NOISE[4000:24_000]) * 10
    taps = [unseen - outcome.design.signal.offset]
    for _ in range(4):
        taps.append(signal.lfilter([0, outcome.mu], [1, outcome.mu - 1], taps[-1]))
    target = plant_output(unseen) - outcome.design.signal.desired_offset
    assert np.mean((outcome.weights @ np.array(taps) - target) ** 2) < 0.2 * target.var()


@pytest.mark.parametrize("design", [ADAPTIVE, FIXED], ids=["adaptive", "fixed"])
@pytest.mark.parametrize(
    "u",
    [
        np.zeros(500),
        np.full(500, 3.3),
        NOISE[:5],
        np.r_[1.0, np.zeros(5000)],
        NOISE[:8000] * np.exp(-np.arange(8000) / 500),
        NOISE[:5000],
    ],
    ids=["zeros", "constant", "five", "impulse", "decay", "white"],
)
@pytest.mark.filterwarnings("error")
def test_signals_with_little_to_learn(design, u):
    assert_sound(derived(design, u))


def test_a_filter_that_does_not_adapt():
    wide, narrow = derived(FIXED, NOISE), derived(FIXED, np.sin(np.arange(20_000) / 100))
    assert wide.design.filter.weights == (0, 0, 0, 0, 1)
    assert (wide.design.filter.mu, narrow.design.filter.mu) == (0.5, 0.02)
    fitted = derived({"filter": {"order": 4, "weights": WEIGHTS}}, NOISE, plant_output(NOISE))
    assert fitted.design.filter.mu == pytest.approx(0.3, rel=0.005)
    for outcome in (wide, narrow, fitted):
        assert_sound(outcome)


def test_depth_becomes_mu():
    design = {"filter": {"order": 4, "depth": "10m"}, "signal": {"sample_rate": 8000}}
    outcome = derived(design, NOISE)
    assert (outcome.design.filter.mu, outcome.design.filter.depth) == (0.05, None)
    assert_sound(outcome)


@pytest.mark.parametrize(
    ("design", "level", "message"),
    [
        ({"filter": {"order": 4, "depth": "10u"}}, 1, "the depth must exceed 41.67 µs"),
        ({"filter": {"order": 64, "mu": 1.99}}, 1, "too much gain for any format"),
        (ADAPTIVE, 1e-20, "needs steps beyond"),
    ],
)
def test_refusals(design, level, message):
    with pytest.raises(InputError, match=message):
        derive(load_stimulus(design, level * NOISE[:3000]))


@pytest.mark.long
@pytest.mark.parametrize(("order", "plants"), [(4, 20), (1, 5), (8, 10), (16, 5)])
def test_verify_reaches_the_wiener_minimum_on_random_plants(order, plants):
    excesses = []
    for seed in range(1000 * order, 1000 * order + plants):
        result = gammahw.verify(random_plant(seed, order))
        assert result.passed, (seed, result)
        # The plant's noise, 40 dB down, fixes the minimum apart from our own solver.
        assert result.learning.wiener_db == pytest.approx(-39.96, abs=0.2)
        excesses.append(result.learning.fixed_db - result.learning.wiener_db)
    print(f"order {order}: median {np.median(excesses):.2f} dB, worst {max(excesses):.2f} dB")
    assert max(excesses) <= 1


@pytest.mark.long
def test_a_record_longer_than_the_search_with_a_loud_start():
    u = np.random.default_rng(5).normal(size=3_000_000)
    u[:300_000] *= 12
    assert_converges(derived(ADAPTIVE, u, plant_output(u)))


def test_nu_is_not_guessed_from_the_input_alone():
    with pytest.raises(gammahw.InputError, match=r"give filter\.nu"):
        gammahw.verify({"filter": {"memory": "gamma2", "order": 2}})
