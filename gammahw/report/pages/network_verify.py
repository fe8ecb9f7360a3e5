"""The page of `verify` on a network."""

from gammahw.report.page import Page, Text
from gammahw.report.sections import network
from gammahw.studies.network.verify import LEARNED_MODEL, NetworkVerification


def build(result: NetworkVerification) -> Page:
    evaluation = result.evaluation
    dataset, model = evaluation.prepared.bench.dataset, evaluation.prepared.model
    tested = f"{dataset.sizes()['test']:,} test {'samples' if dataset.signal else 'sequences'}"
    summary = [
        f"{model.network.weight_count():,} weights, scored on {tested}.",
        *network.summary(evaluation),
    ]
    if evaluation.learned:
        mu = evaluation.learned[1].arrays["memory.mu"][0]
        summary.append(
            f"It ends at μ = {mu:.4g}. learned.toml is the frozen net, with its values in "
            f"{LEARNED_MODEL}."
        )
    if result.unseen:
        floating, fixed = map(network.in_words, result.unseen)
        summary.append(f"On the validation data: {fixed} in fixed point, {floating} in float.")
    blocks = [*network.blocks(evaluation), *map(Text, dataset.notes)]
    return Page(f"The {network.NAMES[model.network.kind]} in fixed point", summary, blocks)
