"""The papers' experiments."""

import json

import numpy as np
import pytest

from gammahw.commands.papers import papers
from gammahw.experiments import pulse, warping
from gammahw.experiments.findings import by_majority
from tests.cli.helpers import run_cli


def test_verdicts_follow_the_share_of_trials():
    verdicts = [by_majority(np.arange(10) < wins) for wins in (8, 7, 6, 5)]
    assert verdicts == ["holds", "unclear", "unclear", "does not hold"]


def test_the_command_reports_claims_that_hold_and_claims_that_do_not(tmp_path):
    only = ("--only", "gradients", "--only", "continuous")
    status, stdout, _ = run_cli("papers", *only, "--seeds", 2, "-o", tmp_path, "--json")
    report = json.loads(stdout)
    assert status == 0 and report["complete"] and len(report["checks"]) == 3
    verdicts = {claim["source"]: claim["verdict"] for claim in report["claims"]}
    assert (verdicts["Thesis, Eq. 40"], verdicts["Thesis, Eq. 100"]) == ("holds", "does not hold")
    assert "did you mean 'pulse'" in run_cli("papers", "--only", "puls").stderr


def test_a_pulse_trial_takes_as_long_as_the_papers_rule_written_out():
    rng = np.random.default_rng(4)
    weights, places = rng.uniform(-2, 2, (2, 3, 2)), rng.integers(4, size=3)
    counts = []
    for trial, place in enumerate(places):
        inner, outer = weights[:, trial]
        pairs = np.array([np.zeros(4), np.eye(4)[place]]).reshape(2, 2, 2)[..., ::-1]
        for count in range(pulse.ITERATIONS + 1):  # noqa: B007
            hidden = 1 / (1 + np.exp(-pairs @ inner))
            y = 1 / (1 + np.exp(-hidden[:, ::-1] @ outer))
            if np.abs([0, 1] - y).max() < 0.1:
                break
            delta = ([0, 1] - y) * y * (1 - y)
            below = delta[:, None] * outer[::-1] * hidden * (1 - hidden)
            inner = inner + 10 * np.einsum("pt,ptj->j", below, pairs) / 2
            outer = outer + 10 * delta @ hidden[:, ::-1]
        counts.append(count)
    assert pulse.iterations(4, 3).tolist() == counts


@pytest.mark.long
def test_every_experiment_runs():
    result = papers(seeds=3)
    assert result.passed and result.complete
    assert len(result.figures()) == 6
    best = [row[1:4] for row in result.findings["identification"].rows]
    np.testing.assert_allclose(best[2], [0.6145, 0.13431, 0.5952], rtol=1e-3)


def test_a_net_that_is_poor_at_every_speed_does_not_count_as_hurt_by_warping(monkeypatch):
    def accuracies(name, seed):
        return np.where(warping._WARPS == 1, 1, 0.6) if "gamma" in name else np.full(9, 0.3)

    monkeypatch.setattr(warping, "_accuracies", accuracies)
    claim = warping.run(3).claims[0]
    assert claim.verdict == "does not hold" and "against 100% of 30%" in claim.result
