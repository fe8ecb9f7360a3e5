"""The MSDNN paper's weight counts, and its Figure 4: one pulse against none."""

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.network import Network, Smoother
from gammahw.design.training import SmoothingRule
from gammahw.experiments.findings import Claim, Finding, judged, tally
from gammahw.networks.forward import forward
from gammahw.networks.smoothing import paper_weights, smoothing_step, static_weights

_SIZES = (4, 8, 32)
_RATE, _START, ITERATIONS = 10.0, 2.0, 3000
_RULES: tuple[tuple[SmoothingRule, float], ...] = (
    ("printed", 0.0), ("printed", 0.001), ("printed", 0.01), ("printed", 0.1),
    ("gradient", 0.001), ("gradient", 0.01), ("gradient", 0.1),
)  # fmt: skip


def run(seeds: int) -> Finding:
    trials = 2 * seeds
    runs = {
        (rule, gain): np.array([iterations(size, trials, gain=gain, rule=rule) for size in _SIZES])
        for rule, gain in _RULES
    }
    rows = [
        (gain, rule if gain else None, *map(_in_words, found))
        for (rule, gain), found in runs.items()
    ]
    plain, smooth = runs["printed", 0.0], runs["printed", 0.1]
    medians = {key: np.median(found, axis=1) for key, found in runs.items()}
    helped = [key for key, median in medians.items() if (median < medians["printed", 0.0]).all()]
    net = Network(inputs=16, hidden=(16, 16), outputs=16, fan_in=(8,), decimation=(8,), bias=False)
    counted, static = paper_weights(16, 512, 8), static_weights(16, 512, 8, 3)
    claims = [
        Claim(
            "MSDNN, weights",
            f"An MSDNN on 512 × 16 values has {counted:.0f} weights, a static net {static:,}",
            f"Fully connected across the 16, as described, it has {net.weight_count():,}",
            judged(net.weight_count() == counted),
        ),
        Claim(
            "MSDNN, Figure 4",
            "Size 32 never converges at γ = 0",
            f"It converges in {tally(np.isfinite(plain[-1]))} trials",
            judged(not np.isfinite(plain[-1]).any()),
        ),
        Claim(
            "MSDNN, Figure 4",
            "Size 32 converges in 3 iterations at γ = 0.1",
            f"It converges in {tally(np.isfinite(smooth[-1]))} trials, in 3 iterations in "
            f"{np.count_nonzero(smooth[-1] <= 3)}",
            judged((smooth[-1] <= 3).any()),
        ),
        Claim(
            "MSDNN, Figure 4",
            "A little smoothing speeds up training at every size",
            f"{len(helped)} of {len(_RULES) - 1} settings lower the median at every size",
            judged(bool(helped)),
        ),
    ]
    return Finding(
        "One pulse against none",
        "A net of one logistic unit a layer, without biases, learns 0 for an input of zeros and 1 "
        "for one with a pulse at a random place. The paper gives no gain, start or tolerance; here "
        f"ρ = {_RATE:g}, weights start within ±{_START:g}, each iteration takes both patterns with "
        "gradients averaged over time, and a trial converges when both errors are under 0.1 within "
        f"{ITERATIONS:,} iterations. Cells give the trials that converged and their median count. "
        "Smoothing works against this task: with no bias and positive inputs, the output unit can "
        "fall on both sides of 0.5 only if its two weights have opposite signs.",
        claims,
        header=("γ", "Rule", *(f"Size {size}" for size in _SIZES)),
        rows=rows,
    )


def _in_words(counts: Floats) -> str:
    solved = np.isfinite(counts)
    return tally(solved) + (f", in {np.median(counts[solved]):.0f}" if solved.any() else "")


def iterations(
    size: int,
    trials: int,
    *,
    gain: float = 0.0,
    rule: SmoothingRule = "printed",
    smoother: Smoother = "none",
) -> Floats:
    """The iterations that each trial took, or infinity.

    The trials run as one MSDNN with a channel each and no weights across channels.
    """
    rng, depth, each = np.random.default_rng(size), size.bit_length() - 1, np.arange(trials)
    network = Network(
        inputs=trials,
        hidden=(trials,) * (depth - 1),
        outputs=trials,
        activation=("logistic",),
        output_activation="logistic",
        bias=False,
        smoother=(smoother,),
    )
    pairs = rng.uniform(-_START, _START, (depth, trials, 2, 1))
    arrays = {
        name: np.full(shape, 0.0 if len(shape) > 1 else 0.5)
        for name, shape in network.shapes().items()
    }
    x, targets = np.zeros((2, size, trials)), np.array([0.0, 1.0])[:, None, None]
    x[1, rng.integers(size, size=trials), each] = 1
    counts, live = np.full(trials, np.inf), np.ones(trials, bool)
    for iteration in range(ITERATIONS + 1):
        for layer, pair in enumerate(pairs, 1):
            arrays[f"layer{layer}.weight"][each, :, each] = pair[..., 0]
        run = forward(network, arrays, x)
        error = run.signals["output"] - targets
        solved = live & (np.abs(error).max(axis=(0, 1)) < 0.1)
        counts[solved], live = iteration, live & ~solved
        if not live.any():
            break
        gradients = run.backward({"output": error})
        for layer, pair in enumerate(pairs, 1):
            rate = _RATE / (size >> layer)
            slope = gradients[f"layer{layer}.weight"][each, :, each][..., None]
            pair += gain * smoothing_step(pair, rule) - rate * slope
            if (mu := arrays.get(f"layer{layer}.mu")) is not None:
                np.clip(mu - 0.01 * rate * gradients[f"layer{layer}.mu"], 0.05, 1, out=mu)
        # A trial whose weights blow up has failed, and must not spill into the others.
        live &= np.abs(pairs).max(axis=(0, 2, 3)) < 1e6
        pairs[:, ~live] = 0
    return counts
