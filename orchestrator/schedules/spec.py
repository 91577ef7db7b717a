"""What a caller asks for: the same fields in a schedule file and in `POST /v1/schedules`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool, StrictInt

from orchestrator.jobs.spec import JobSpec
from orchestrator.schedules.cron import check_cron, check_timezone
from orchestrator.shapes import Input, Limit, Name


class ReviewSample(Input):
    trials: StrictInt = Field(default=20, ge=1, le=1000)
    per: Literal["day", "week", "month"] = "week"


class ScheduleSpec(Input):
    name: Name
    cron: Annotated[str, Field(max_length=200), AfterValidator(check_cron)]
    timezone: Annotated[str, Field(max_length=100), AfterValidator(check_timezone)] = "UTC"
    job: JobSpec
    """A test set or pipeline named without a version is the latest at each firing."""
    monthly_budget_usd: Limit | None = None
    rerun_borderline: StrictBool = False
    """Run a borderline night again before anyone is told."""
    review: ReviewSample | None = None
    """Put a random sample of its trials in the review queue."""
    paused: StrictBool | None = None
    """Left out, a schedule that exists stays as it is."""


class AcceptSpec(Input):
    kind: Literal["drift", "inventions", "cost", "latency"] | None = None
    """Left out, each of them that is firing."""


class SeedSpec(Input):
    nights: StrictInt | None = Field(default=None, ge=0, le=60)
    """Left out, as many as bring the history to 14. With 0, seeding stops."""
