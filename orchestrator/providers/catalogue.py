"""What a worker publishes about a provider: enough to validate and price a job, and never a URL or a key."""

from orchestrator.providers.prices import PriceOverride
from orchestrator.shapes import Value

REPLAY = "replay"


class Offer(Value):
    name: str
    kind: str
    list_provider: str | None = None
    prices: dict[str, PriceOverride] = {}
    models: list[str] | None = None
