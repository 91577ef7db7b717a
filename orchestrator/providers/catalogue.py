"""What a worker publishes about a provider: enough to validate and price a job, and never a URL or a key."""

from orchestrator.lifecycle.views import Notice
from orchestrator.providers.prices import PriceOverride
from orchestrator.shapes import Value

REPLAY = "replay"


class Offer(Value):
    name: str
    kind: str
    api: str | None = None
    """Left out, the kind's default."""
    deployments: dict[str, str] = {}
    """The model behind each name that stands for one."""
    list_provider: str | None = None
    prices: dict[str, PriceOverride] = {}
    models: list[str] | None = None
    lifecycle: dict[str, Notice] = {}
    """From the operator's settings, by model."""
    sdk_notices: dict[str, Notice] = {}
