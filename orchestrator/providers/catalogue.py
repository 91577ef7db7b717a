"""What a worker publishes about a provider: enough to validate and price a job, and never a URL or a key."""

from orchestrator.lifecycle.views import Notice
from orchestrator.providers.model_traits import Traits, traits_of
from orchestrator.providers.prices import PriceOverride
from orchestrator.shapes import Value

REPLAY = "replay"
TARGET = "target"
"""A deployed service stands where a step's model would, as `target/NAME`."""


class TargetOffer(Value):
    projects: list[str] | None = None
    """The only ones that may use it."""
    reads_state: bool = False
    reports_calls: bool = False


class Offer(Value):
    name: str
    kind: str
    api: str | None = None
    """Left out, it depends on the kind, the host and the model."""
    deployments: dict[str, str] = {}
    """The model behind each name that stands for one."""
    list_provider: str | None = None
    prices: dict[str, PriceOverride] = {}
    models: list[str] | None = None
    lifecycle: dict[str, Notice] = {}
    """From the operator's settings, by model."""
    sdk_notices: dict[str, Notice] = {}
    target: TargetOffer | None = None
    """For a deployed service, whose offer is named `target/NAME`."""

    def traits(self, name: str) -> Traits:
        return traits_of(self.deployments.get(name, name))

    def is_open_to(self, project: str) -> bool:
        return self.target is None or self.target.projects is None or project in self.target.projects
