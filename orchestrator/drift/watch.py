"""What a schedule's detectors carry from one night to the next."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from orchestrator.drift.records import Record, Served
from orchestrator.statistics.drift import JOB, Detectors, Kind
from orchestrator.statistics.drift_tracks import Sample

_SERVED_NIGHTS = 14


@dataclass
class Episode:
    """An alert's life, in the numbers of its nights."""

    since: int
    raised: int
    worst: float = 0
    """The largest drop in the pass rate on any of them."""
    step: str | None = None


@dataclass
class Watch:
    night: int = 0
    """The number of the last complete night. They count from 1."""
    detectors: dict[Kind, Detectors] = field(default_factory=dict)
    episodes: dict[Kind, Episode] = field(default_factory=dict)
    accepted: dict[Kind, int] = field(default_factory=dict)
    """The night that a person last made the new level."""
    served: list[dict[str, Served]] = field(default_factory=list)
    """Newest first."""

    def observe(self, record: Record, *, patient: bool) -> None:
        """The night after a borderline one is never borderline, so reruns cannot chain."""
        patient &= not any(detectors.doubted for detectors in self.detectors.values())
        self.night += 1
        self.served = [record.served, *self.served][:_SERVED_NIGHTS]
        for kind in record.figures:
            detectors = self.detectors.setdefault(kind, Detectors())
            detectors.observe(
                kind, self.night, _samples(record, kind), patient=patient, ran=set(record.cases)
            )

    def accept(self, kind: Kind, last: Record) -> None:
        self.detectors[kind] = Detectors()
        self.detectors[kind].observe(kind, self.night, _samples(last, kind))
        self.accepted[kind] = self.night
        self.episodes.pop(kind, None)

    @property
    def history_nights(self) -> int:
        return self.detectors["drift"].tracks[JOB].history

    def dump(self) -> Any:
        return _ADAPTER.dump_python(self, mode="json")

    @staticmethod
    def load(stored: Any) -> "Watch":
        return _ADAPTER.validate_python(stored or {})


_ADAPTER = TypeAdapter(Watch)


def _samples(record: Record, kind: Kind) -> dict[str, Sample]:
    samples: dict[str, Sample] = {JOB: {}}
    samples |= {name: record.sample(column) for name, column in record.figures[kind].items()}
    # An only step would say the same as the job, with a second chance of a false alarm.
    return {JOB: samples[JOB]} if samples[JOB] and len(samples) == 2 else samples
