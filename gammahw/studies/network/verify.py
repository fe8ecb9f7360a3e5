"""`verify` on a network: its fixed-point datapath against floating point."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gammahw.design import Design, design_text
from gammahw.files import Content
from gammahw.networks.scores import Score
from gammahw.networks.seen import without_seen
from gammahw.networks.training_data import DataLike
from gammahw.results import Check, Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.digital_checks import check_overflow
from gammahw.studies.network.checks import check_learning, check_loss, fixed_point_checks
from gammahw.studies.network.evaluation import Evaluation, evaluate, uses_over_all
from gammahw.studies.network.prepare import bench_of, prepare, unseen_data

LEARNED_MODEL = "learned.npz"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NetworkVerification(Result):
    """A network's datapath held against floating point. A network has no circuit to check."""

    kind = "verify"

    evaluation: Evaluation
    unseen: tuple[Score, Score] | None
    """Float and fixed point on all of the validation data, with nothing learning."""

    def data(self) -> dict[str, Any]:
        data = self.evaluation.data()
        if self.unseen:
            key = "accuracy" if "accuracy" in data else "error_db"
            values = (getattr(score, key) for score in self.unseen)
            data["validation"] = {key: dict(zip(("float", "fixed"), values, strict=True))}
        return data

    def attachments(self, folder: Path) -> dict[str, Content]:
        prepared = self.evaluation.prepared
        files = prepared.attachments(folder)
        if self.evaluation.learned:
            design, model = self.evaluation.learned
            design = design.updated({"network.model": folder.resolve() / LEARNED_MODEL})
            files |= {LEARNED_MODEL: model.to_bytes(), "learned.toml": design_text(design, folder)}
        return files


def verify_network(
    design: Design,
    input: DataLike | None,
    desired: SignalLike | None,
    columns: Mapping[str, Column],
    validation: tuple[DataLike | None, SignalLike | None],
) -> NetworkVerification:
    """The data is split as in `train`. The test set is scored, and so is all of `validation`."""
    prepared = prepare(design, input, desired, formats=True, **columns)
    dataset = without_seen(prepared.bench.dataset, prepared.model)
    evaluation = evaluate(replace(prepared, bench=replace(prepared.bench, dataset=dataset)))
    checks = [check_learning(evaluation.floating), *fixed_point_checks(evaluation)]
    inputs, unseen = design.input_files(), None
    if validation[0] is not None:
        check, unseen, files = _validation(evaluation, validation[0], validation[1])
        checks, inputs = [*checks, check], (*inputs, *files)
    return NetworkVerification(
        design=prepared.design,
        checks=tuple(checks),
        inputs=inputs,
        evaluation=evaluation,
        unseen=unseen,
    )


def _validation(
    evaluation: Evaluation, input: DataLike, desired: SignalLike | None
) -> tuple[Check, tuple[Score, Score], tuple[Path, ...]]:
    design, model = evaluation.learned or (evaluation.prepared.design, evaluation.prepared.model)
    source = unseen_data(design, model, input, desired)
    bench = bench_of(source, model, online=False)
    examples = bench.everything()[-1]
    floating, fixed = (bench.run(design, examples, e).score for e in ("float", "fixed"))
    limit = design.limits.accuracy if model.labels else design.limits.validation
    check = check_loss("validation", fixed, floating, limit, "the validation data")
    if check_learning(floating).status == "fail":
        detail = (
            "float does no better than a constant on the validation data, so any format would pass"
        )
        check = Check("validation", "not-run", detail=detail)
    overflow = check_overflow(uses_over_all(bench, design), design.limits.overflow)
    if overflow.status == "fail":
        check = replace(check, detail=f"{check.detail}; {overflow.detail}")
    return check, (floating, fixed), source.design.input_files()
