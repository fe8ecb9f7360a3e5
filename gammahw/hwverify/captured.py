"""A captured trace against the model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gammahw.codegen.ports import Codes
from gammahw.errors import InputError, unknown
from gammahw.hwverify.causes import likely_causes
from gammahw.hwverify.comparison import Comparison
from gammahw.hwverify.recording import Recording, TraceFile
from gammahw.hwverify.target import Target
from gammahw.hwverify.testbench import Capture
from gammahw.hwverify.vectors import Response, Vectors, length, respond
from gammahw.hwverify.verdict import Verdict
from gammahw.hwverify.wiring import needed_inputs

NUMBERS = ("codes", "values", "hex")
_ITS_OWN = "the trace's own input"


def check_trace(
    target: Target,
    paths: Sequence[Path],
    *,
    ports: Mapping[str, str],
    latency: int,
    numbers: str | None,
    samples: int | None,
    golden: bool,
    input_given: bool,
) -> Verdict:
    """Compare a trace. Its input is in the trace, or else the `golden` vectors or the design's.

    A trace of only the start of either is short. With `input_given`, the user named the signal
    for this check, so a trace of another input fails.
    """
    if numbers not in (None, *NUMBERS):
        raise unknown("kind of numbers", str(numbers), NUMBERS)
    inputs = _Inputs(target, samples, golden)
    target = replace(target, hardware=replace(target.hardware, hidden=()))
    file = TraceFile(target.hardware, paths, ports, hexadecimal=numbers == "hex")
    if numbers == "codes" and not file.whole:
        raise InputError(
            f"{file.name} has outputs that are not whole numbers, so they are no codes"
        )

    def compared(as_codes: bool) -> Verdict:
        recording = file.read(as_codes=as_codes, latency=latency)
        vectors, source = inputs.behind(recording, target, file.name)
        response, given = respond(target.hardware, vectors), recording.capture
        if "out_valid" not in file.columns:
            given = _at_rows(given, response)
        remarks = [f"Read as {'codes' if recording.as_codes else 'values'}, with {source}."]
        if file.ignored:
            remarks.append(f"Columns that name no port: {', '.join(file.ignored):.200}.")
        if absent := [p.name for p in target.hardware.outputs if p.name not in given.outputs]:
            remarks.append(f"It has no {', '.join(absent)}, so that is not tested.")
        comparison = Comparison(target.hardware, vectors, response, given)
        if source == _ITS_OWN and not (comparison.first or comparison.fault):
            fault = (inputs.departure(recording) if input_given else "") or _idle(comparison)
            comparison = replace(comparison, capture=replace(given, fault=fault))
        return Verdict("trace", file.name, comparison, (), tuple(remarks))

    verdict = compared(file.whole and numbers != "values")
    if verdict.comparison.first and file.whole and numbers is None:
        with suppress(InputError):
            verdict = other if not (other := compared(False)).comparison.first else verdict
    causes = likely_causes(target, verdict.comparison)
    first = verdict.comparison.first
    if not causes and first and first.got_value is not None and not file.on_grid:
        miss = abs(first.got_value - first.expected_value)
        if miss < 1e-4 * abs(first.expected_value):
            causes = ("the values have too few digits, or come from floating point",)
    found = verdict.comparison
    if not first and 0 < found.rows < found.response.rows and found.vectors is inputs.own:
        count = found.samples[found.rows - 1] + 1
        causes = (f"the capture stopped early; if that is meant, give --samples {count}",)
    return replace(verdict, causes=causes)


@dataclass(frozen=True)
class _Inputs:
    """Finds the stimulus that a trace answers."""

    target: Target
    samples: int | None
    wants_golden: bool

    @cached_property
    def golden(self) -> Vectors:
        return self.target.golden(self.samples)

    @cached_property
    def own(self) -> Vectors:
        return Vectors.joined([self.target.own(self.samples)])

    def behind(self, recording: Recording, widened: Target, file: str) -> tuple[Vectors, str]:
        inputs, starts = recording.inputs, recording.starts
        if self.wants_golden or (
            starts
            and _begins(self.own, inputs, 8)
            and _begins(self.golden, inputs)
            and length(inputs) != len(self.own)
        ):
            return self.golden, "the golden vectors as input"
        follows = _begins(self.own, inputs) and len(starts or (0,)) == 1
        if not inputs or not length(inputs) or follows:
            return self.own, "the design's signal as input"
        count = length(inputs)
        missing = set(needed_inputs(widened.hardware, recording.capture.outputs)) - set(inputs)
        # With no desired signal a filter that does not adapt takes it as 0.
        if widened.design.adapt is None and "d" not in widened.samples:
            missing.discard("in_d")
        if missing:
            raise InputError(
                f"{file} has an input of its own, but no {min(missing)}: add that column, or name "
                f"it with --port {min(missing)}=COLUMN"
            )
        total = max(self.samples or 0, count)
        filled = {p.name: np.zeros((total, p.count), np.int64) for p in widened.hardware.inputs}
        for name, codes in inputs.items():
            filled[name][:count] = codes
        return replace(Vectors.joined([filled]), starts=starts or (0,)), _ITS_OWN

    def departure(self, recording: Recording) -> str:
        """Where the trace's input, up to its first reset, leaves the design's signal."""
        stop = min([len(self.own), *(recording.starts or ())[1:]])
        codes = recording.inputs.get("in_u", self.own.inputs["in_u"])[:stop]
        differs = (codes != self.own.inputs["in_u"][: len(codes)]).any(axis=1)
        if not differs.any():
            return ""
        return (
            f"its in_u is not that of --input at sample {differs.argmax():,}: leave out --input "
            "to use the trace's own"
        )


def _idle(comparison: Comparison) -> str:
    """A trace proves nothing if a stuck output would pass. Tap 0 is only the input again."""
    for name in comparison.capture.outputs:
        moves = (np.ptp(comparison.response.outputs[name], axis=0) > 0) & comparison.present(name)
        if moves[int(name == "out_x") :].any():
            return ""
    return "it is too short or too quiet to test anything: no output of the model changes in it"


def _begins(whole: Vectors, part: Codes, most: int | None = None) -> bool:
    """Whether `part`, or its first `most` samples, is the beginning of `whole`."""
    starts = {name: codes[:most] for name, codes in part.items()}
    return bool(part) and all(
        np.array_equal(codes, whole.inputs[name][: len(codes)]) for name, codes in starts.items()
    )


def _at_rows(given: Capture, response: Response) -> Capture:
    """A design that decimates may have been traced at every sample."""
    if any(len(codes) != len(response.valid) for codes in given.outputs.values()):
        return given
    outputs = {name: codes[response.valid] for name, codes in given.outputs.items()}
    lost = {name: flags[response.valid] for name, flags in given.unknown.items()}
    return replace(given, outputs=outputs, unknown=lost)
