"""A complete design that passes every check, and ways to spoil it and to follow advice."""

import re
import tomllib

import gammahw

PLANT = {"mu": 0.3, "weights": [0.1, 0.5, -0.6]}
GOOD = gammahw.load_design(
    {
        "filter": {"order": 2, "mu": 0.4, "weights": [0, 0, 0]},
        "adapt": {"weight_step": 0.5, "mu_step": 0.125, "mu_min": 2**-6, "mu_max": 1.0},
        "formats": {
            "input": "Q2.14",
            "desired": "Q1.15",
            "tap": "Q1.15",
            "sensitivity": "Q3.13",
            "weight": "Q2.22",
            "weight_operand": "Q2.14",
            "mu": "UQ1.23",
            "mu_operand": "UQ1.14",
            "output": "Q1.15",
            "error": "Q1.15",
            "gradient": "Q3.13",
        },
        "signal": {"plant": PLANT, "snr_db": 40, "samples": 20_000},
    }
)
STILL = GOOD.updated({"adapt": None, "filter": {"order": 2, **PLANT}, "signal": {"samples": 5000}})


def failed(result):
    return {check.name for check in result.checks if check.status == "fail"}


def advised(check):
    """The keys that a check's advice sets."""
    settings = re.findall(r'([a-z_]+\.[a-z_]+) = ("[^"]+"|true|[0-9.e+-]*[0-9])', check.advice)
    return {key: tomllib.loads(f"value = {value}")["value"] for key, value in settings}
