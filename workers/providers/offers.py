"""What a worker tells the API about one of its providers."""

from orchestrator.providers.catalogue import Offer
from workers.model_lists import sdk_notices
from workers.settings import ProviderSettings


def offer_of(name: str, provider: ProviderSettings) -> Offer:
    return Offer(
        name=name,
        kind=provider.kind,
        api=provider.api,
        deployments=provider.deployments,
        list_provider=provider.list_provider,
        prices=provider.prices,
        models=None if provider.models is None else list(provider.models),
        lifecycle=provider.lifecycle,
        sdk_notices=sdk_notices(provider),
    )
