"""What a count of passes shows about the fraction that would pass."""


def least_yield(passes: int, count: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson bound: the yield below which so many passes are unlikely."""
    from scipy.special import betaincinv

    return float(betaincinv(passes, count - passes + 1, 1 - confidence)) if passes else 0.0
