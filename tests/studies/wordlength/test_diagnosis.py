"""Each cause, on a design built to fail in that way."""

from functools import cache

import pytest

from gammahw.datapaths.cases import Case
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.wordlength.diagnosis import diagnose
from tests.studies.wordlength.helpers import cases_of, roomy

CASES = [
    ("stalled", {"formats.mu": "UQ1.10"}),
    ("stalled", {"formats.weight": "Q3.8"}),
    ("biased", {"formats.mu": {"format": "UQ1.17", "rounding": "floor"}}),
    ("biased", {"formats.tap": {"format": "Q2.12", "rounding": "floor"}}),
    ("overflowed", {"formats.weight": "Q0.24"}),
    ("overflowed", {"formats.tap": {"format": "Q-2.20", "overflow": "wrap"}}),
    ("local minimum", {"formats.mu": {"format": "UQ1.12", "rounding": "floor"}}),
    ("unstable", {"adapt.weight_step": 64.0}),
    ("not converged", {"adapt.mu_step": 2.0**-9}),
    ("noisy", {"formats.output": "Q2.8"}),
    ("noisy", {"formats.input": "Q3.6"}),
]


@cache
def evaluation():
    return CaseEvaluation(*cases_of(roomy(), 300_000), [Case(0)], watch=True)


@pytest.mark.parametrize(("cause", "changes"), CASES, ids=[cause for cause, _ in CASES])
def test_the_cause_is_named(cause, changes):
    runs = evaluation().outcome(roomy(changes))
    assert runs.loss_db[0] > 0.5
    assert diagnose(evaluation(), runs).cause == cause
