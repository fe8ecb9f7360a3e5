"""Imports run one way inside `analog`."""

from tests.test_layers import layer_faults

LAYERS = [
    {"solver"},
    {"spice"},
    {"topologies"},
    {"fitting"},
    {"analysis"},
    {"montecarlo", "learning", "gamma_net"},
    {"verification"},
]


def test_imports_run_one_way():
    assert layer_faults("gammahw.analog", LAYERS) == {}


def test_the_opposite_order_is_found_wrong():
    assert "spice/decks.py" in layer_faults("gammahw.analog", LAYERS[::-1])
