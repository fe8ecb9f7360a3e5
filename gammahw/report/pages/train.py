"""The report of `train`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gammahw.commands.train import MODEL_FILE, DelayLine, TrainResult
from gammahw.design.model import Model
from gammahw.networks.memory import network_memory
from gammahw.networks.scores import LabelScore, TargetScore
from gammahw.report import style
from gammahw.report.datapaths import network as datapath
from gammahw.report.datapaths.network import in_words
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text
from gammahw.studies.networks.datapath import network_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FRAMES_SHOWN = 400
_LABELS_SHOWN = 40


def build(result: TrainResult) -> Page:
    network, dataset, fit = result.model.network, result.source.dataset, result.fit
    sizes, unit = dataset.sizes(), dataset.unit
    summary = [
        f"Float: {in_words(result.score)} on {sizes['test']:,} test {unit}, with "
        f"{network.weight_count():,} weights (biases and μ counted).",
    ]
    if result.delay_line:
        summary.append(_against_delay_line(result, result.delay_line))
    fixed_blocks: list[Block] = []
    if fixed := result.fixed:
        summary += datapath.findings(fixed.frozen)
        fixed_blocks += datapath.datapath_blocks(fixed.frozen)
        if fixed.untuned:
            summary.append(
                f"The saved model trained on through the rounding; before that, fixed point had "
                f"{in_words(fixed.untuned)}."
            )
        if fixed.online:
            summary.append(next(datapath.findings(fixed.online)))
            fixed_blocks += datapath.learning_blocks(fixed.online)
    blocks: list[Block] = [
        Heading("Test set"),
        *_test_set(result),
        Heading("Training"),
        Text(
            f"{sizes['train']:,} {unit} trained the net by {network.training.method}, until "
            f"{fit.ending}. The model is that of epoch {fit.best}, which did best on "
            f"{sizes['validation']:,} other {unit}. The test set had no say in either."
        ),
        *map(Text, dataset.notes),
        Plot("learning", "Learning curves", partial(_draw_learning, result)),
        Heading("Network"),
        _structure(result.model),
        Text(
            f"The trained values are in {MODEL_FILE}. The designs beside this report name it, so "
            "they work with the other commands."
        ),
        *fixed_blocks,
    ]
    return Page(f"Training of the {network_name(network)}", summary, blocks)


def _against_delay_line(result: TrainResult, baseline: DelayLine) -> str:
    ours, theirs = (
        -score.accuracy if isinstance(score, LabelScore) else score.error_db
        for score in (result.score, baseline.score)
    )
    mu, memory = result.model.arrays["memory.mu"], network_memory(result.model.network)
    at = ", ".join(_poles(result.model))
    text = f"The delay-line net with the same weights (μ = 1) has {in_words(baseline.score)}"
    margin = 0.0 if isinstance(baseline.score, LabelScore) else 0.1
    if ours < theirs - margin:
        return f"{text}: the {memory.title} memory does better, at {at}."
    losses = [fit.train_loss[fit.best] for fit in (result.fit, baseline.fit)]
    if len(memory.parameters) == 1 and np.abs(mu - 1).max() < 0.05:
        cause = "μ went to 1, so the two are the same net: this task needs no deeper memory"
    elif ours <= theirs + margin:
        cause = "the two are as good, so the depth of memory is not what limits this net"
    elif losses[0] < losses[1]:
        cause = "it fits the training set better, but that does not carry over to the test set"
    else:
        cause = (
            f"it also fits the training set worse, at {at}, so training stopped short "
            "of the best μ; raise network.training.starts or epochs"
        )
    return f"{text}. The {memory.title} memory does no better: {cause}."


def _span(values: np.ndarray) -> str:
    low, high = f"{values.min():.3g}", f"{values.max():.3g}"
    return low if low == high else f"{low} to {high}"


def _poles(model: Model) -> list[str]:
    parameters = network_memory(model.network).parameters
    return [f"{p.symbol} = {_span(model.arrays[f'memory.{p.name}'])}" for p in parameters]


def _structure(model: Model) -> Table:
    network, arrays = model.network, model.arrays
    rows: list[tuple[object, ...]] = []
    if network.kind != "msdnn":
        poles = [arrays[name] for name in network.poles()]
        width, count = len(poles[0]) if poles else network.inputs, sum(map(len, poles))
        at = ", ".join(_poles(model)).removeprefix("μ = ") or None
        rows.append(("memory", width, network.order + 1, 1, None, None, at, count))
    if network.kind == "general":
        width, taps, nodes = arrays["neurons.weight"].shape
        kinds = ", ".join(layer.activation for layer in network.layers())
        count = network.weight_count() - nodes
        rows.append(("neurons", width, taps, 1, kinds, None, None, count))
    for layer in network.layers() if network.kind != "general" else ():
        own = {name: a for name, a in arrays.items() if name.startswith(f"{layer.name}.")}
        mus = _span(own[f"{layer.name}.mu"]) if layer.smoother == "gamma" else None
        shape = (layer.name, layer.width, layer.fan_in, layer.decimation)
        rows.append(
            (*shape, layer.activation, layer.smoother, mus, sum(map(np.size, own.values())))
        )
    return Table(
        ("Layer", "Width", "Fan-in", "Decimation", "Units", "Smoother", "μ", "Weights"), rows
    )


def _test_set(result: TrainResult) -> list[Block]:
    score, labels = result.score, result.model.labels
    fixed = result.fixed.frozen.fixed_score if result.fixed else None
    if isinstance(score, TargetScore):
        assert not isinstance(fixed, LabelScore)
        caption = "The first test frames of the first output, and their errors"
        return [
            Plot("test", caption, partial(_draw_outputs, score, fixed, result.delay_line), (9, 4.4))
        ]
    side = min(3.0 + 0.2 * len(labels), 9.0)
    scores = {"Float": score} | ({"Fixed point": fixed} if isinstance(fixed, LabelScore) else {})
    draw = partial(_draw_confusions, scores, labels)
    return [Plot("confusion", "Confusion matrices", draw, (side * len(scores), side))]


def _draw_confusions(
    scores: dict[str, LabelScore], labels: tuple[str, ...], figure: "Figure"
) -> None:
    for place, (title, score) in enumerate(scores.items(), 1):
        _draw_confusion(score, labels, figure.add_subplot(1, len(scores), place, title=title))


def _draw_confusion(score: LabelScore, labels: tuple[str, ...], axes: "Axes") -> None:
    counts = score.confusion
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set(xlabel="Label given", ylabel="True label")
    axes.grid(False)
    if len(labels) <= _LABELS_SHOWN:
        names = [label if len(label) <= 16 else f"{label[:15]}…" for label in labels]
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 3))
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if fractions[row, column] > 0.4 else style.INK
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)


def _draw_outputs(
    score: TargetScore, fixed: TargetScore | None, baseline: DelayLine | None, figure: "Figure"
) -> None:
    top, bottom = figure.subplots(2, sharex=True)
    targets, outputs = score.targets[:_FRAMES_SHOWN, 0], score.outputs[:_FRAMES_SHOWN, 0]
    top.plot(targets, color=style.TARGET, linewidth=3, label="target")
    top.plot(outputs, color=style.REFERENCE, label="float model")
    if baseline and isinstance(baseline.score, TargetScore):
        errors = targets - baseline.score.outputs[:_FRAMES_SHOWN, 0]
        bottom.plot(errors, color=style.GOOD, linewidth=0.8, label="delay-line net")
    if fixed:
        bottom.plot(
            targets - fixed.outputs[:_FRAMES_SHOWN, 0], color=style.HARDWARE, label="fixed point"
        )
    bottom.plot(targets - outputs, linewidth=0.8, color=style.REFERENCE, label="float model")
    top.set(ylabel="Value")
    bottom.set(xlabel="Test frame", ylabel="Error")
    for axes in (top, bottom):
        axes.legend(loc="upper right", ncols=3)


def _draw_learning(result: TrainResult, figure: "Figure") -> None:
    axes, fit = figure.subplots(), result.fit
    axes.plot(fit.train_loss, color=style.TARGET, label="training")
    axes.plot(fit.validation_loss, color=style.REFERENCE, label="validation")
    if baseline := result.delay_line:
        axes.plot(
            baseline.fit.validation_loss, color=style.GOOD, label="validation, delay-line net"
        )
    axes.plot(fit.best, fit.validation_loss[fit.best], "o", color=style.INK, label="model kept")
    axes.set(xlabel="Epoch", ylabel="Loss", yscale="log" if max(fit.train_loss) else "linear")
    axes.legend(loc="upper right")
