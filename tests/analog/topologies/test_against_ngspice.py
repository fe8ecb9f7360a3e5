"""Each topology's netlist in ngspice, against closed forms and against its own equations."""

import numpy as np
import pytest
from scipy import stats

import gammahw
from gammahw.analog.analysis.noise import noise_band, noise_rms, run_noise
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.ngspice import Deck, run_deck
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from tests.analog.helpers import (
    RATE,
    TOPOLOGIES,
    WEIGHTS,
    circuit,
    design,
    disagreement,
    noise,
    solvers_differ,
    use_ngspice,
)

long = pytest.mark.long
VERSIONS = ["system", "41"]


def closed_form_errors(order, rate):
    """The errors of a user's decks: AC relative to each gain, and the step at every time point."""

    def run(analysis):
        deck = gammahw.netlist(design(order, 0.5, sample_rate=2 * rate), analysis=analysis)
        vectors = run_deck(Deck(deck.text), lambda plots: list(plots[0].vectors.values()))
        return vectors[0], np.array(vectors[2 : order + 2])

    taps = np.arange(1, order + 1)[:, None]
    (hertz, gains), (time, steps) = run("ac"), run("tran")
    ac = np.abs(gains * (1 + 2j * np.pi * hertz / rate) ** taps - 1).max()
    return ac, np.abs(steps - stats.gamma.cdf(rate * time, taps)).max()


@pytest.mark.parametrize(("order", "rate"), [(1, 1e9), (5, 1.0)])
def test_the_buffered_ladder_is_the_gamma_memory(order, rate):
    ac, step = closed_form_errors(order, rate)
    assert ac < 1e-9
    assert step < 1e-4


@long
@pytest.mark.parametrize("version", VERSIONS)
def test_it_is_so_at_every_order_and_rate(version, monkeypatch):
    use_ngspice(version, monkeypatch)
    cases = [(order, rate) for order in (1, 2, 3, 8, 16, 32) for rate in (1.0, 1e3, 1e6, 1e9)]
    ac, step = np.max([closed_form_errors(*case) for case in cases], axis=0)
    print(f"AC {ac:.1e}, step {step:.1e}")
    assert ac < 1e-9
    assert step < 1e-4


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("summing", ["ideal", "opamp"])
def test_ngspice_agrees_with_the_model(topology, summing):
    made = design(4, 0.3, WEIGHTS, topology=topology, summing=summing, series="E12")
    assert disagreement(made, noise(100)) < 1e-3


@long
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("topology", [*TOPOLOGIES, "tapered"])
def test_it_agrees_at_every_order(topology, version, monkeypatch):
    use_ngspice(version, monkeypatch)
    keys = {"topology": "passive", "taper": 3} if topology == "tapered" else {"topology": topology}
    errors = [
        disagreement(
            design(order, mu, list(noise(order + 1, 5)), summing=summing, **keys),
            noise(round(4 * order / mu) + 200),
        )
        for order in (1, 4, 16)
        for mu, summing in ((0.1, "ideal"), (0.6, "opamp"))
    ]
    print(f"{topology}: {max(errors):.1e}")
    assert max(errors) < 1e-3


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_every_part_reaches_the_netlist_and_the_model_alike(topology):
    one = circuit(4, 0.3, WEIGHTS, topology=topology, summing="opamp")
    rng = np.random.default_rng(2)
    parts = {name: part * rng.normal(1, 0.1, len(part)) for name, part in one.parts.items()}
    parts |= {name: rng.normal(0, 2e-3, len(parts[name])) for name in parts if "offset" in name}
    assert solvers_differ(one.with_parts(**parts), Waveform(0.02 * noise(60), 1 / RATE)) < 1e-3


@pytest.mark.parametrize(
    "keys",
    [
        {"topology": "opamp", "scale": 4, "opamp": {"rails": [-1, 2]}},
        {"topology": "opamp", "scale": 1, "opamp": {"slew": "15k"}},
        {"topology": "opamp", "opamp": {"gbw": "20k", "gain": 100, "offset": "5m"}},
        {"topology": "gm-c", "scale": 0.1},
        {"topology": "passive", "summing": "opamp", "scale": 30},
    ],
)
def test_they_agree_when_parts_reach_their_limits(keys):
    assert disagreement(design(2, 0.5, [0.3, -1, 1], **keys), noise(40), finer=8) < 1e-3


def test_an_input_that_starts_past_a_rail_has_an_operating_point():
    made = design(2, 0.5, topology="opamp", scale=1)
    assert disagreement(made, np.r_[8.0, 8.0, np.zeros(40)], finer=4) < 1e-3


def noise_error(order, **keys):
    built = circuit(order, 0.3, list(noise(order + 1, 5)), **keys)
    model, memory = circuit_model(built), circuit_netlist(built)
    simulated = [run_noise(memory, node, *noise_band(built)) for node in (f"x{order}", "y")]
    return np.abs(simulated / noise_rms(model)[-2:] - 1).max()


@pytest.mark.parametrize("topology", TOPOLOGIES[:4])
def test_noise_agrees_with_the_lyapunov_equation(topology):
    assert noise_error(3, topology=topology, temperature=85) < 1e-3
    assert noise_error(3, topology=topology, summing="opamp") < 1e-3


@long
@pytest.mark.parametrize("version", VERSIONS)
def test_noise_agrees_at_every_order(version, monkeypatch):
    use_ngspice(version, monkeypatch)
    errors = [
        noise_error(order, topology=topology, summing=summing)
        for topology in TOPOLOGIES[:4]
        for order in (1, 4, 16)
        for summing in ("ideal", "opamp")
    ]
    print(f"noise: {max(errors):.1e}")
    assert max(errors) < 1e-3


@pytest.mark.parametrize(("mu", "sample_rate"), [(0.5, 48000), (0.3, 8000), (1.9, 1e6)])
def test_ngspice_steps_on_every_sample_from_a_file(mu, sample_rate):
    assert disagreement(design(1, mu, sample_rate=sample_rate), noise(2100)) < 1e-3


@long
@pytest.mark.parametrize("version", VERSIONS)
def test_it_still_does_at_the_end_of_a_long_record(version, monkeypatch):
    use_ngspice(version, monkeypatch)
    assert disagreement(design(2, 0.1, sample_rate=44100), noise(500_000)) < 1e-3


@pytest.mark.parametrize(
    ("made", "level"),
    [
        (design(2, 0.01, sample_rate=1e-3, topology="opamp"), 1),
        (design(2, 0.3, [1e9, -2e9, 1e9]), 300),
        (design(2, 1, topology="switched-cap"), 3),
        (design(2, 1, topology="switched-cap"), 3e5),
    ],
)
def test_ngspices_absolute_tolerances_do_not_stall_it(made, level):
    assert disagreement(made, np.r_[0.0, 0.0, np.full(200, level)]) < 1e-3


def test_the_slowest_sum_that_a_switched_circuit_allows_does_settle():
    made = design(4, 0.9, WEIGHTS, 450e3, topology="switched-cap", summing="opamp")
    assert disagreement(made, noise(60)) < 1e-3
