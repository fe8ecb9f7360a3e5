"""Either network, with its model and its data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from gammahw.arrays import Floats
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import Batch, TestCases
from gammahw.datapaths.choices import Choice, Choices
from gammahw.datapaths.data import Completion, Data, Feed, Playing
from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.datapaths.network import NetworkCore, require_datapath, signal_names
from gammahw.datapaths.protocol import Datapath, SweepData
from gammahw.design import Design, adapts, design_text
from gammahw.design.filter import FROZEN
from gammahw.design.model import Model, model_of
from gammahw.design.network import Network
from gammahw.errors import InputError, required
from gammahw.files import Content
from gammahw.networks.memory import network_memory, online_limits, starting_values
from gammahw.networks.seen import without_seen
from gammahw.networks.training_data import ARRAYS_FILE, load_data
from gammahw.studies.adaptation.stability import margin_choices
from gammahw.studies.adaptation.steps import Start, Tuning, tuned
from gammahw.studies.batches import LOOPED_SAMPLES
from gammahw.studies.networks.batches import JoinedBatch
from gammahw.studies.networks.cases import FrozenCases, OnlineCases
from gammahw.studies.networks.data import NetworkData, online_batch
from gammahw.studies.networks.formats import WordFormats, without_formats
from gammahw.studies.scoring import settled_from
from gammahw.studies.wordlength.drift import made_to_last
from gammahw.traces import Trace

START_FILE = "start.npz"
NAMES = {"msdnn": "MSDNN", "focused": "focused gamma net", "general": "general gamma net"}


def network_name(network: Network) -> str:
    """What a sentence calls it."""
    return NAMES[network.kind].replace("gamma", network_memory(network).title)


_USUAL_STEPS = {"adapt.weight_step": -8, "adapt.mu_step": -9, "adapt.nu_step": -9}
"""Exponents for standardised signals."""
_TUNED_SAMPLES = 200_000


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkDatapath(Datapath):
    """The datapath of every design with a `[network]` table.

    The network must be trained, unless it learns as it runs: then it starts from seeded random
    weights. Nothing is derived from the test set.
    """

    data: NetworkData

    @classmethod
    def require_valid(cls, design: Design) -> None:
        network = required(design.network, "[network]")
        if network.kind == "focused":
            starting_values(network)
        if design.adapt is not None:
            require_datapath(design)
        if design.formats.signals:
            design.formats.require_only(signal_names(network))

    @classmethod
    def load(cls, design: Design, data: Data, model: Model | None = None) -> Self:
        network = require_datapath(design)
        if model is None and (network.model or not adapts(design)):
            model = model_of(network)
        if model and model.network.front_end and network.front_end is None:
            design = design.updated({"network.front_end": model.network.front_end.model_dump()})
        source = load_data(design, data.input, data.desired, **data.columns)
        return cls(design=source.design, data=NetworkData.of(source, model, online=adapts(design)))

    @classmethod
    def feed(cls, design: Design, data: Data, playing: Playing) -> Feed:
        from gammahw.studies.networks.feed import feed_of

        return feed_of(design, data, playing)

    @classmethod
    def for_sweep(cls, design: Design, data: Data) -> SweepData:
        return _NetworkSweepData(design, data)

    @property
    def model(self) -> Model:
        return self.data.model

    @property
    def network(self) -> Network:
        return self.model.network

    def with_model(self, model: Model, design: Design) -> Self:
        """The same data with another model, and a design that suits it."""
        data = NetworkData(model, self.data.source, adapts(design))
        return replace(self, design=design, data=data, long_runs={})

    def with_values(self) -> Self:
        path = self.choosing(self._limits())
        usual = {key: _USUAL_STEPS[key] for key in self.steps if self.design.value(key) is None}
        if not usual:
            return path
        u, d = (self.data.ports("train")[port][:, :_TUNED_SAMPLES] for port in ("u", "d"))
        batch = online_batch(self.core, u, d, settled_from(u.shape[1]))
        path = path.choosing(tuned(Tuning(path.design, batch, [Start({}, usual)])))
        return path.choosing(margin_choices(path, path.replay))

    def _limits(self) -> Choices:
        adapt, arrays = self.design.adapt or FROZEN, self.model.arrays
        choices: dict[str, float] = {}
        learning = learned_parameters(network_memory(self.network), adapt)
        if not learning:
            return {}
        limits = online_limits(required(self.design.network, "[network]"), arrays, adapt)
        for p in learning:
            (low, high), values = limits[p.name], arrays[f"memory.{p.name}"]
            if not low <= values.min() <= values.max() <= high:
                raise InputError(
                    f"{p.symbol} starts at {values[0]:g}, outside adapt.{p.name}_min = {low:g} "
                    f"and {p.name}_max = {high:g}"
                )
            choices |= {f"adapt.{p.name}_min": low, f"adapt.{p.name}_max": high}
        why = "as in network.training, as far as the memory is stable"
        return {key: Choice(at, why) for key, at in choices.items() if not self.design.value(key)}

    def with_formats(self) -> Self:
        sized = self.choosing(WordFormats(self.data, self.design).choices()).with_error_port()
        if not adapts(self.design) or self.design.value("network.bits"):
            return sized
        return made_to_last(sized, self.design)

    @property
    def core(self) -> NetworkCore:
        return self.data.core

    @property
    def title(self) -> str:
        return f"The {network_name(self.network)} in fixed point"

    @property
    def steps(self) -> Mapping[str, str]:
        adapt, steps = self.design.adapt or FROZEN, {}
        if adapt.weights != "off":
            steps["adapt.weight_step"] = f"{self.network.layers()[-1].name}.weight"
        for parameter in learned_parameters(network_memory(self.network), adapt):
            steps[f"adapt.{parameter.name}_step"] = f"memory.{parameter.name}"
        return steps

    def hardware(self, design: Design) -> Hardware:
        network, model = self.network, self.model
        widths = " > ".join(map(str, (network.inputs, *network.hidden, network.outputs)))
        about = [
            f"The {network_name(network)} of {widths} units, generated by gammahw.",
            "Its ports are in the network's own units: apply the model's scaling outside.",
        ]
        if network.stride > 1:
            about.append(f"It gives one row for every {network.stride} samples.")
        sides = {"u": model.input, "d": model.target}
        scalings = {port: partial(_scaled, side.offset, side.scale) for port, side in sides.items()}
        return Hardware(self.core.graph(design), about=tuple(about), scalings=scalings)

    @property
    def label(self) -> str:
        dataset = self.data.dataset
        return f"{dataset.sizes()['train']:,} training {dataset.unit}"

    @property
    def own(self) -> Batch:
        return self.data.batch("test")

    @cached_property
    def replay(self) -> Batch:
        """The training and the validation data in a loop."""
        ports = self.data.ports("validation")
        length = ports["u"].shape[1]
        times = -(-LOOPED_SAMPLES // length)
        u, d = (np.concatenate([ports[port]] * times, axis=1) for port in ("u", "d"))
        return online_batch(self.core, u, d, settled_from(times * length))

    def stream(self) -> dict[str, Floats]:
        """The test sequences end to end, or the record of a net that learns as it runs."""
        examples = self.data.examples("test")
        return {
            port: a[examples.mask(examples.inputs)] for port, a in self.data.ports("test").items()
        }

    def unseen(self, data: Data) -> Self:
        spec, desired = self.design.signal, data.desired
        if desired is None and spec.desired is not None:
            if spec.desired != spec.source or not data.files:
                raise InputError(
                    "the desired signal has a file of its own: give --validate-desired"
                )
            desired = data.input
        source = load_data(self.design, data.input, desired, known=self.model.labels)
        data_set = NetworkData.of(source, self.model, online=self.data.online)
        return replace(self, data=data_set, long_runs={})

    def test_cases(
        self, *, samples: int | None = None, hold: bool = False, unseen: Self | None = None
    ) -> TestCases:
        kind = OnlineCases if self.data.online else FrozenCases
        return kind(self.data, self.design, unseen.data if unseen else None, samples)

    def frozen(self, trace: Trace) -> Self:
        """It keeps the operands that the learning net multiplied by, so it has that one's bits."""
        graph, arrays, words = self.graph, dict(self.model.arrays), {}
        operands = {signal.source: name for name, signal in graph.signals.items() if signal.source}
        poles = {f"memory.{p.name}": p for p in network_memory(self.network).parameters}
        for name in arrays.keys() & trace.state.keys():
            values = last = trace.state[name][0]
            if name in operands:
                form = words[name] = graph.quantizers[operands[name]].format
                values = form.nearest(last)
            if pole := poles.get(name):  # Rounded to the end of its range, it would be unstable.
                values = np.where((values > pole.low) & (values < pole.high), values, last)
            arrays[name] = values.reshape(arrays[name].shape)
        design = self.design.with_formats(words).updated({"adapt": None})
        frozen = self.with_model(replace(self.model, arrays=arrays), design)
        unused = (name for name, _ in design.formats.signals if name not in frozen.graph.signals)
        return frozen.with_design(design.updated({f"formats.{name}": None for name in unused}))

    def assess(self) -> Assessment:
        from gammahw.studies.networks.comparison import NetworkComparison

        source = replace(self.data.source, dataset=without_seen(self.data.dataset, self.model))
        return NetworkComparison(replace(self, data=replace(self.data, source=source)))

    def attachments(self, folder: Path, design: Design | None = None) -> dict[str, Content]:
        """`design.toml` too, since it must name whatever had no file yet."""
        files, design = dict(self.data.source.attachments), design or self.design
        if ARRAYS_FILE in files:
            design = design.updated({"network.data": folder.resolve() / ARRAYS_FILE})
        if design.value("network.model") is None:
            files[START_FILE] = self.model.to_bytes()
            design = design.updated({"network.model": folder.resolve() / START_FILE})
        return files | {"design.toml": design_text(design, folder)}


