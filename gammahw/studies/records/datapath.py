"""A datapath whose data is one record: the filter, and any that a program defines."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from gammahw.arrays import Floats
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import TestCases
from gammahw.datapaths.choices import Choices
from gammahw.datapaths.core import Core
from gammahw.datapaths.data import Completion, Data, Feed, Playing
from gammahw.datapaths.protocol import Datapath, SweepData
from gammahw.design import Design, adapts
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.signals import activity
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.signals.wild import Wild, without_wild
from gammahw.studies.adaptation.stability import margin_choices
from gammahw.studies.adaptation.steps import Start, Tuning, octave, steadied, tuned
from gammahw.studies.batches import RecordBatch
from gammahw.studies.evaluate import Evaluation, largest_peaks
from gammahw.studies.noise import NoiseTest, Probe
from gammahw.studies.ranges import merged_peaks
from gammahw.studies.records.record import Record
from gammahw.studies.wordlength.drift import drift_of, made_to_last
from gammahw.studies.wordlength.sizing import LOSS_FRACTION, Demands, Sizing
from gammahw.traces import Trace

_TUNED_SAMPLES, _REHEARSED_SAMPLES = 1 << 21, 1 << 17
ENDURANCE_SAMPLES, _ENDURANCE_VALUES = 10**8, 10**10
"""A large datapath gets a shorter run, of some seconds."""
_FROZEN_OUTPUT_DB = 10.0
"""What a datapath that learns may lack of `limits.output`: its error is what counts."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordDatapath(Datapath):
    """A graph with the inputs `u` and `d` and the scored output `output`, on one record.

    A subclass gives a `name` and `build`. One that learns also gives `adapt_keys`, `steps` and
    `frozen_keys`. Its steps and formats are then derived, and every command takes it.

    Attributes:
        stimulus: The signals, with where they came from.
        record: The same samples with their statistics, and with any `wild` ones replaced.
    """

    adapt_keys: ClassVar[Sequence[str]] = ()
    """The keys of `[adapt]` that `build` reads. Any other is refused."""

    stimulus: Stimulus
    record: Record
    wild: Sequence[Wild] = ()

    @staticmethod
    @abstractmethod
    def build(design: Design) -> Graph:
        """The graph of a design in which only formats may be missing."""

    @classmethod
    def of(cls, stimulus: Stimulus) -> Self:
        u, d, wild = without_wild(stimulus.u, stimulus.d, stimulus.design)
        record = Record(u, d).for_design(stimulus.design)
        return cls(design=stimulus.design, stimulus=stimulus, record=record, wild=wild)

    @classmethod
    def outline(cls, design: Design) -> Design:
        """The design with any values at all for what it leaves out, but for its formats."""
        steps = [f"adapt.{key}" for key in cls.adapt_keys if key.endswith("_step")]
        return design.updated({key: 1.0 for key in steps if design.adapt and not design.value(key)})

    @classmethod
    def settled(cls, design: Design, has_desired: bool) -> Completion | None:
        """The design with its values, if none that it leaves out depends on the samples."""
        return Completion(Core(cls.build), design, {}) if cls.outline(design) == design else None

    @classmethod
    def require_valid(cls, design: Design) -> None:
        if design.adapt and not cls.adapt_keys:
            raise InputError(f"the datapath {design.datapath!r} does not learn: remove [adapt]")
        if design.adapt:
            design.adapt.require_only(cls.adapt_keys, f"the datapath {design.datapath!r}")
        learning = design.updated({"adapt": {}}) if cls.adapt_keys else design
        graphs = [Core(cls.build).graph(cls.outline(each)) for each in (design, learning)]
        design.formats.require_only([name for graph in graphs for name in graph.signals])

    @classmethod
    def load(cls, design: Design, data: Data) -> Self:
        return cls.of(load_stimulus(design, data.input, data.desired, **data.columns))

    @classmethod
    def feed(cls, design: Design, data: Data, playing: Playing) -> Feed:
        from gammahw.studies.records.feed import feed_of

        return feed_of(cls, design, data, playing)

    @classmethod
    def for_sweep(cls, design: Design, data: Data) -> SweepData:
        from gammahw.studies.records.sweep_data import RecordSweepData

        return RecordSweepData(cls, design, data)

    def with_design(self, design: Design) -> Self:
        return replace(self, design=design, record=self.record.for_design(design))

    def with_values(self) -> Self:
        return self.tuned() if None in map(self.design.value, self.steps) else self

    def tuned(self) -> Self:
        """With the best start and steps. Their margin is then confirmed in a longer run."""
        chosen = self.choosing(tuned(self.tuning(self.record.excerpt(_TUNED_SAMPLES))))
        chosen = chosen.choosing(margin_choices(chosen, chosen.replay))
        return chosen.choosing(margin_choices(chosen, chosen.own))

    def tuning(self, record: Record) -> Tuning:
        """What the steps that the design leaves out are tuned for, on some of its record."""
        usual = octave(1 / (32 * (self.record.input_power or 1.0)))
        steps = {key: usual for key in self.steps if self.design.value(key) is None}
        return Tuning(self.design, record.batch(self.core), [Start({}, steps)])

    def with_formats(self) -> Self:
        if all(self.design.formats[name].format for name in self.graph.signals):
            return self
        sized = self.choosing(Sizing(self._stable().demands()).choices()).with_error_port()
        if not adapts(self.design):
            return sized
        if Evaluation(sized.own, sized.design).outcome().loss_db[0] > self.design.limits.adaptation:
            return sized  # A format that is given is too short from the start.
        if drift_of(sized).creeps(sized.design):
            sized = sized.choosing(sized.against_creep())
        return made_to_last(sized, self.design)

    def against_creep(self) -> Choices:
        """Keys that hold the weights where the input does not."""
        return {}

    def demands(self) -> Demands:
        """What the derived formats must do."""
        limits, learns = self.design.limits, adapts(self.design)
        allowed = max(LOSS_FRACTION * (limits.adaptation if learns else limits.validation), 1e-3)

        def losses(batch: RecordBatch) -> list[tuple[Evaluation, float]]:
            runs = [Evaluation(batch, start, self.watched) for start in self.sizing_starts()]
            stable = [run for run in runs[1:] if not batch.diverged(run.floating).any()]
            return [(run, allowed) for run in (runs[0], *stable)]

        whole, short = losses(self.own), self.record.excerpt(_REHEARSED_SAMPLES)
        if self.record.d is None:
            whole[0][0].excluded[:] = True
        peaks = merged_peaks(*(largest_peaks(run.floating) for run, _ in whole))
        if self.wild:
            peaks = merged_peaks(peaks, largest_peaks(Evaluation(self.raw, self.design).floating))
        long = len(self.record.u) > 2 * _REHEARSED_SAMPLES and self.record.d is not None
        return Demands(
            self.design,
            self.graph,
            peaks,
            whole,
            lambda design, run: self.with_design(design).noise_test(self.ending(run)),
            limits.output - _FROZEN_OUTPUT_DB if learns else limits.output,
            tops=self.ranges,
            rehearsals=losses(short.batch(self.core)) if long and learns else (),
        )

    def sizing_starts(self) -> list[Design]:
        """The design, and any other start from which its formats must learn as well."""
        return [self.design]

    def _stable(self) -> Self:
        """With steps that do not diverge, since no format can be sized for a run that does."""
        if not adapts(self.design):
            return self
        lower = steadied(self.design, list(self.steps), self.own, octaves=40)
        return self.with_design(self.design.updated(lower)) if lower else self

    @property
    def core(self) -> Core:
        return Core(type(self).build)

    @property
    def title(self) -> str:
        return f"The datapath {self.design.datapath}"

    @property
    def steps(self) -> Mapping[str, str]:
        return {}

    def hardware(self, design: Design) -> Hardware:
        centred = design.updated({"signal.offset": 0.0, "signal.desired_offset": 0.0})
        graph, own = self.core.graph(centred), self.graph.inputs
        offsets: dict[str, float] = {port: own[port].offset for port in ("u", "d") if port in own}
        return Hardware(graph, offsets=offsets, about=(f"{self.title}, generated by gammahw.",))

    @property
    def label(self) -> str:
        return self.stimulus.label

    @cached_property
    def own(self) -> RecordBatch:
        if adapts(self.design):
            return self.record.batch(self.core)
        return self.record.batch(self.core, self.record.scoring_after(self.filling_samples()))

    @property
    def raw(self) -> RecordBatch:
        """The samples as they were recorded, the wild ones too."""
        return Record(self.stimulus.u, self.stimulus.d).for_design(self.design).batch(self.core)

    @property
    def replayed(self) -> Self:
        """With its record in a loop."""
        return replace(self, record=self.record.looped(self.filling_samples(), self.input_delay))

    @cached_property
    def replay(self) -> RecordBatch:
        return self.replayed.record.batch(self.core)

    @property
    def endurance_samples(self) -> int:
        values = sum(signal.size for signal in self.graph.signals.values())
        return min(ENDURANCE_SAMPLES, _ENDURANCE_VALUES // values)

    @property
    def input_delay(self) -> int:
        """The samples of plain delay that its input meets first. `filling_samples` counts them."""
        return 0

    def filling_samples(self) -> int:
        """The samples after which it has forgotten how it started, while nothing learns."""
        return len(self.record.u) // 8

    def stream(self) -> dict[str, Floats]:
        return self.core.ports(self.record.u, self.record.d)

    def unseen(self, data: Data) -> Self:
        spec, frozen = self.design.signal, {"adapt": None, "analog.learning": None}
        other = load_stimulus(self.design.updated(frozen), data.input, data.desired)
        if other.d is None:
            source = "is a file of its own" if spec.desired else "is missing"
            raise InputError(
                f"the design's desired signal {source}, so --validate has nothing to be scored "
                "against: give --validate-desired too"
            )
        if spec.sample_rate and not np.isclose(
            other.sample_rate, spec.sample_rate, rtol=1e-3, atol=0
        ):
            raise InputError(
                f"the design is made for {self.stimulus.sample_rate:.9g} Hz, but the validation "
                f"signal is sampled at {other.sample_rate:.9g} Hz: resample it"
            )
        return replace(self.of(other).with_design(self.design), notes=self.notes)

    def test_cases(
        self, *, samples: int | None = None, hold: bool = False, unseen: Self | None = None
    ) -> TestCases:
        from gammahw.studies.records.cases import RecordCases

        return RecordCases(self, samples, hold, unseen)

    @cached_property
    def float_run(self) -> Evaluation:
        """Its run in float on its own record, with what it learns at each block's end."""
        return Evaluation(self.own, self.design, self.watched)

    @cached_property
    def settled_values(self) -> dict[str, Floats]:
        """The mean of each `watched` output over that run's scored samples, if it is stable."""
        run = self.float_run.floating
        if not self.watched or self.float_run.unstable.any():
            return {
                name: self.graph.parameters[self.graph.outputs[name].name].values
                for name in self.watched
            }
        return {name: run[name][0, self.own.settled(0)].mean(axis=0) for name in self.watched}

    def frozen_keys(self, values: Mapping[str, Floats]) -> dict[str, Any]:
        """The design's keys that make the `watched` outputs start at these values."""
        return {}

    def holding(self, values: Mapping[str, Floats]) -> Self:
        """With the `watched` outputs at these values, and nothing learning."""
        frozen = {"adapt": None, "analog.learning": None, **self.frozen_keys(values)}
        return self.with_design(self.design.updated(frozen))

    def frozen(self, trace: Trace) -> Self:
        return self.holding(self.ending(trace))

    def ending(self, trace: Trace) -> dict[str, Floats]:
        """The `watched` outputs after the last sample of a run on `own`."""
        return {name: trace.state[self.graph.outputs[name].name][0] for name in self.watched}

    def moved(self, fraction: float) -> Design:
        """The design, in which nothing learns, with its poles off by a fraction."""
        return self.design

    def cold_starts(self) -> tuple[dict[str, Any], Iterator[dict[str, Any]] | None]:
        """Keys that make it start from nothing. Then, if it still starts too near to where it
        settles, further keys to try, the farthest first."""
        return {}, None

    @property
    def learns_poles(self) -> bool:
        """Whether it can follow a plant whose poles have `moved`."""
        return False

    def noise_test(self, values: Mapping[str, Floats]) -> NoiseTest:
        """The test of its noise, frozen with the `watched` outputs at these values."""
        frozen = self.holding(values) if adapts(self.design) else self
        u = self.record.u
        ringing = frozen.filling_samples() // activity.BLOCK + 1
        active = activity.active_blocks(u)
        places = np.arange(len(active))
        since = places - np.maximum.accumulate(np.where(active, places, -np.inf))
        counted = np.repeat(since <= ringing, activity.BLOCK)[: len(u)]
        return NoiseTest(self.core, frozen.design, u[None], counted[None], (), Probe("output"))

    def assess(self) -> Assessment:
        from gammahw.studies.records.comparison import RecordComparison

        return RecordComparison(self)

    def attachments(self, folder: Path, design: Design | None = None) -> dict[str, Content]:
        return self.stimulus.attachments()
