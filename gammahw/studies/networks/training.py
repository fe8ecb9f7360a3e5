"""Where training meets the datapath: a trained model's formats, and training through them."""

from dataclasses import dataclass, replace

import numpy as np

from gammahw.design import Design, adapts
from gammahw.design.model import Model
from gammahw.networks.fit import fit
from gammahw.networks.scores import Score
from gammahw.networks.training_data import TrainingData
from gammahw.results import Check
from gammahw.studies.networks.comparison import NetworkComparison
from gammahw.studies.networks.data import NetworkData
from gammahw.studies.networks.datapath import NetworkDatapath


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """A trained network's datapath.

    Attributes:
        frozen: With nothing learning.
        untuned: The fixed-point score before training saw the rounding, if it did.
        online: With `[adapt]`: going on from the trained model, learning as it runs.
    """

    frozen: NetworkComparison
    untuned: Score | None
    online: NetworkComparison | None

    def checks(self) -> list[Check]:
        """Of the frozen net, and of the learning one too; of a name that both have, the worse."""
        found: dict[str, Check] = {}
        for comparison in filter(None, (self.frozen, self.online)):
            for check in (
                comparison.fxpmath(),
                *comparison.format_checks(),
                *comparison.use_checks(),
            ):
                if check.name not in found or check.status == "fail":
                    found[check.name] = check
        return list(found.values())


def fixed_point(source: TrainingData, model: Model, floating: Score) -> FixedPoint:
    """Derive the formats of a trained model, train on through them if asked, and compare."""
    given, untuned, online = source.design.updated({"adapt": None}), None, None
    frozen = NetworkDatapath(design=given, data=NetworkData(model, source, False)).completed()
    if model.network.training.quantized_epochs:
        untuned, frozen = frozen.data.score(frozen.design, "test"), _tuned(frozen, given)
    if adapts(source.design):
        data = NetworkData(frozen.model, source, True)
        online = NetworkComparison(NetworkDatapath(design=source.design, data=data).completed())
    return FixedPoint(NetworkComparison(frozen, floating), untuned, online)


def _tuned(datapath: NetworkDatapath, given: Design) -> NetworkDatapath:
    """The trained arrays keep their formats. Other ranges are derived again, as peaks move."""
    formats = {name: q.format for name, q in datapath.graph.quantizers.items()}
    seen = formats | ({"memory.tap": formats["memory.output"]} if "memory.tap" in formats else {})
    dataset, label = datapath.data.dataset, "Training through the rounding"
    model = fit(dataset, start=datapath.model, formats=seen, label=label).model
    arrays, poles = {}, model.network.poles()
    for name, array in model.arrays.items():
        form = formats[name]
        arrays[name] = np.clip(array, form.lsb if name in poles else form.min, form.max)
    design = given.with_formats({name: formats[name] for name in arrays})
    design = design.updated({"network.bits": datapath.design.value("network.bits")})
    return datapath.with_model(replace(model, arrays=arrays), design).with_formats()
