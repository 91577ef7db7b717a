"""What the detectors carry from one night to the next."""

from orchestrator.shapes import Value


class Watch(Value):
    history_nights: int = 0
    warming_up: bool = True
