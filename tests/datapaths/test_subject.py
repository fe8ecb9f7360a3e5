"""`study` and `optimize` on networks."""

import numpy as np
import pytest

import gammahw
from gammahw.networks.forward import outputs
from gammahw.studies.network_subject import network_subject
from gammahw.studies.subject import Trial
from tests.datapaths.helpers import ONLINE, saved, tones, trained

MIXED = [Trial(0, unseen=True), Trial(1, 2.0), Trial(0), Trial(1, 0.5, unseen=True)]


def errors(subject, trials, design=None):
    batch = subject.batch(trials)
    return batch.error_db(batch.run([design or subject.design], "fixed", ())[0])[:, 0]


@pytest.mark.parametrize("kind", ["msdnn", "focused", "online"])
def test_a_trial_scores_alike_in_any_batch(kind, tmp_path):
    design = gammahw.load_design(ONLINE) if kind == "online" else saved(kind, tmp_path)
    subject = network_subject(design, None, None)
    together = errors(subject, MIXED)
    np.testing.assert_allclose(together, [errors(subject, [trial])[0] for trial in MIXED])
    assert len(set(together)) == len(MIXED)
    assert kind != "focused" or together.max() < -3
    assert (
        errors(subject, MIXED, subject.design.updated({"formats.input": "Q4.-2"}))[2]
        > together[2] + 1
    )


def test_a_classifier_is_judged_by_its_chance_of_a_wrong_label(tmp_path):
    subject, result = network_subject(saved("msdnn", tmp_path), None, None), trained("msdnn")
    model, examples = result.model, result.source.dataset.validation
    odds = np.exp(outputs(model.network, model.arrays, model.input.apply(examples.inputs)).mean(1))
    wrong = 1 - odds[np.arange(len(odds)), examples.labels] / odds.sum(axis=1)
    batch = subject.batch([Trial(0, unseen=True)])
    found = batch.error_db(batch.run([subject.design], "float", ())[0])
    assert found[0, 0] == pytest.approx(10 * np.log10(wrong.mean() + 0.08))
    ruined = subject.design.updated({"formats.input": "Q6.-4"})
    wide = network_subject(
        subject.design.updated({"formats": None, "network.bits": 12}), None, None
    )
    kept, lost = subject.strains([wide.design, ruined], whole=True)["accuracy"]
    assert kept <= 0 < lost


def test_no_trial_sees_the_test_set(tmp_path):
    design, data = saved("msdnn", tmp_path), tones()
    found = []
    for gain in (1, -3):
        test = {"test_inputs": gain * data["inputs"][:30], "test_labels": data["labels"][:30]}
        subject = network_subject(design, data | test, None)
        found.append((errors(subject, MIXED).tolist(), subject.ranges))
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
    subject = network_subject(saved("msdnn", tmp_path), None, None)
    coarse = subject.design.updated({"formats.input": "Q4.-2"})
    statuses = [subject.final_checks(design)[0].status for design in (subject.design, coarse)]
    assert statuses == ["pass", "fail"]
