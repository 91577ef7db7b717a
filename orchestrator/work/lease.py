"""A worker's hold on a unit of work."""

from dataclasses import dataclass

HELD = "units.id = :unit AND units.attempt = :attempt AND units.worker_id IS NOT NULL"
"""The condition on every write that a holder makes, to be bound with `Lease.fence`."""


class LeaseLostError(Exception):
    """The unit is no longer this worker's to write: its lease ran out, or its job was ended."""


@dataclass(frozen=True)
class Lease:
    unit_id: int
    attempt: int
    faults: int
    """How many earlier attempts met an infrastructure fault."""
    seconds: float

    @property
    def fence(self) -> dict[str, int]:
        return {"unit": self.unit_id, "attempt": self.attempt}
