"""Metric families that take their labels by name."""

from collections.abc import Mapping, Sequence

from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

LabelValues = Mapping[str, str]


class Gauge(Metric):
    def __init__(self, name: str, documentation: str) -> None:
        super().__init__(name, documentation, "gauge")

    def add(self, labels: LabelValues, value: float, **more: str) -> None:
        self.add_sample(self.name, {**labels, **more}, value)


class Total(Metric):
    def __init__(self, name: str, documentation: str) -> None:
        super().__init__(name.removesuffix("_total"), documentation, "counter")

    def add(self, labels: LabelValues, value: float, **more: str) -> None:
        self.add_sample(f"{self.name}_total", {**labels, **more}, value)


class Histogram(Metric):
    def __init__(self, name: str, documentation: str, bounds: Sequence[float]) -> None:
        super().__init__(name, documentation, "histogram")
        self._bounds = [floatToGoString(bound) for bound in (*bounds, float("inf"))]  # type: ignore[no-untyped-call]

    def add(self, labels: LabelValues, counts: Mapping[int, int], total: float) -> None:
        """`counts` holds each bucket by itself, by its position."""
        within = 0
        for position, bound in enumerate(self._bounds):
            within += counts.get(position, 0)
            self.add_sample(f"{self.name}_bucket", {**labels, "le": bound}, within)
        self.add_sample(f"{self.name}_count", dict(labels), within)
        self.add_sample(f"{self.name}_sum", dict(labels), total)