class _NetworkSweepData(SweepData):
    """Each point is scored on the test set."""

    structure = ("network.bits", "adapt", "adapt.weights", "adapt.mu", "adapt.nu")
    datapath: NetworkDatapath

    def __init__(self, design: Design, data: Data) -> None:
        self._given, self._data = design, data
        self.datapath = NetworkDatapath.load(design, data)
        self.outcome = "accuracy" if self.datapath.model.labels else "mu"
        self._last: tuple[Mapping[str, Any], NetworkDatapath] = {}, self.datapath

    def describe(self, changes: Mapping[str, Any]) -> tuple[int, Any, tuple[Path, ...]]:
        datapath = self._loaded(changes)
        work = datapath.data.ports("test")["u"].size * datapath.network.weight_count() // 8
        return max(work, 1), None, tuple(datapath.design.paths())

    def identity(self, changes: Mapping[str, Any]) -> Iterator[bytes]:
        datapath = self._loaded(changes)
        examples = datapath.data.examples("test")
        labels = [] if examples.labels is None else [examples.labels]
        arrays = [*datapath.data.ports("test").values(), *examples.targets.values(), *labels]
        return (array.tobytes() for array in [*arrays, *datapath.model.arrays.values()])

    def batch(self, signals: Sequence[Mapping[str, Any]], original: Completion) -> Batch:
        return JoinedBatch([self._loaded(changes).own for changes in signals])

    def restructured(self, changes: Mapping[str, Any]) -> Design:
        design = super().restructured(changes)
        if adapts(design) != self.datapath.data.online:
            raise InputError(
                "a network learns at every point of a sweep or at none: make two sweeps"
            )
        return without_formats(design) if "network.bits" in changes else design

    def _loaded(self, changes: Mapping[str, Any]) -> NetworkDatapath:
        if changes and not self.datapath.data.dataset.signal:
            raise InputError(
                "this network's data is a set of sequences, which [signal] does not change"
            )
        if self._last[0] != changes:
            design, model = self._given.updated(changes), self.datapath.model
            self._last = changes, NetworkDatapath.load(design, self._data, model)
        return self._last[1]


def _scaled(offsets: Floats, scales: Floats, values: Floats, channel: int) -> Floats:
    return (values - offsets[channel]) / scales[channel]
