"""The traps that a trial must not fall into."""

from dataclasses import replace

import numpy as np
import pytest

from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.quantization.bench import Bench, worst
from gammahw.studies.quantization.filter_subject import FilterSubject
from gammahw.studies.quantization.options import variant
from gammahw.studies.quantization.sources import Pieces
from gammahw.studies.subject import Trial, trials
from tests.studies.wordlength.helpers import quick, roomy, subject_of, uniform


def loss(subject, changes, chosen=None):
    bench = Bench(subject, chosen or trials(4))
    return worst(bench.losses([subject.design.updated(changes)]))[0]


def test_a_warm_start_does_not_hide_a_stall():
    warm = quick({"filter.mu": 0.3, "filter.weights": [0.2, 0.9]})
    subject = subject_of(warm, 6000)
    assert subject.start["filter.weights"] == [0, 0]
    assert abs(subject.start["filter.mu"] - 0.3) > 0.05
    assert loss(subject, {"formats.mu": "UQ1.6"}, [Trial(0)]) > 3


def test_a_short_record_does_not_hide_the_bias_of_a_floor():
    short, floor = roomy({"signal.samples": 30_000}), {"format": "UQ1.17", "rounding": "floor"}
    assert loss(subject_of(short, 30_000), {"formats.mu": floor}) < 0.5
    assert loss(subject_of(short), {"formats.mu": floor}) > 2


@pytest.mark.parametrize("recorded", [False, True])
def test_a_true_mu_on_the_grid_does_not_flatter_it(recorded):
    stimulus = load_stimulus(quick({"signal.plant.mu": 0.25}))
    if recorded:
        stimulus = load_stimulus(quick(), stimulus.u, stimulus.d)
    subject = FilterSubject(stimulus, samples=12_000)
    coarse = {"formats.mu_operand": "UQ1.4"}
    assert loss(subject, coarse, [Trial(0)]) < loss(subject, coarse) - 0.5


def test_loss_is_not_taken_from_the_datapaths_own_error():
    # With so coarse a desired signal, `error` is 0 throughout.
    assert loss(subject_of(quick(), 6000), {"formats.desired": "Q3.-1"}) > 25


def test_memorising_a_loop_is_not_learning():
    noise = np.random.default_rng(3).normal(0, 0.2, (2, 24))
    keys = {"filter.order": 16, "filter.weights": [0] * 17, "filter.mu": 1.0, "adapt.mu": "off"}
    stimulus = load_stimulus(quick(keys), *noise)
    bench = Bench(FilterSubject(stimulus, samples=4000), [Trial(0)])
    assert bench.float_db[0, 0] < bench.batch.constant_db[0, 0] - 3
    assert not bench.valid.any()


def test_unseen_samples_are_kept_from_the_search_and_frozen_ones_from_the_run():
    u = np.random.default_rng(4).normal(0, 1, 3000)
    pieces = Pieces.of((u, u), None, hold=True, lag=10)
    kept_back = u[2000:]
    for index in range(6):
        material = pieces.material(index, 10_000, unseen=False, plant_mu=None)
        assert not np.isin(material.u, kept_back).any()
        assert material.views[2].any()
        assert not np.isin(material.u[material.views[2]], material.u[~material.frozen]).any()
    exam = pieces.material(0, 10_000, unseen=True, plant_mu=None)
    assert np.isin(exam.u[exam.views[2]], kept_back).all()


def test_the_seams_of_a_loop_do_not_raise_the_error():
    whole = load_stimulus(quick({"signal.snr_db": 50}))
    stimulus = load_stimulus(quick(), whole.u[500:900], whole.d[500:900])
    bench = Bench(FilterSubject(stimulus, samples=20_000), [Trial(0), Trial(1)])
    assert bench.float_db[:, 0].max() < -45


def test_seeds_differ_between_trials_and_between_search_and_confirmation():
    batch = subject_of(quick(), 6000).batch(
        [Trial(0), Trial(1), Trial(0, unseen=True), Trial(0, 2)]
    )
    first, second, unseen, louder = batch.inputs["u"]
    assert len({first[0], second[0], unseen[0]}) == 3
    assert np.array_equal(louder, 2 * first)


def test_a_derived_step_is_not_lowered_at_the_cost_of_the_nominal_level():
    stimulus = load_stimulus(quick({"adapt.weight_step": None, "adapt.mu_step": None}))
    subject = FilterSubject(stimulus, samples=6000, loudest=64)
    assert subject.design == subject.derivation.design
    assert "so it is not taken" in subject.caveats()[0]

    stimulus = replace(stimulus, design=stimulus.design.updated({"limits.adaptation": 60}))
    subject = FilterSubject(stimulus, samples=6000, loudest=64)
    assert subject.adapt.weight_step < subject.derivation.design.adapt.weight_step
    assert "design.toml has that, which costs" in subject.caveats()[0]


def test_an_options_steps_do_not_depend_on_the_formats_that_the_search_replaces():
    subjects = [subject_of(design, 6000) for design in (quick(), uniform(quick(), 5))]
    wide, narrow = (variant(Bench(s, trials(2)), s.design, "sign-error") for s in subjects)
    assert wide.changes == narrow.changes


def test_a_step_too_small_to_move_mu_is_named():
    design = quick({"filter.mu": 0.3, "adapt.mu_step": 2.0**-20, "signal.snr_db": 60})
    assert "does not bring μ back" in subject_of(design, 6000).cautions[0]


@pytest.mark.parametrize(("step", "held"), [(0.5, True), (2.0**-8, False)])
def test_convergence_is_not_said_to_hold_where_float_misses_it(step, held):
    subject = subject_of(quick({"adapt.weight_step": step, "signal.samples": 12_000}), 12_000)
    assert ("convergence" in subject.strains([subject.design], whole=True)) == held
