"""A datapath and a memory that the package has never heard of go through every command."""

import json
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw.datapaths.protocol import DATAPATHS
from gammahw.graph.graph import Graph, Score
from gammahw.graph.nodes import concatenate
from gammahw.memories import Memory, Taps, base
from gammahw.memories.base import MU
from gammahw.studies.derive import datapath_type
from gammahw.studies.records.datapath import RecordDatapath


@dataclass(frozen=True, eq=False, kw_only=True)
class Leveller(RecordDatapath):
    """A smoother with a gain that learns."""

    name = "leveller"
    adapt_keys = ("weight_step",)

    @staticmethod
    def build(design):
        graph = Graph("leveller", design.formats.quantizers())
        u, d = graph.input("u", "input"), graph.input("d", "desired", idle=True)
        smooth = graph.register("smooth", "smooth", 0.0)
        graph.assign(smooth, graph.add(smooth, (u - smooth) * 0.25))
        start = design.value("limits.learning_mu")  # any number of the design will do to hold it
        gain = graph.parameter("gain", "gain", start, variable=design.adapt is not None)
        y = graph.cast("output", graph.cast("gain_operand", gain) * smooth)
        if design.adapt:
            change = graph.cast("error", d - y) * smooth
            graph.assign(gain, graph.add(gain, change.times_power_of_two(design.adapt.weight_step)))
        graph.output("output", y)
        graph.output("gain", gain)
        graph.score = Score("d", y)
        return graph

    @property
    def steps(self):
        return {"adapt.weight_step": "gain"} if self.design.adapt else {}

    def frozen_keys(self, values):
        return {"limits.learning_mu": max(float(values["gain"]), 2.0**-40)}


class Bank(Memory):
    """Leaky stages side by side, each half as fast as the one before."""

    name = "bank"
    parameters = (MU,)

    def build(self, u, operands, *, prefix="", gradient="ladder"):
        graph, rates = u.graph, 0.5 ** np.arange(self.order)
        taps = graph.register("tap", "tap", np.zeros(self.order))
        drop = (u - taps) * rates
        graph.assign(taps, graph.add(taps, operands["mu"] * drop))

        def derivative(parameter, weights):
            slopes = graph.register("slope", "slope", np.zeros(self.order))
            graph.assign(slopes, graph.add(slopes, drop - operands["mu"] * slopes * rates))
            return (weights * slopes).sum()

        return Taps(concatenate([u, taps]), derivative)

    def state_space(self, values):
        rates = values["mu"] * 0.5 ** np.arange(self.order)
        return np.diag(1 - rates), rates


del base._MEMORIES[Bank.name]  # or `fit` would search it in every other test


@pytest.fixture(autouse=True, scope="module")
def bank_is_known():
    with mock.patch.dict(base._MEMORIES, bank=Bank):
        yield


SIGNAL = {"samples": 12_000, "snr_db": 30}
TOYS = {
    "datapath": (
        {
            "datapath": "leveller",
            "adapt": {},
            "signal": SIGNAL | {"plant": {"b": [0, 0.2], "a": [1, -0.75]}},
        },
        "gain",
    ),
    "memory": (
        {
            "filter": {"memory": "bank", "order": 1},
            "adapt": {},
            "signal": SIGNAL | {"plant": {"b": [0.1, 0.2], "a": [1, -0.7]}},
        },
        "weight",
    ),
}


@pytest.fixture(scope="module", params=TOYS)
def toy(request):
    tables, register = TOYS[request.param]
    return gammahw.verify(tables), register


def test_verify_passes_it_and_fails_a_short_register(toy, tmp_path):
    result, register = toy
    assert result.passed, result.checks
    result.save(tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["frozen"]["fixed_db"] < -29
    assert gammahw.verify(tmp_path / "learned.toml").passed
    check = gammahw.verify(result.design.updated({f"formats.{register}": "Q2.3"})).check(
        "adaptation"
    )
    assert check.status == "fail" and f"formats.{register}" in check.advice


def test_simulate_learns_the_plant(toy):
    design, u = toy[0].design, np.random.default_rng(5).normal(0, 0.2, 12_000)
    d = lfilter(design.signal.plant.b, design.signal.plant.a, u)
    assert np.std((gammahw.simulate(design, u, d)["output"] - d)[-2000:]) < 0.02 * d.std()


def test_study_and_sweep_agree_on_the_bits_that_it_needs(toy):
    result, register = toy
    options = {"signals": register, "roundings": "half-even", "seeds": 3, "samples": 12_000}
    study = gammahw.study(result.design, **options, rank=False)
    bits = study.min_fraction_bits[register]["half-even"]
    table = gammahw.sweep(
        result.design, {f"formats.{register}": [f"Q2.{bits - 4}", f"Q2.{bits + 2}"]}
    )
    assert study.passed and table["loss_db"][0] > 0.5 > table["loss_db"][1]
    assert "Fewest fraction bits" in gammahw.render_html(study)


def test_optimize_makes_it_cheaper_than_one_word_for_all(toy):
    best = gammahw.optimize(toy[0].design, samples=12_000, seeds=8, levels=[1])
    assert best.passed and best.cost.area < best.uniform.cost.area
    assert gammahw.verify(best.design).passed


def test_its_rtl_passes_its_test_bench(toy):
    assert gammahw.rtl(toy[0].design).passed


def test_a_key_that_the_toy_does_not_read_is_refused():
    for key, value in {"adapt.delay": 2, "formats.tap": "Q1.7"}.items():
        with pytest.raises(gammahw.InputError, match=key.split(".")[1]):
            gammahw.simulate(gammahw.load_design(TOYS["datapath"][0]).updated({key: value}))


def test_a_datapath_that_is_defined_again_replaces_the_first(monkeypatch):
    """As when a notebook's cell is edited and run again."""
    design = gammahw.load_design(TOYS["datapath"][0])
    assert datapath_type(design) is Leveller
    monkeypatch.setitem(DATAPATHS, "leveller", Leveller)  # so that the first comes back

    class Edited(Leveller):
        name = "leveller"

    assert datapath_type(design) is Edited


def test_a_memory_that_is_defined_again_replaces_the_first():
    design = {"filter": {"memory": "scaled", "order": 1, "mu": 0.5}, "signal": {"offset": 0}}
    ends = []
    for gain in (1.0, 0.5):

        class Scaled(Bank):
            name, scale = "scaled", gain

            def build(self, u, operands, **options):
                return super().build(u * self.scale, operands, **options)

        ends.append(gammahw.simulate(design, np.ones(100), engine="float")["output"][-1])
    assert ends == pytest.approx([1.0, 0.5])
