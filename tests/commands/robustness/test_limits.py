"""Past each limit the refusal comes at once, within a cap on memory and processor time."""

import pytest

import gammahw
from gammahw import capacity
from tests.cli.helpers import run_cli
from tests.commands.robustness.helpers import (
    CIRCUITS,
    FILTER,
    MEMORY,
    NETWORK,
    finish,
    saved,
    start,
)

CAPS = {"RLIMIT_AS": 3 << 30, "RLIMIT_CPU": 20}


@pytest.mark.parametrize(
    ("design", "key", "limit"),
    [
        ({"filter": {"order": 2}}, "filter.order", 256),
        (FILTER, "adapt.delay", 64),
        (FILTER, "signal.samples", 10**11),
        (NETWORK, "signal.horizon", 10**6),
        (NETWORK, "network.order", 256),
        (NETWORK, "network.training.epochs", 10**5),
        (MEMORY, "analog.tolerance.trials", 10**7),
    ],
)
def test_a_key_is_taken_at_its_limit_and_refused_past_it(design, key, limit):
    given = gammahw.load_design(design)
    given.updated({key: limit})
    with pytest.raises(gammahw.InputError, match=key):
        given.updated({key: limit + 1})


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["study", "--seeds", 257], "256"),
        (["study", "--samples", 2**22 + 1], "4,194,304"),
        (["optimize", "--seeds", 10_001], "10,000"),
        (["sweep", "--set", "signal.seed=1..100000000000"], "1,000,000"),
        (["sweep", "--set", "signal.seed=0..1000", "--set", "signal.samples=2..1001"], "1,000,000"),
        (["rtl", "--samples", 50_000_001], "50,000,000"),
        (
            [
                "check",
                "--rtl",
                CIRCUITS.parent / "tests/hwverify/plain_filter.sv",
                "--latency",
                100_001,
            ],
            "100,000",
        ),
    ],
)
def test_an_option_past_its_limit_is_told_the_limit(arguments, limit, tmp_path):
    status, _, stderr = run_cli(arguments[0], saved(tmp_path), *arguments[1:])
    assert status == 2 and limit in stderr


@pytest.mark.parametrize(
    "command", ["verify", "circuit", "netlist", "tolerance", "study", "optimize", "rtl"]
)
@pytest.mark.parametrize(("samples", "words"), [(10**11, "268,435,456"), (10**8, "6.4 GB")])
def test_no_job_starts_on_more_samples_than_it_can_hold(
    command, samples, words, tmp_path, monkeypatch
):
    monkeypatch.setattr(capacity, "memory_limit", lambda: 1e9)
    status, _, stderr = run_cli(command, saved(tmp_path, changes={"signal.samples": samples}))
    assert status == 2 and words in stderr and "signal.samples" in stderr


def test_a_trace_that_cannot_be_held_is_refused(monkeypatch):
    monkeypatch.setattr(capacity, "memory_limit", lambda: 1e8)
    with pytest.raises(gammahw.InputError, match=r"this trace would take about 0\.\d+ GB"):
        gammahw.simulate({"filter": {"order": 64, "mu": 0.5}}, samples=400_000, engine="float")


def test_the_process_own_cap_on_memory_counts(tmp_path):
    design = saved(tmp_path, changes={"signal.samples": 2**28})
    stderr, status = finish(start("verify", design, caps=CAPS))
    assert status == 2 and "17.2 GB of memory" in stderr


def test_an_endless_file_is_not_read_to_its_end():
    stderr, status = finish(start("verify", "/dev/zero", caps=CAPS))
    assert status == 2 and "is not text" in stderr


def test_a_net_too_wide_to_learn_on_line_is_refused_before_it_is_compiled(tmp_path):
    wide = {"network.order": 256, "network.hidden": [4096], "adapt.weights": "lms"}
    arguments = "simulate", saved(tmp_path, NETWORK, wide), "-o", tmp_path / "t.csv"
    stderr, status = finish(start(*arguments, caps=CAPS))
    assert status == 2 and "at most 16,384 weights" in stderr


@pytest.mark.parametrize(("engine", "words"), [("analog", "every tap"), ("fixed", "columns of")])
def test_a_run_too_large_to_hold_is_refused_before_its_signal_is_made(engine, words, monkeypatch):
    monkeypatch.setattr("gammahw.signals.stream.Stream._clean", None)
    with pytest.raises(gammahw.InputError, match=words):
        gammahw.simulate(FILTER, samples=2**28, engine=engine)
