"""Trialyard: a distributed eval service for LLM pipelines and agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.jobs.spec import JobSpec, RegradeSpec, RetrySpec
    from trialyard.client import Client, ClientError, NoServiceError, ServiceError

__all__ = ["Client", "ClientError", "JobSpec", "NoServiceError", "RegradeSpec", "RetrySpec", "ServiceError"]


def __getattr__(name: str) -> object:
    # Every process of the service imports this package, and none of them needs the client.
    if name in __all__:
        return getattr(import_module("trialyard.client"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
