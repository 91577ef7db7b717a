"""Percentiles of a sample."""

from collections.abc import Sequence


def percentile(ordered: Sequence[float], share: float) -> float:
    """Interpolate between the two nearest of some sorted values, as Postgres's `percentile_cont` does."""
    position = share * (len(ordered) - 1)
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (position - below) * (ordered[above] - ordered[below])
