"""What `verify` and `train` measure of a network: scores, noise, overflows and cost."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.datapaths.assessment import Validation
from gammahw.datapaths.cases import Batch
from gammahw.datapaths.choices import with_choices
from gammahw.datapaths.protocol import Datapath
from gammahw.datapaths.stage_costs import StageCost, stage_costs
from gammahw.design import Design, design_text
from gammahw.files import Content
from gammahw.networks.scores import LabelScore, Score
from gammahw.results import Check
from gammahw.studies.assessment import LEARNED_FILE, Comparison
from gammahw.studies.checks import check_overflow, check_performance, unless_following
from gammahw.studies.networks.checks import check_learning, check_score, check_use, score_loss
from gammahw.studies.networks.datapath import NetworkDatapath
from gammahw.studies.networks.formats import WordFormats, without_formats
from gammahw.studies.networks.noise import noise_test
from gammahw.studies.noise import NoiseTest

SHOWN_WORD_LENGTHS = (3, 4, 5, 6, 8, 10, 12, 16)
LEARNED_MODEL = "learned.npz"


class NetworkComparison(Comparison[NetworkDatapath]):
    """Scores and noise are of the test set. Overflows are counted over all of the data.

    `reference` stands in for the float score, if the model was changed to suit its formats.
    """

    kind = "network"

    def __init__(self, datapath: NetworkDatapath, reference: Score | None = None) -> None:
        super().__init__(datapath)
        self._data, self._reference = datapath.data, reference

    @cached_property
    def float_score(self) -> Score:
        return self._reference or self._data.score(self.design, "test", "float")

    @cached_property
    def fixed_score(self) -> Score:
        return self._data.score(self.design, "test")

    @cached_property
    def noise_test(self) -> NoiseTest:
        return noise_test(self.frozen.data, self.frozen.design, "test")

    @cached_property
    def word_lengths(self) -> dict[int, Score]:
        """The score with every format derived anew for each of some word lengths."""
        bare = without_formats(self.design)
        sizing, scores = WordFormats(self._data, bare), {}
        lengths = sorted({*SHOWN_WORD_LENGTHS, self.design.value("network.bits") or 8})
        with progress.task("Trying word lengths", len(lengths)) as advance:
            for bits in lengths:
                scores[bits] = self._data.score(with_choices(bare, sizing.at(bits)), "test")
                advance(1)
        return scores

    @cached_property
    def costs(self) -> tuple[StageCost, ...]:
        return stage_costs(self.datapath.network, self.datapath.graph)

    def checks(self, *, advise: bool = True) -> list[Check]:
        return [check_learning(self.float_score), *super().checks(advise=advise)]

    def performance(self) -> Check | None:
        data, spec = self._data, self.design.signal
        check = check_use(self.design, data.examples("test"), data.core.stride, self.fixed_score)
        if not check or check.status == "fail" or not data.online or spec.horizon or spec.varying:
            return check
        (before,) = data.batch("validation").run([self.design], "fixed")
        frozen = self.datapath.frozen(before)
        found = frozen.data.score(frozen.design, "test")
        return unless_following(check, check_performance(_value(found), {"a constant": 0.0}, None))

    def headline(self) -> str:
        fixed, ideal = _value(self.fixed_score), _value(self.float_score)
        if isinstance(self.fixed_score, LabelScore):
            return f"{fixed:.1%} of the test set is right in fixed point, and {ideal:.1%} in float."
        return f"The test error is {fixed:.1f} dB in fixed point, and {ideal:.1f} dB in float."

    def validation(self, unseen: Datapath) -> Validation:
        assert isinstance(unseen, NetworkDatapath)
        frozen = unseen.with_model(self.frozen.model, self.frozen.design)
        design, limits = frozen.design, frozen.design.limits
        floating, fixed = (frozen.data.score(design, "all", e) for e in ("float", "fixed"))
        limit = limits.accuracy if frozen.model.labels else limits.validation
        check = check_score("validation", fixed, floating, limit, "the validation data")
        if check_learning(floating).status == "fail":
            detail = "float does no better than a constant on this data, so any format would pass"
            check = Check("validation", "not-run", detail=detail)
        overflow = check_overflow(NetworkComparison(frozen).signals, limits.overflow)
        if overflow.status == "fail":
            check = replace(check, detail=f"{check.detail}; {overflow.detail}")
        figures = {_key(fixed): {"float": _value(floating), "fixed": _value(fixed)}}
        use = check_use(design, frozen.data.examples("all"), frozen.core.stride, fixed)
        return Validation(check, figures, frozen.data.source.design.input_files(), use)

    def data(self) -> dict[str, Any]:
        scores, key = {"float": self.float_score, "fixed": self.fixed_score}, _key(self.fixed_score)
        data: dict[str, Any] = {key: {name: _value(score) for name, score in scores.items()}}
        if key == "accuracy":
            data["confusion"] = {name: vars(score)["confusion"] for name, score in scores.items()}
        lengths = [{"bits": bits, key: _value(score)} for bits, score in self.word_lengths.items()]
        costs = {stage.name: stage for stage in self.costs}
        return data | {"word_lengths": lengths, "cost": costs} | super().data()

    def attachments(self, folder: Path, learned: Design | None) -> dict[str, Content]:
        files = self.datapath.attachments(folder)
        if learned:
            design = learned.updated({"network.model": folder.resolve() / LEARNED_MODEL})
            files |= {
                LEARNED_MODEL: self.frozen.model.to_bytes(),
                LEARNED_FILE: design_text(design, folder),
            }
        return files

    def _limits_sqnr(self) -> bool:
        return self.design.limits.gives_sqnr

    def _overflow_batches(self) -> list[Batch]:
        return [] if self._data.online else [self._data.batch("all")]

    def _own_checks(self, advise: bool) -> list[Check]:
        name = "adaptation" if self._data.online else "accuracy"
        limit = self._data.limit(self.design)
        check = check_score(name, self.fixed_score, self.float_score, limit, "the test set")
        return [
            replace(check, advice=self._advice(limit))
            if check.status == "fail" and advise
            else check
        ]

    def _advice(self, limit: float) -> str:
        if not np.isfinite(_value(self.float_score)):
            return "The float run diverges too, so the formats are not the cause: see stability."
        lengths = self.word_lengths
        failing = [bits for bits, s in lengths.items() if score_loss(s, self.float_score) > limit]
        enough = [bits for bits in lengths if bits > max(failing, default=0)]
        if not enough:
            return f"No word length of up to {max(lengths)} bits meets the limit."
        derived = all(f"formats.{use.name}.format" in self.datapath.notes for use in self.signals)
        also = "" if derived else " and leave [formats] to be derived"
        return f"Set network.bits = {enough[0]}{also}: that meets the limit on this test set."


def _key(score: Score) -> str:
    return "accuracy" if isinstance(score, LabelScore) else "error_db"


def _value(score: Score) -> float:
    return float(getattr(score, _key(score)))
