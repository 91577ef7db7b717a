"""A paired difference in words."""

from orchestrator.comparing.views import PairedRate, Sensitivity


def points(share: float) -> str:
    return f"{share * 100:.1f}" if abs(share) >= 0.001 or not share else f"{share * 100:.2g}"


def signed(share: float) -> str:
    return f"+{points(share)}" if share > 0 else points(share)


def chance(p_value: float) -> str:
    return "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.3g}"


def movement(k: int, rate: PairedRate) -> str:
    return (
        f"pass^{k} went from {points(rate.baseline)}% to {points(rate.candidate)}%, "
        f"{signed(rate.difference)} points (95% interval {signed(rate.low)} to {signed(rate.high)})"
    )


def limits(sensitivity: Sensitivity) -> str:
    """What must go with "no difference found"."""
    if sensitivity.detectable is None:
        seen = "These are too few cases to show any difference."
    else:
        seen = f"A difference under {points(sensitivity.detectable)} points could have been missed."
    trials = (
        f", or {sensitivity.trials_needed:,} trials of each of these" if sensitivity.trials_needed else ""
    )
    return (
        f"{seen} To settle one of {points(sensitivity.target)} points takes "
        f"about {sensitivity.cases_needed:,} cases{trials}."
    )
