"""A repeated run is what running every pass would give."""

import numpy as np
import pytest

from gammahw.studies import batches
from gammahw.studies.derive import complete
from tests.studies.wordlength.helpers import example


@pytest.mark.parametrize(
    ("changes", "periodic"),
    [
        ({}, True),
        ({"formats.sensitivity": {"format": "Q-3.8", "allow_overflow": True}}, True),
        ({"formats.weight.rounding": "stochastic"}, False),
    ],
)
def test_only_passes_that_would_repeat_are_left_out(changes, periodic, monkeypatch):
    datapath = complete(example("elliptic"))
    design, batch = (
        datapath.design.updated(changes),
        batches.RepeatedBatch(datapath.replay, 4 * 10**6),
    )
    run, passes = batches._run, []
    monkeypatch.setattr(batches, "_run", lambda *given: passes.append(1) or run(*given))
    (short,) = batch.run([design], "fixed", ["weight"])
    assert (len(passes) < batch.passes) == periodic

    monkeypatch.setattr(batches, "_end_alike", lambda a, b: False)
    (whole,) = batch.run([design], "fixed", ["weight"])
    for part in ("arrays", "score", "peaks", "overflows", "state"):
        np.testing.assert_equal(getattr(short, part), getattr(whole, part))
