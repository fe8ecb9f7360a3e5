"""`check --rtl` passes only what it tested: slow cover points, and proofs that excuse others."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw import InputError
from gammahw.codegen.printer import print_module
from gammahw.hwverify import directed, proofs, testbench
from gammahw.hwverify.closure import close_coverage
from gammahw.hwverify.cover_points import Probe
from gammahw.hwverify.gains import linear_bounds
from gammahw.hwverify.ranges import element_ranges
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import respond
from gammahw.hwverify.wiring import Wiring
from gammahw.testing import assert_rtl_matches
from tests.cli.helpers import run_cli
from tests.engines.helpers import vector_design
from tests.hwverify.helpers import DEFAULT, ROOT, random_hardware, random_vectors, run_bench

long = pytest.mark.long
SLOW = gammahw.load_design(DEFAULT).updated(
    {
        "adapt.weight_step": 2.0**-10,
        "adapt.mu_step": 2.0**-14,
        "adapt.mu_min": 2.0**-5,
        "formats.weight": "Q3.29",
        "formats.mu": "UQ1.31",
        "signal.samples": 2000,
    }
)
FAULTS = {
    "mu is not clamped at mu_max": {"adapt.mu_max": 1.99},
    "mu is not clamped at mu_min": {"adapt.mu_min": 2.0**-31},
    "weight wraps": {"formats.weight.overflow": "wrap"},
}


def module(folder, design):
    (folder / "mine.sv").write_text(print_module(load_target(design).hardware))
    return folder / "mine.sv"


@pytest.mark.parametrize(
    "lacking",
    [(), ("out_e", "out_mu", "out_w"), pytest.param(("rst", "out_w"), marks=long)],
    ids=str,
)
def test_directed_sequences_show_each_missing_limit_where_the_golden_vectors_do_not(lacking):
    target = load_target(SLOW)
    ports = {name: name for name in Wiring.direct(target.hardware).ports if name not in lacking}
    closure = close_coverage(target, Wiring("top", ports), samples=None, waive=())
    assert closure.check.status == "pass"
    shown = [port.name for port in target.hardware.outputs if port.name in ports]
    for keys in FAULTS.values():
        mutant = load_target(SLOW.updated(keys)).hardware
        right, wrong = (respond(h, closure.vectors).outputs for h in (target.hardware, mutant))
        differs = np.hstack([right[name] != wrong[name] for name in shown]).any(axis=1)
        assert differs.any() and ("rst" in lacking or not differs[: len(closure.golden)].any())


@long
def test_the_generated_test_bench_says_what_its_vectors_leave_untested(tmp_path):
    result = gammahw.rtl(SLOW, tools=False, exports=())
    result.save(tmp_path)
    assert re.search(r"PASS.*\nNot tested: \d+ cover points", run_bench(tmp_path).stdout)
    for text in (result.testbench, (tmp_path / "report.md").read_text().partition("##")[0]):
        assert "mu: clamp at the top" in text


@long
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_with_small_steps_sound_rtl_passes_and_a_missing_limit_fails(fault, tmp_path):
    result = gammahw.check(SLOW, rtl=module(tmp_path, SLOW.updated(FAULTS.get(fault, {}))))
    assert result.verdict == ("FAILED" if fault else "PASSED")
    assert "Icarus and Verilator" in result.digital.title
    if fault:
        assert result.digital.causes[0].startswith(fault)


def test_a_limit_out_of_reach_is_named_in_an_incomplete_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(directed, "MOST_SAMPLES", 2000)
    design = SLOW.updated({"adapt.weight_step": 2.0**-3, "adapt.mu_step": 2.0**-24})
    path = gammahw.save_design(design, tmp_path / "slow.toml")
    faulty = module(tmp_path, design.updated(FAULTS["mu is not clamped at mu_max"]))
    done = run_cli("check", path, "--rtl", faulty)
    assert done.status == 3 and "INCOMPLETE: could not judge coverage" in done.stdout
    assert re.search("untested: .*mu: clamp at the top; mu: clamp at the bottom", done.stdout)


@long
def test_directed_sequences_that_time_out_leave_their_cover_points_untested(tmp_path, monkeypatch):
    def capture(hardware, vectors, *rest, **options):
        if len(vectors) > 50_000:
            raise gammahw.ToolError("vvp did not finish")
        return testbench.capture(hardware, vectors, *rest, **options)

    monkeypatch.setattr("gammahw.hwverify.module.capture", capture)
    result = gammahw.check(SLOW, rtl=module(tmp_path, SLOW))
    assert result.verdict == "INCOMPLETE" and "did not finish" in result.check("coverage").advice
    assert "mu: clamp at the top" in result.check("coverage").detail


@long
def test_the_load_port_or_a_waiver_completes_the_verdict(tmp_path):
    design = SLOW.updated({"adapt.mu_step": 2.0**-24, "adapt.weight_step": 2.0**-3})
    with pytest.raises(AssertionError, match=r"INCOMPLETE(?s:.*)mu: clamp at the top"):
        assert_rtl_matches(design, module(tmp_path, design))
    waived = assert_rtl_matches(
        design, tmp_path / "mine.sv", waive=["mu", "mu_operand", "sensitivity"]
    )
    assert "mu: clamp at the top" in waived.verdict_notes[-1]
    with pytest.raises(InputError, match="did you mean 'mu: clamp at the top'"):
        gammahw.check(design, rtl=tmp_path / "mine.sv", waive="mu: clamp at top")
    loadable = design.updated({"rtl.load": True})
    assert_rtl_matches(loadable, module(tmp_path, loadable))


EXAMPLES = [
    path
    for path in sorted((ROOT / "circuits").glob("*.toml"))
    if (design := gammahw.load_design(path)).filter or design.adapt
]


@long
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_generated_rtl_of_each_example_passes(path, tmp_path):
    assert_rtl_matches(path, module(tmp_path, path))


def frozen(seed):
    """A filter that learns nothing, so that the proofs about linear parts apply."""
    random = np.random.default_rng(seed)
    order = int(random.integers(1, 5))
    formats = dict.fromkeys(("input", "desired", "error"), "Q1.5") | {
        "rounding": str(random.choice(["half-even", "floor", "ceil", "toward-zero", "half-up"])),
        "tap": f"Q{random.integers(1, 4)}.{random.integers(3, 9)}",
        "output": f"Q{random.integers(1, 3)}.5",
        "mu": "UQ1.5",
        "mu_operand": "UQ1.5",
        "weight": "Q2.4",
        "weight_operand": "Q2.4",
    }
    memory = {"order": order, "mu": random.uniform(0.1, 1.4)}
    memory["weights"] = random.uniform(-0.8, 0.8, order + 1).tolist()
    signal = {"samples": 200, "offset": 0.0, "desired_offset": 0.0}
    return load_target({"filter": memory, "formats": formats, "signal": signal}).hardware


def narrow_mu(seed):
    """A filter whose μ learns within limits at which its sensitivities are near to saturating."""
    random = np.random.default_rng(seed)
    order, least = int(random.integers(1, 4)), random.uniform(0.15, 0.6)
    keys = {
        "filter": {"order": order, "mu": 0.7, "weights": [0.5] * (order + 1)},
        "adapt.mu_min": least,
        "adapt.mu_max": random.uniform(0.7, 1.3),
        "adapt.mu_step": 0.5,
        "adapt.delay": int(random.integers(3)),
        "formats.sensitivity": f"Q{random.integers(2, 5)}.{random.integers(3, 9)}",
        "formats.rounding": str(random.choice(["half-even", "floor", "toward-zero"])),
        "signal.samples": 200,
    }
    return load_target(vector_design("default").updated(keys)).hardware


def short_laguerre(seed):
    """μ is held, and has about as many fraction bits as a tap has bits, so that ties are rare."""
    random = np.random.default_rng(seed)
    mu = f"UQ0.{random.integers(5, 10)}"
    formats = dict.fromkeys(("desired", "error", "output", "weight", "weight_operand"), "Q2.4")
    formats |= {"input": f"Q1.{random.integers(3, 7)}", "tap": f"Q{random.integers(1, 4)}.4"}
    formats |= {"mu": mu, "mu_operand": mu}
    formats["rounding"] = str(random.choice(["half-even", "floor", "ceil", "half-up"]))
    memory = {"memory": "laguerre", "order": 3, "mu": random.uniform(0.1, 0.9), "gain": 2}
    memory["weights"] = [0.5] * 4
    signal = {"samples": 200, "offset": 0.0, "desired_offset": 0.0}
    return load_target({"filter": memory, "formats": formats, "signal": signal}).hardware


@pytest.mark.parametrize("make", [random_hardware, frozen, narrow_mu, short_laguerre])
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 80), marks=long)])
def test_no_cover_point_that_a_proof_excludes_is_ever_hit(make, seeds, monkeypatch):
    designs = [make(seed) for seed in seeds]
    proven = [{point.label for point in Probe(hardware).excluded} for hardware in designs]
    for proof in ("no_remainder", "never_steps_to", "no_such_function_value", "no_dead_band"):
        monkeypatch.setattr(proofs, proof, lambda *_: "")
    monkeypatch.setattr(proofs, "no_overflow", lambda *_: {"top": "", "bottom": ""})
    for seed, hardware, excluded in zip(seeds, designs, proven, strict=True):
        probe = Probe(hardware)
        sequences = random_vectors(hardware, seed, sequences=60, samples=200).sequences()
        hits = sum(each.sum(axis=1) for each in probe.hits(sequences))
        hit = {point.label for point, count in zip(probe.points, hits, strict=True) if count}
        assert hit and hit & excluded == set(), seed


def test_the_worst_case_gain_is_the_l1_norm_of_the_impulse_response():
    weights, mu = [0.375, -0.75, 0.5625], 0.25
    keys = {"adapt": None, "filter.order": 2, "filter.mu": mu, "filter.weights": weights}
    program = load_target(SLOW.updated(keys)).hardware.program
    taps = [np.eye(1, 300)[0]]
    for _ in range(2):
        taps.append(lfilter([0, mu], [1, mu - 1], taps[-1]))
    gain = np.abs(np.dot(weights, taps)).sum()
    bounds = {op.name: b for op, b in linear_bounds(program, element_ranges(program)).items()}
    assert gain < 1 < np.abs(weights).sum()
    assert gain * 2**15 <= bounds["output"][1] <= gain * 2**15 + 10


def proved(design):
    return {point.label for point in Probe(load_target(design).hardware).excluded}


def test_a_sensitivity_is_proved_in_range_just_where_its_worst_case_gain_allows():
    """At a constant μ the worst input gives the L1 norm of the response to a change of μ."""

    def response(mu):
        return lfilter([0, 0, 0, mu**3], np.poly([1 - mu] * 3), np.eye(1, 300)[0])

    def gain(mu):
        return np.abs(response(mu + 1e-6) - response(mu - 1e-6)).sum() / 2e-6

    limits = {"sensitivity: saturate at the top", "sensitivity: saturate at the bottom"}
    assert gain(0.18) > 8 > gain(0.19)  # the range of its format
    assert limits <= proved(vector_design("default").updated({"adapt.mu_min": 0.19}))
    assert not limits & proved(vector_design("default").updated({"adapt.mu_min": 0.18}))


def test_a_laguerre_filter_with_short_taps_has_no_tie_and_its_first_tap_stays_in_range():
    """An odd μ times a difference of 14 bits is never an odd multiple of 2¹³."""
    formats = {"input": "Q1.11", "tap": "Q2.11", "mu": "UQ-4.14", "mu_operand": "UQ-4.14"}
    memory = {"memory": "laguerre", "order": 2, "mu": 701 / 2**14, "gain": 2, "weights": [0.5] * 3}
    design = gammahw.load_design({"filter": memory, "formats": formats, "signal": {"samples": 200}})
    points = {"tap_all_pass: tie, positive, even", "tap_first: saturate at the top"}
    assert points <= proved(design)
    assert not points & proved(design.updated({"filter.mu": 702 / 2**14, "filter.gain": 4}))


def test_the_range_of_a_tap_carries_through_the_delay_of_the_update():
    assert "weight: on the grid, positive, even" in proved(vector_design("edge-3"))
    assert "weight: on the grid, positive, odd" not in proved(vector_design("edge-3"))


@long
def test_sound_rtl_of_a_design_that_normalises_by_itself_passes(tmp_path):
    """Its `level` holds a square, which no input can push below 0."""
    u = lfilter([0.1], [1, -0.99], np.random.default_rng(1).normal(0, 0.2, 70_000))
    d = lfilter([0.1, 0.15], [1, -0.7], u) + np.random.default_rng(2).normal(0, 1e-3, len(u))
    design = gammahw.verify({"filter": {"order": 4}, "adapt": {}}, u, d).design
    assert design.adapt.normalize
    assert gammahw.check(design, u, d, rtl=module(tmp_path, design.updated({"signal": {}}))).passed
