"""Inside `studies`, imports run one way, and one function tells a filter from a network."""

import re

from tests.test_layers import PACKAGE, layer_faults

LAYERS = [
    {"ranges", "scoring"},
    {"batches", "evaluate"},
    {"noise"},
    {"checks"},
    {"adaptation"},
    {"wordlength"},
    {"assessment"},
    {"records"},
    {"filters", "networks"},
    {"derive"},
    {"structure", "sweep"},
]


def test_imports_run_one_way():
    assert layer_faults("gammahw.studies", LAYERS) == {}


def test_no_job_asks_whether_a_design_is_a_filter_or_a_network():
    jobs = [
        PACKAGE / "commands" / f"{name}.py"
        for name in ("verify", "simulate", "study", "optimize", "sweep", "rtl")
    ]
    asking = re.compile(
        r"(if|elif|and|or) \w*\.?(design|given)\.(filter|network)\b"
        r"|isinstance\(\w+, (Filter|Network)Datapath"
    )
    found = [
        path.name
        for path in [*jobs, *PACKAGE.glob("studies/**/*.py")]
        if "networks" not in path.parts and asking.search(path.read_text("utf-8"))
    ]
    assert found == ["completion.py"]
