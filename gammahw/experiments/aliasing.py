"""The MSDNN paper's hypothesis on aliasing, by comparing the three smoothers."""

from typing import get_args

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.design.network import Network, Smoother
from gammahw.design.training import Training
from gammahw.experiments import pulse
from gammahw.experiments.findings import Claim, Finding, Panel, by_majority, judged, tally
from gammahw.networks.fit import fit
from gammahw.networks.forward import outputs
from gammahw.networks.sequences import dataset_of

_SMOOTHERS: tuple[Smoother, ...] = get_args(Smoother)
_FRAMES, _EPOCHS = 64, 60


def run(seeds: int) -> Finding:
    trials, seeds = 2 * seeds, -(-seeds // 3)
    solved = {s: np.isfinite(pulse.iterations(32, trials, smoother=s)) for s in _SMOOTHERS}
    runs = {s: [_trained(s, seed) for seed in range(seeds)] for s in _SMOOTHERS}
    accuracy, flips = ({s: np.array([r[i] for r in runs[s]]) for s in runs} for i in (0, 1))
    rows = [
        (s, tally(solved[s]), f"{accuracy[s].mean():.1%}", f"{flips[s].mean():.1%}") for s in runs
    ]
    learned = accuracy["none"] > 0.5
    claims = [
        Claim(
            "MSDNN, training rules",
            "Training converges only if decimation does not alias",
            f"With no smoother, {tally(solved['none'])} pulse trials converge, and "
            f"{tally(learned)} nets learn the tones to twice the rate of guessing",
            judged(not (solved["none"].any() or learned.any())),
        ),
        *(
            Claim(
                "MSDNN, conclusions",
                f"Smoothing before decimation is beneficial: {name}, on the tones",
                f"Better in {tally(accuracy[s] > accuracy['none'])} seeds; "
                f"{accuracy[s].mean():.1%} against {accuracy['none'].mean():.1%}",
                by_majority(accuracy[s] > accuracy["none"]),
            )
            for s, name in zip(_SMOOTHERS[1:], ("a moving average", "a gamma stage"), strict=True)
        ),
    ]
    epochs = np.arange(_EPOCHS + 1)
    curves: dict[str, tuple[Ints, Floats]] = {
        s: (epochs, np.median([r[2] for r in runs[s]], axis=0)) for s in runs
    }
    return Finding(
        "Aliasing",
        "Each smoother is tried on the pulse task of size 32, and on tones: two bursts at random "
        f"times and phases in {_FRAMES} noisy samples, each of a low or a high frequency, which "
        "makes four labels. That net has five hidden layers of 8 ReLU units, and 1,000 examples. "
        f"The last column counts decisions that change when the input moves by one sample. Means "
        f"over {seeds} seeds.",
        claims,
        [Panel("Tones: median validation loss", "Epoch", "Loss", curves)],
        ("Smoother", "Pulse trials solved", "Accuracy on tones", "Changed by a shift"),
        rows,
    )


def _tones(count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Sequences that are one sample too long, so that they can be shifted."""
    times, high = np.arange(_FRAMES + 1), rng.integers(2, size=(count, 2, 1))
    centres = rng.uniform([[8], [38]], [[26], [56]], (count, 2, 1))
    cycles = np.where(high, 0.3, 0.15) * rng.uniform(0.85, 1.15, high.shape)
    bursts = np.exp(-(((times - centres) / 6) ** 2)) * np.sin(
        2 * np.pi * (cycles * times + rng.random(high.shape))
    )
    noisy = bursts.sum(axis=1) + rng.normal(0, 0.3, (count, len(times)))
    return noisy[..., None], 2 * high[:, 0, 0] + high[:, 1, 0]


def _trained(smoother: Smoother, seed: int) -> tuple[float, float, tuple[float, ...]]:
    """The accuracy, the fraction of decisions that a shift changes, and the validation curve."""
    rng = np.random.default_rng(seed)
    (x, labels), (test, truth) = _tones(1000, rng), _tones(1000, rng)
    training = Training(seed=seed, epochs=_EPOCHS)
    network = Network(
        hidden=(8,) * 5, activation=("relu",), smoother=(smoother,), training=training
    )
    arrays = {
        "inputs": x[:, 1:],
        "labels": labels,
        "test_inputs": test[:, 1:],
        "test_labels": truth,
    }
    fitted = fit(dataset_of(network, arrays))
    model = fitted.model
    first, second = (
        model.decide(outputs(model.network, model.arrays, model.input.apply(part)))
        for part in (test[:, 1:], test[:, :-1])
    )
    return float(np.mean(first == truth)), float(np.mean(first != second)), fitted.validation_loss
