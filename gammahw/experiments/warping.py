"""Section 3.4.4: a concentration-in-time classifier on words spoken faster and slower."""

from itertools import permutations

import numpy as np

from gammahw.design.network import Network
from gammahw.design.training import Training
from gammahw.experiments.findings import Claim, Finding, Panel, by_majority, tally
from gammahw.networks.examples import Examples
from gammahw.networks.fit import fit
from gammahw.networks.forward import outputs
from gammahw.networks.sequences import dataset_of

_WORDS = np.array(list(permutations(range(4))))
_SLOT, _FRAMES, _NOISE = 4, 32, 0.15
_WARPS = np.array([0.5, 0.625, 0.75, 0.875, 1, 1.25, 1.5, 1.75, 2])
_NETS = {"gamma, order 4": 4, "delay line, order 4": 4, "delay line, order 15": 15}


def run(seeds: int) -> Finding:
    seeds = -(-seeds // 3)
    accuracy = np.array([[_accuracies(name, seed) for seed in range(seeds)] for name in _NETS])
    normal = accuracy[..., _WARPS == 1].mean(axis=-1)
    # A short delay line misses words at any speed, which says nothing about warping.
    kept = accuracy[..., _WARPS != 1].mean(axis=-1) / normal
    claims = [
        Claim(
            "Thesis, 2.6.2 and 3.4.4",
            f"Dispersive kernels stand time warping better than a delay line {which}",
            f"In {tally(kept[0] > kept[baseline])} seeds; on warped words it keeps "
            f"{kept[0].mean():.0%} of an accuracy of {normal[0].mean():.0%}, against "
            f"{kept[baseline].mean():.0%} of {normal[baseline].mean():.0%}",
            by_majority(kept[0] > kept[baseline]),
        )
        for which, baseline in (("of the same weights", 1), ("that spans the word", 2))
    ]
    curves = {
        name: (_WARPS, 100 * rows.mean(axis=0)) for name, rows in zip(_NETS, accuracy, strict=True)
    }
    return Finding(
        "Concentration in time",
        f"A word is one of the {len(_WORDS)} orders of four symbols, each on its own input for "
        f"{_SLOT} frames, in noise of {_NOISE}. One linear layer names it at its end. The nets "
        "train at the normal speed only, and are tested on words stretched in time. The gamma net "
        "learns μ from 0.5. Each net is judged by the fraction that it keeps of its accuracy at "
        f"the normal speed. Means over {seeds} seeds.",
        claims,
        [Panel("Accuracy on stretched words", "Length over the trained length", "%", curves)],
    )


def _words(warp: float, copies: int, rng: np.random.Generator) -> Examples:
    labels = np.tile(np.arange(len(_WORDS)), copies)
    place = 3 - (np.arange(_FRAMES)[::-1] + 0.5) // (_SLOT * warp)
    symbols = np.where(place >= 0, _WORDS[labels][:, place.clip(0).astype(int)], -1)
    active = symbols[..., None] == np.arange(4)
    return Examples(active + rng.normal(0, _NOISE, active.shape), labels)


def _accuracies(name: str, seed: int) -> list[float]:
    rng, gamma = np.random.default_rng(seed), name.startswith("gamma")
    training = Training(seed=seed, epochs=40, rate=0.03, decay=0.01, learn_mu=gamma)
    network = Network(
        kind="focused", hidden=(), order=_NETS[name], mu=0.5 if gamma else 1.0, training=training
    )
    seen = _words(1, 20, rng)
    assert seen.labels is not None
    model = fit(dataset_of(network, {"inputs": seen.inputs, "labels": seen.labels})).model
    found = []
    for warp in _WARPS:
        test = _words(warp, 10, rng)
        frames = outputs(model.network, model.arrays, model.input.apply(test.inputs))
        found.append(float(np.mean(model.decide(frames) == test.labels)))
    return found
