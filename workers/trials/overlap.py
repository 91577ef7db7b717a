"""The time that calls take together, where some of them are made at once."""


class Overlap:
    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []
        """None of them touches another."""

    def add(self, start: float, seconds: float) -> float:
        """How much of this span no earlier one covers."""
        end = start + seconds
        touched = [(low, high) for low, high in self._spans if low <= end and high >= start]
        covered = sum(min(high, end) - max(low, start) for low, high in touched)
        edges = [start, end, *(edge for span in touched for edge in span)]
        self._spans = [span for span in self._spans if span not in touched] + [(min(edges), max(edges))]
        return max(seconds - covered, 0)
