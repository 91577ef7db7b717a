"""How long a silent process keeps its leases."""

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings

from orchestrator.errors import BadInputError, problems_of


class _Timing(BaseSettings):
    lease_seconds: float = Field(default=15, ge=1, le=3600, validation_alias="TRIALYARD_LEASE_SECONDS")


def lease_seconds() -> float:
    try:
        return _Timing().lease_seconds
    except ValidationError as error:
        raise BadInputError(*problems_of(error)) from None
