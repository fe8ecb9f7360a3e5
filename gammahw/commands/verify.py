"""The main job: a design's circuit and fixed-point datapath, each against floating point."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gammahw import progress
from gammahw.analog.analysis.checks import check_circuit
from gammahw.analog.analysis.memory_gap import MemoryGap
from gammahw.analog.learning.checks import check_learning_circuit
from gammahw.arguments import checked
from gammahw.commands.init import default_design
from gammahw.commands.verification import Excerpt, Verification
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design, DesignLike, adapts, load_design
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.results import Check
from gammahw.signals.activity import most_active
from gammahw.signals.rate import rate_notes
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.studies import digital_checks
from gammahw.studies.background import in_background
from gammahw.studies.convergence import check_convergence
from gammahw.studies.derive import derive
from gammahw.studies.frozen import (
    FrozenScore,
    check_validation,
    freeze,
    score_frozen,
    unseen_stimulus,
)
from gammahw.studies.learning import Learning, check_adaptation
from gammahw.studies.noise_checks import NoiseTest, as_multiplied, check_output, check_sqnr

if TYPE_CHECKING:
    from gammahw.studies.network.verify import NetworkVerification


@checked
def verify(
    design: DesignLike | None = None,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    validate: SignalLike | None = None,
    validate_desired: SignalLike | None = None,
) -> "Verification | NetworkVerification":
    """Derive what the design leaves out, run it as a circuit and in fixed point, and judge both.

    With no `design` this is an adaptive filter of order 4; with no signal either, it identifies a
    gamma plant. `input` and `desired` replace the design's signals: each a path, a `Signal` or an
    array. `validate` is an unseen input on which to score the frozen filter. It is read as the
    first input was, and needs `validate_desired` if the desired signal has a file of its own.

    A network has no circuit, and its `input` is whatever `train` takes.
    """
    has_signal = input is not None or desired is not None
    given = default_design(has_signal=has_signal) if design is None else load_design(design)
    if validate is None and validate_desired is not None:
        raise InputError("--validate-desired needs the input that caused it: give --validate too")
    if given.network:
        from gammahw.studies.network.verify import verify_network

        columns = {"input_column": input_column, "desired_column": desired_column}
        return verify_network(given, input, desired, columns, (validate, validate_desired))
    stimulus = load_stimulus(
        given, input, desired, input_column=input_column, desired_column=desired_column
    )
    unseen = None if validate is None else unseen_stimulus(stimulus, validate, validate_desired)
    return _verify(stimulus, unseen, given.input_files())


def _verify(stimulus: Stimulus, unseen: Stimulus | None, inputs: tuple[Path, ...]) -> Verification:
    derivation = derive(stimulus)
    design, scoring = derivation.design, derivation.scoring
    graph, adapt = gamma_filter(design), design.adapt
    learns = adapts(design)
    ports = {"u": stimulus.u} | ({"d": stimulus.d} if learns and stimulus.d is not None else {})
    with progress.task("Running float and fixed point"):
        floating, fixed = (
            run(graph, ports, engine=engine, every=scoring.block, score=True)
            for engine in ("float", "fixed")
        )
    uses = digital_checks.signal_uses(design, graph, fixed, floating)
    if not learns:  # These two then feed nothing.
        uses = tuple(use for use in uses if use.name not in ("desired", "error"))

    learning, still, averaged = None, design, False
    if adapt and learns:
        learning = Learning(design, adapt, ports, scoring, derivation.profile, floating, fixed)
        still, averaged = freeze(learning, stimulus)
    stretch = most_active(stimulus.u, digital_checks.oracle_samples(graph))
    oracle = partial(digital_checks.check_fxpmath, graph, ports, stretch, design.limits.fxpmath)
    with in_background("Running fxpmath", oracle) as compared:  # while ngspice runs
        circuit = check_circuit(still, stimulus.u - (design.signal.offset or 0.0))
        exact = compared()
    still = circuit.design
    learner = check_learning_circuit(design, stimulus) if design.analog.learning else None
    design = design.updated({"analog": still.to_dict()["analog"]})
    design = learner.setup.filled(design) if learner else design

    tested = as_multiplied(still) if adapt and adapt.mu != "off" else still
    noise_test = NoiseTest(tested, stimulus.u)
    noise = noise_test.measure()
    checks = [
        *circuit.checks,
        *(learner.checks if learner else ()),
        exact,
        check_sqnr(noise_test, noise, uses),
        digital_checks.check_overflow(uses, design.limits.overflow),
    ]

    own_score, unseen_score = _score(still, stimulus), _score(still, unseen)
    if learning:
        adaptation = check_adaptation(learning, uses)
        checks += [check_convergence(learning, adaptation, uses, stimulus.design), adaptation]
    else:
        error = own_score.float_mse if own_score and own_score.useful else None
        checks.append(check_output(noise_test, noise, uses, error))
    if unseen_score:
        checks.append(check_validation(still, unseen_score))
    if np.all(stimulus.u == (design.signal.offset or 0.0)):
        checks = [_untested(check) for check in checks]

    return Verification(
        design=design,
        checks=tuple(checks),
        inputs=inputs + (unseen.design.input_files() if unseen else ()),
        stimulus=stimulus,
        derived=dict(derivation.notes),
        verdict_notes=rate_notes(design),
        learning=learning,
        learned=still if learns else None,
        averaged=averaged,
        signals=uses,
        noise=noise,
        excerpt=_excerpt(design, still, stimulus, int(scoring.mask.argmax()) if learns else 0),
        frozen=own_score,
        unseen=unseen_score,
        circuit=circuit,
        learning_circuit=learner,
        memory=MemoryGap.of(still, stimulus.sample_rate),
    )


def _untested(check: Check) -> Check:
    """Any design passes on an input that is 0 throughout, so such a pass says nothing."""
    if check.status != "pass":
        return check
    return Check(check.name, "not-run", None, check.limit, check.unit, "the input is silent")


def _score(design: Design, stimulus: Stimulus | None) -> FrozenScore | None:
    if stimulus is None or stimulus.d is None:
        return None
    return score_frozen(design, stimulus.u, stimulus.d, stimulus.label)


def _excerpt(design: Design, still: Design, stimulus: Stimulus, earliest: int) -> Excerpt:
    """The most active few depths of the memory, from the sample `earliest` on."""
    memory, spec = still.require_filter("verify"), design.signal
    length = int(np.clip(10 * memory.order / (memory.mu or 1.0), 200, 20_000))
    found = most_active(stimulus.u[earliest:], length)
    stretch = slice(earliest + found.start, earliest + found.stop)
    ports = {"u": stimulus.u} | ({} if stimulus.d is None else {"d": stimulus.d})
    return Excerpt(
        stretch.start,
        stimulus.u[stretch] - (spec.offset or 0.0),
        None if stimulus.d is None else stimulus.d[stretch] - (spec.desired_offset or 0.0),
        digital_checks.replay(gamma_filter(design), ports, stretch, "float"),
        digital_checks.replay(gamma_filter(design), ports, stretch, "fixed"),
    )
