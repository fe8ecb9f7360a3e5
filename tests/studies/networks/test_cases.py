"""`study` and `optimize` on networks."""

from types import SimpleNamespace

import numpy as np
import pytest

import gammahw
from gammahw.datapaths.cases import Case
from gammahw.datapaths.data import Data
from gammahw.networks.forward import outputs
from gammahw.studies.derive import complete
from tests.datapaths.helpers import ONLINE, saved, tones, trained

MIXED = [Case(0, unseen=True), Case(1, 2.0), Case(0), Case(1, 0.5, unseen=True)]


def with_cases(design, data=None):
    datapath = complete(design, Data(data))
    return SimpleNamespace(design=datapath.design, source=datapath.test_cases())


def errors(network, chosen, design=None):
    batch = network.source.batch(chosen)
    return batch.error_db(batch.run([design or network.design], "fixed", ())[0])[:, 0]


@pytest.mark.parametrize("kind", ["msdnn", "focused", "online"])
def test_a_case_scores_alike_in_any_batch(kind, tmp_path):
    design = gammahw.load_design(ONLINE) if kind == "online" else saved(kind, tmp_path)
    network = with_cases(design)
    together = errors(network, MIXED)
    np.testing.assert_allclose(together, [errors(network, [case])[0] for case in MIXED])
    assert len(set(together)) == len(MIXED)
    assert kind != "focused" or together.max() < -3
    assert (
        errors(network, MIXED, network.design.updated({"formats.input": "Q4.-2"}))[2]
        > together[2] + 1
    )


def test_a_classifier_is_judged_by_its_chance_of_a_wrong_label(tmp_path):
    network, result = with_cases(saved("msdnn", tmp_path)), trained("msdnn")
    model, examples = result.model, result.source.dataset.validation
    odds = np.exp(outputs(model.network, model.arrays, model.input.apply(examples.inputs)).mean(1))
    wrong = 1 - odds[np.arange(len(odds)), examples.labels] / odds.sum(axis=1)
    batch = network.source.batch([Case(0, unseen=True)])
    found = batch.error_db(batch.run([network.design], "float", ())[0])
    assert found[0, 0] == pytest.approx(10 * np.log10(wrong.mean() + 0.08))
    ruined = network.design.updated({"formats.input": "Q6.-4"})
    wide = with_cases(network.design.updated({"formats": None, "network.bits": 12}))
    statuses = [network.source.checks(each)[0].status for each in (wide.design, ruined)]
    assert statuses == ["pass", "fail"]


def test_no_case_sees_the_test_set(tmp_path):
    design, data = saved("msdnn", tmp_path), tones()
    found = []
    for gain in (1, -3):
        test = {"test_inputs": gain * data["inputs"][:30], "test_labels": data["labels"][:30]}
        network = with_cases(design, data | test)
        found.append((errors(network, MIXED).tolist(), network.source.ranges))
    assert found[0] == found[1]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["msdnn", "focused", "online"])
def test_an_optimized_network_passes_verify(kind, tmp_path):
    design = gammahw.load_design(ONLINE) if kind == "online" else saved(kind, tmp_path)
    assert gammahw.study(design).check("loss").status == "pass"
    best = gammahw.optimize(design, levels=[1])
    assert best.design.formats != design.formats
    verified = gammahw.verify(best.design)
    assert verified.passed
    judged = verified.check("adaptation" if kind == "online" else "accuracy")
    assert best.check("test").value == judged.value


def test_the_test_set_fails_words_that_are_too_short(tmp_path):
    network = with_cases(saved("msdnn", tmp_path))
    coarse = network.design.updated({"formats.input": "Q4.-2"})
    statuses = [
        network.source.final_checks(design)[0].status for design in (network.design, coarse)
    ]
    assert statuses == ["pass", "fail"]
