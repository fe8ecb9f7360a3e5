"""Where training meets the datapath: the on-line rule in native code, and narrow words."""

from dataclasses import dataclass, replace

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import adapts
from gammahw.design.model import Model
from gammahw.graph.formats import Format
from gammahw.networks.fit import fit
from gammahw.networks.scores import Score
from gammahw.networks.training_data import TrainingData
from gammahw.results import Check
from gammahw.studies.network.checks import fixed_point_checks
from gammahw.studies.network.evaluation import Evaluation, evaluate
from gammahw.studies.network.prepare import Prepared, bench_of, completed


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """A trained network's datapath, with nothing learning."""

    frozen: Evaluation
    untuned: Score | None
    """The fixed-point score before training saw the rounding, if it did."""
    online: Evaluation | None
    """With `[adapt]`: the net going on from the trained model, learning as it runs."""

    def checks(self) -> list[Check]:
        """Of the frozen net, and of the learning one too; of a name that both have, the worse."""
        found: dict[str, Check] = {}
        for evaluation in filter(None, (self.frozen, self.online)):
            for check in fixed_point_checks(evaluation):
                if check.name not in found or check.status == "fail":
                    found[check.name] = check
        return list(found.values())


def fixed_point(source: TrainingData, model: Model, floating: Score) -> FixedPoint:
    """Derive the formats of a trained model, train on through them if asked, and evaluate."""
    design, untuned = source.design, None
    frozen = design.updated({"adapt": None})
    prepared = completed(bench_of(source, model, online=False), frozen, source.attachments)
    if model.network.training.quantized_epochs:
        untuned = prepared.bench.run(prepared.design, "test").score
        prepared = _tuned(prepared)
    online = None
    if adapts(design):
        bench = bench_of(source, prepared.model, online=True)
        online = evaluate(completed(bench, design, source.attachments))
    return FixedPoint(evaluate(prepared, floating), untuned, online)


def _tuned(prepared: Prepared) -> Prepared:
    """The trained arrays keep their formats. Other ranges are derived again, as peaks move."""
    formats = {name: q.format for name, q in prepared.graph.quantizers.items()}
    seen = formats | ({"memory.tap": formats["memory.output"]} if "memory.tap" in formats else {})
    dataset, label = prepared.bench.dataset, "Training through the rounding"
    model = fit(dataset, start=prepared.model, formats=seen, label=label).model
    arrays = {name: _within(name, array, formats[name]) for name, array in model.arrays.items()}
    assert prepared.design.network is not None
    kept = {f"formats.{name}.format": formats[name] for name in arrays}
    design = prepared.given.updated({**kept, "network.bits": prepared.design.network.bits})
    bench = replace(prepared.bench, model=replace(model, arrays=arrays))
    return replace(
        completed(bench, design, prepared.files), given=prepared.given, notes=prepared.notes
    )


def _within(name: str, array: Floats, form: Format) -> Floats:
    return np.clip(array, form.lsb if name.endswith(".mu") else form.min, form.max)
