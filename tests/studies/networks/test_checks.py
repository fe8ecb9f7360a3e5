"""The loss of a network that is scored on targets."""

import numpy as np
import pytest

from gammahw.networks.scores import TargetScore
from gammahw.studies.networks.checks import score_loss


@pytest.mark.parametrize("spike", [0.0, 1e4])
def test_one_frame_that_swamps_both_errors_hides_no_loss(spike):
    ideal, fixed = np.full(2000, 1e-2), np.full(2000, 4e-2)
    ideal[700] += spike
    fixed[700] += spike
    scores = [
        TargetScore(np.zeros((2000, 1)), np.zeros((2000, 1)), each) for each in (fixed, ideal)
    ]
    assert score_loss(*scores) == pytest.approx(10 * np.log10(4), abs=0.01)
