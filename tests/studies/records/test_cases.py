"""The traps that a test case must not fall into."""

import numpy as np
import pytest

from gammahw.datapaths.cases import Case, cases
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.derive import derive
from gammahw.studies.evaluate import CaseEvaluation, worst
from gammahw.studies.records.sources import Pieces
from gammahw.studies.wordlength.levels import steadied_at
from gammahw.studies.wordlength.options import Variant, variant
from tests.studies.wordlength.helpers import cases_of, quick, roomy, uniform


def recorded(stimulus, samples):
    datapath = derive(stimulus)
    return datapath, datapath.test_cases(samples=samples)


def loss(problem, changes, chosen=None):
    evaluation = CaseEvaluation(*problem, chosen or cases(4))
    return worst(evaluation.losses([evaluation.reference.updated(changes)]))[0]


def test_a_warm_start_does_not_hide_a_stall():
    warm = quick({"filter.mu": 0.3, "filter.weights": [0.2, 0.9]})
    problem = cases_of(warm, 6000)
    assert problem[1].start["filter.weights"] == (0, 0)
    assert abs(problem[1].start["filter.mu"] - 0.3) > 0.05
    assert loss(problem, {"formats.mu": "UQ1.6"}, [Case(0)]) > 3


def test_a_short_record_does_not_hide_the_bias_of_a_floor():
    short, floor = roomy({"signal.samples": 30_000}), {"format": "UQ1.17", "rounding": "floor"}
    assert loss(cases_of(short, 30_000), {"formats.mu": floor}) < 0.5
    assert loss(cases_of(short), {"formats.mu": floor}) > 2


@pytest.mark.parametrize("as_recording", [False, True])
def test_a_true_mu_on_the_grid_does_not_flatter_it(as_recording):
    stimulus = load_stimulus(quick({"signal.plant.mu": 0.25}))
    if as_recording:
        stimulus = load_stimulus(quick(), stimulus.u, stimulus.d)
    problem = recorded(stimulus, 12_000)
    coarse = {"formats.mu_operand": "UQ1.4"}
    assert loss(problem, coarse, [Case(0)]) < loss(problem, coarse) - 0.5


def test_loss_is_not_taken_from_the_datapaths_own_error():
    # With so coarse a desired signal, `error` is 0 throughout.
    assert loss(cases_of(quick(), 6000), {"formats.desired": "Q3.-1"}) > 25


def test_memorising_a_loop_is_not_learning():
    noise = np.random.default_rng(3).normal(0, 0.2, (2, 24))
    keys = {"filter.order": 16, "filter.weights": [0] * 17, "filter.mu": 1.0, "adapt.mu": "off"}
    stimulus = load_stimulus(quick(keys), *noise)
    evaluation = CaseEvaluation(*recorded(stimulus, 4000), [Case(0)])
    assert evaluation.float_db[0, 0] < evaluation.batch.constant_db[0, 0] - 3
    assert not evaluation.valid.any()


def test_unseen_samples_are_kept_from_the_search_and_frozen_ones_from_the_run():
    u = np.random.default_rng(4).normal(0, 1, 3000)
    pieces = Pieces.of((u, u), None, hold=True, lag=10)
    kept_back = u[2000:]
    for index in range(6):
        take = pieces.take(index, 10_000, unseen=False, plant_mu=None)
        assert not np.isin(take.u, kept_back).any()
        assert take.views[2].any()
        assert not np.isin(take.u[take.views[2]], take.u[~take.frozen]).any()
    exam = pieces.take(0, 10_000, unseen=True, plant_mu=None)
    assert np.isin(exam.u[exam.views[2]], kept_back).all()


def test_the_seams_of_a_loop_do_not_raise_the_error():
    whole = load_stimulus(quick({"signal.snr_db": 50}))
    stimulus = load_stimulus(quick(), whole.u[500:900], whole.d[500:900])
    evaluation = CaseEvaluation(*recorded(stimulus, 20_000), [Case(0), Case(1)])
    assert evaluation.float_db[:, 0].max() < -45


def test_seeds_differ_between_cases_and_between_search_and_confirmation():
    batch = cases_of(quick(), 6000)[1].batch([Case(0), Case(1), Case(0, unseen=True), Case(0, 2)])
    first, second, unseen, louder = batch.inputs["u"]
    assert len({first[0], second[0], unseen[0]}) == 3
    assert np.array_equal(louder, 2 * first)


def test_a_derived_step_is_not_lowered_at_the_cost_of_the_nominal_level():
    design = quick({"adapt.weight_step": None, "adapt.mu_step": None})
    datapath, source = cases_of(design, 6000)
    steady, (remark,) = steadied_at(datapath, source, 64)
    assert steady.design == datapath.design and "so it is not taken" in remark

    datapath, source = cases_of(design.updated({"limits.adaptation": 60}), 6000)
    steady, (remark,) = steadied_at(datapath, source, 64)
    assert steady.design.adapt.weight_step < datapath.design.adapt.weight_step
    assert "design.toml has that, which costs" in remark


def test_an_options_steps_do_not_depend_on_the_formats_that_the_search_replaces():
    found = []
    for design in (quick(), uniform(quick(), 5)):
        evaluation = CaseEvaluation(*cases_of(design, 6000), cases(2))
        found.append(variant(evaluation, Variant("", evaluation.reference, {}, 0), "sign-error"))
    assert found[0].changes == found[1].changes


def test_a_step_too_small_to_move_mu_is_named():
    design = quick({"filter.mu": 0.3, "adapt.mu_step": 2.0**-20, "signal.snr_db": 60})
    assert "does not bring μ back" in cases_of(design, 6000)[1].cautions[0]


@pytest.mark.parametrize(("step", "held"), [(0.5, True), (2.0**-8, False)])
def test_convergence_is_not_said_to_hold_where_float_misses_it(step, held):
    datapath, source = cases_of(
        quick({"adapt.weight_step": step, "signal.samples": 12_000}), 12_000
    )
    assert ("convergence" in [check.name for check in source.checks(datapath.design)]) == held
